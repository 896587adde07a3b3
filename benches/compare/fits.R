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
folds <- function(y) rep_len(1:10, length(y))
lasso <- function(family) function(x, y) {
  found <- glmnet::cv.glmnet(x[, -1], y, family = family, foldid = folds(y))
  as.numeric(coef(found, s = "lambda.min"))
}
quantile_plane <- function(x, y, tau) quantreg::rq.fit(x, y, tau, method = "pfn")$coefficients
fit <- switch(arguments[1],
  lmrob = function(x, y) robustbase::lmrob.fit(x, y, control)$coefficients,
  rq = function(x, y) quantile_plane(x, y, 0.5),
  deciles = function(x, y) sapply(1:9 / 10, function(tau) quantile_plane(x, y, tau)),
  glmrob = function(x, y) coef(robustbase::glmrob(y ~ x[, -1], family = poisson)),
  lasso = lasso("gaussian"),
  logistic_lasso = lasso("binomial"),
  nlrob = function(x, y) {
    curve <- y ~ bottom + (top - bottom) / (1 + exp(hill * (log_ec50 - log(dose))))
    start <- list(bottom = 0, top = 100, log_ec50 = 0, hill = 1)
    rows <- data.frame(dose = x[, 2], y)
    tryCatch(coef(robustbase::nlrob(curve, rows, start)), error = function(e) rep(NaN, 4))
  }
)
fit_table <- function(table) suppressWarnings(fit(table$x, table$y))
set.seed(1)
invisible(fit_table(tables[[1]]))
seconds <- system.time(answers <- lapply(tables, fit_table))[["elapsed"]]
cat(format(c(seconds, unlist(answers)), digits = 17))
