# Rscript softimpute.R FOLDER ALPHA RANK: prints the seconds of its best fit, and the objective.
if (!requireNamespace("softImpute", quietly = TRUE)) quit(status = 3)
suppressMessages(library(softImpute))
arguments <- commandArgs(TRUE)
path <- file.path(arguments[1], "train.bin")
cells <- matrix(readBin(path, "double", file.size(path) / 8), ncol = 3)
rows <- as.integer(cells[, 1] + 1)
columns <- as.integer(cells[, 2] + 1)
alpha <- as.numeric(arguments[2])
x <- Incomplete(rows, columns, cells[, 3])

seconds <- Inf
for (attempt in 1:2) {
  set.seed(0)
  # "als" is the quicker of its two types on sparse data.
  time <- system.time(
    fit <- softImpute(x, rank.max = as.integer(arguments[3]), lambda = alpha, type = "als")
  )
  seconds <- min(seconds, time[["elapsed"]])
}
objective <- sum((impute(fit, rows, columns) - cells[, 3])^2) / 2 + alpha * sum(fit$d)
cat(sprintf("%.4f %.10g\n", seconds, objective))
