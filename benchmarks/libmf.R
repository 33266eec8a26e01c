# LIBMF through recosystem. Arguments: folder, threads, then one "rank,epochs,l2,rate" per run.
# Reads the cells that peers.py left in the folder; prints one "seconds rmse" line per run.
suppressMessages(library(recosystem))
args <- commandArgs(trailingOnly = TRUE)
cells <- function(name) {
  path <- file.path(args[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), ncol = 3)
}
train <- cells("train.bin")
test <- cells("test.bin")
scale <- sd(train[, 3])
source <- data_memory(as.integer(train[, 1]), as.integer(train[, 2]), train[, 3] / scale)
for (setting in lapply(strsplit(args[-(1:2)], ","), as.numeric)) {
  set.seed(1)
  model <- Reco()
  start <- Sys.time()
  model$train(source, opts = list(
    dim = setting[1], niter = setting[2], costp_l2 = setting[3], costq_l2 = setting[3],
    costp_l1 = 0, costq_l1 = 0, lrate = setting[4], nthread = as.integer(args[2]), verbose = FALSE
  ))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  guess <- scale * model$predict(data_memory(as.integer(test[, 1]), as.integer(test[, 2])), out_memory())
  guess <- pmin(pmax(guess, min(train[, 3])), max(train[, 3]))
  cat(seconds, sqrt(mean((guess - test[, 3])^2)), "\n")
}
