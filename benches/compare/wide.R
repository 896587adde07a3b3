# Times cv.glmnet on a sparse matrix. Arguments: its threshold, a file of doubles, and the numbers
# of rows, columns, penalties and folds. The file has the target, the penalties and the CSR arrays.
# Prints the seconds, then the mean squared error plus twice the penalty at each penalty.
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[3:6])
file <- file(arguments[2], "rb")
y <- readBin(file, "double", sizes[1])
penalties <- readBin(file, "double", sizes[3])
starts <- readBin(file, "double", sizes[1] + 1)
columns <- readBin(file, "double", max(starts))
values <- readBin(file, "double", max(starts))
x <- Matrix::sparseMatrix(p = starts, j = columns, x = values, dims = sizes[1:2], index1 = FALSE)
library(glmnet, quietly = TRUE)
glmnet.control(thresh = as.numeric(arguments[1]))
folds <- rep_len(1:sizes[4], sizes[1])
seconds <- system.time(found <- cv.glmnet(x, y, lambda = penalties, foldid = folds))[["elapsed"]]
fit <- found$glmnet.fit
deviations <- sqrt(Matrix::colMeans(x^2) - Matrix::colMeans(x)^2)
sums <- as.numeric(deviations %*% abs(fit$beta))
cat(format(c(seconds, colMeans((predict(fit, x) - y)^2) + 2 * penalties * sums), digits = 17))
