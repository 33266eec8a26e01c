# LIBMF through recosystem: libmf.R FOLDER THREADS, then one "rank,epochs,l2,rate" per run.
# The files in FOLDER are described in race.py.
if (!suppressMessages(require(recosystem, quietly = TRUE))) quit(status = 3)
args <- commandArgs(trailingOnly = TRUE)
cells <- function(name) {
  path <- file.path(args[1], name)
  matrix(readBin(path, "double", file.size(path) / 8), ncol = 3)
}
train <- cells("train.bin")
test <- cells("test.bin")
scale <- sd(train[, 3])
source <- data_memory(as.integer(train[, 1]), as.integer(train[, 2]), train[, 3] / scale)
pairs <- data_memory(as.integer(test[, 1]), as.integer(test[, 2]))
settings <- lapply(strsplit(args[-(1:2)], ","), as.numeric)
for (number in seq_along(settings)) {
  setting <- settings[[number]]
  seconds <- Inf
  for (attempt in 1:5) {
    set.seed(1)
    model <- Reco()
    start <- Sys.time()
    model$train(source, opts = list(
      dim = setting[1], niter = setting[2], costp_l2 = setting[3], costq_l2 = setting[3],
      costp_l1 = 0, costq_l1 = 0, lrate = setting[4], nthread = as.integer(args[2]), verbose = FALSE
    ))
    seconds <- min(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM"
  peak <- 1024 * as.numeric(gsub("\\D", "", grep("VmHWM", status, value = TRUE)))
  guess <- pmin(pmax(scale * model$predict(pairs, out_memory()), min(train[, 3])), max(train[, 3]))
  writeBin(c(seconds, peak, guess), file.path(args[1], paste0(number - 1, ".bin")))
}
