# Times one of R's robust fits. Arguments: the method, a file of doubles, its rows and its columns.
# Prints the seconds of a second run, then the intercept and the coefficients.
arguments <- commandArgs(trailingOnly = TRUE)
shape <- as.integer(arguments[3:4])
table <- matrix(readBin(arguments[2], "double", prod(shape)), shape[1], byrow = TRUE)
y <- table[, 1]
x <- cbind(1, table[, -1])
fit <- switch(arguments[1],
  lmrob = function() robustbase::lmrob.fit(x, y, robustbase::lmrob.control()),
  rq = function() suppressWarnings(quantreg::rq.fit(x, y, 0.5, method = "pfn"))
)
set.seed(1)
coefficients <- fit()$coefficients
seconds <- system.time(fit())[["elapsed"]]
cat(format(c(seconds, coefficients), digits = 17))
