# LIBMF through recosystem: libmf.R FOLDER THREADS PATIENCE, then one "rank,epochs,l2,rate" per run.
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
bounds <- range(train[, 3])
rm(train)
pairs <- data_memory(as.integer(test[, 1]), as.integer(test[, 2]))
settings <- lapply(strsplit(args[-(1:3)], ","), as.numeric)
for (number in seq_along(settings)) {
  setting <- settings[[number]]
  times <- c()
  while (length(times) < 5 && sum(times) <= as.numeric(args[3])) {
    set.seed(1)
    model <- Reco()
    start <- Sys.time()
    model$train(source, opts = list(
      dim = setting[1], niter = setting[2], costp_l2 = setting[3], costq_l2 = setting[3],
      costp_l1 = 0, costq_l1 = 0, lrate = setting[4], nthread = as.integer(args[2]), verbose = FALSE
    ))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  status <- if (file.exists("/proc/self/status")) readLines("/proc/self/status") else "VmHWM"
  peak <- 1024 * as.numeric(gsub("\\D", "", grep("VmHWM", status, value = TRUE)))
  guess <- pmin(pmax(scale * model$predict(pairs, out_memory()), bounds[1]), bounds[2])
  writeBin(c(min(times), peak, guess), file.path(args[1], paste0(number - 1, ".bin")))
}
