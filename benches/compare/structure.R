# Times R on a file of doubles with so many columns. Prints the seconds, and then the answer.
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- readBin(arguments[2], "double", file.size(arguments[2]) / 8)
table <- matrix(numbers, ncol = as.integer(arguments[3]), byrow = TRUE)
set.seed(1)
if (arguments[1] == "covMcd") {
  invisible(robustbase::covMcd(table[1:100, ]))
  seconds <- system.time(answer <- robustbase::covMcd(table)$center)
} else {
  suppressMessages(library(softImpute))
  cells <- Incomplete(table[, 1] + 1, table[, 2] + 1, table[, 3])
  penalty <- as.numeric(arguments[4])
  seconds <- system.time(fit <- softImpute(cells, rank.max = 20, lambda = penalty, maxit = 1000))
  answer <- sum((impute(fit, table[, 1] + 1, table[, 2] + 1) - table[, 3])^2) / 2 + penalty * sum(fit$d)
}
cat(format(c(seconds[["elapsed"]], answer), digits = 17))
