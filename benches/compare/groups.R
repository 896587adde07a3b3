# Times lmer or gam. Arguments: the method, a file of doubles with three to a row for gam and four for
# lmer, and the number of rows. Prints the seconds, and then the answer.
arguments <- commandArgs(trailingOnly = TRUE)
names <- if (arguments[1] == "lmer") c("y", "service", "s", "d") else c("y", "x", "z")
count <- as.integer(arguments[3]) * length(names)
rows <- matrix(readBin(arguments[2], "double", count), ncol = length(names), byrow = TRUE)
table <- setNames(as.data.frame(rows), names)
if (arguments[1] == "lmer") {
  suppressMessages(library(lme4))
  seconds <- system.time(fit <- lmer(y ~ service + (1 | s) + (1 | d), table))
  answer <- c(fixef(fit), as.data.frame(VarCorr(fit))$sdcor)
} else {
  suppressMessages(library(mgcv))
  seconds <- system.time(fit <- gam(y ~ s(x) + s(z), data = table))
  answer <- head(fitted(fit), 1000)
}
cat(format(c(seconds[["elapsed"]], answer), digits = 17))
