# Rscript leaps.R FILE: the seconds that leaps takes to find the subset with the least AIC, and that
# AIC. FILE is a CSV with the response in its last column.
if (!requireNamespace("leaps", quietly = TRUE)) quit(status = 3)
data <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
n <- nrow(data)
p <- ncol(data) - 1

search <- function() {
  fit <- leaps::regsubsets(data[, 1:p], data[, p + 1], nvmax = p, really.big = TRUE)
  min(n * log(fit$ress[, 1] / n) + 2 * seq_len(p + 1))
}

times <- c()
while (length(times) < 5 && sum(times) < 2) {
  start <- Sys.time()
  aic <- search()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(min(times), aic)))
