# Times one of R's fits. Arguments: the method, a file of doubles, and the rows and the columns of
# each table in it. Prints the seconds for all tables, then each one's coefficients.
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[3:4])
numbers <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), prod(shape))
tables <- apply(numbers, 2, simplify = FALSE, function(cells) {
  table <- matrix(cells, shape[1], byrow = TRUE)
  list(x = cbind(1, table[, -1]), y = table[, 1])
})
control <- robustbase::lmrob.control()
fit <- switch(arguments[1],
  lmrob = function(x, y) robustbase::lmrob.fit(x, y, control)$coefficients,
  rq = function(x, y) quantreg::rq.fit(x, y, 0.5, method = "pfn")$coefficients
)
fit_table <- function(table) suppressWarnings(fit(table$x, table$y))
set.seed(1)
invisible(fit_table(tables[[1]]))
seconds <- system.time(answers <- lapply(tables, fit_table))[["elapsed"]]
cat(format(c(seconds, unlist(answers)), digits = 17))
