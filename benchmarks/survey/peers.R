# Rscript peers.R FOLDER METHOD THREADS CAP RANK ALPHA
# train.bin and test.bin hold a number of columns and then those columns: rows, columns and values,
# or features and then the response. answer.bin gets the seconds of the best fit, and predictions.
arguments <- commandArgs(TRUE)
method <- arguments[2]
numbers <- as.list(setNames(as.numeric(arguments[3:6]), c("threads", "cap", "rank", "alpha")))
package <- switch(method, leaps = "leaps", libmf = "recosystem", "softImpute")
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)

read <- function(name) {
  path <- file.path(arguments[1], name)
  values <- readBin(path, "double", file.size(path) / 8)
  matrix(values[-1], ncol = values[1])
}
train <- read("train.bin")
test <- read("test.bin")

# Each method does what need not be timed and returns `fit`, which returns `predict`.
completion <- function(alpha, rank) {
  x <- Incomplete(train[, 1] + 1, train[, 2] + 1, train[, 3])
  function() {
    fit <- softImpute(x, rank.max = min(rank, dim(x) - 1), lambda = alpha, type = "als")
    function() impute(fit, test[, 1] + 1, test[, 2] + 1)
  }
}

libmf <- function() {
  source <- data_memory(as.integer(train[, 1]), as.integer(train[, 2]), train[, 3])
  function() {
    model <- Reco()
    model$train(source, opts = list(
      dim = numbers$rank, niter = 20, costp_l2 = 0.01, costq_l2 = 0.01, costp_l1 = 0, costq_l1 = 0,
      lrate = 0.1, nthread = numbers$threads, verbose = FALSE
    ))
    function() model$predict(data_memory(as.integer(test[, 1]), as.integer(test[, 2])), out_memory())
  }
}

subsets <- function() {
  p <- ncol(test)
  colnames(train) <- seq_len(p + 1)
  function() {
    fit <- regsubsets(train[, 1:p], train[, p + 1], nvmax = p, really.big = TRUE)
    size <- which.min(nrow(train) * log(fit$ress[-1, 1]) + 2 * seq_len(p))
    function() {
      kept <- coef(fit, size)
      kept[1] + test[, as.integer(names(kept)[-1]), drop = FALSE] %*% kept[-1]
    }
  }
}

fit <- switch(method,
  soft = completion(numbers$alpha, numbers$rank), hard = completion(0, numbers$rank),
  libmf = libmf(), leaps = subsets()
)
now <- function() if (numbers$threads == 1) sum(proc.time()[1:2]) else as.numeric(Sys.time())
times <- c()
while (length(times) < 2 && sum(times) < 1) {
  set.seed(1)
  setTimeLimit(cpu = numbers$cap * numbers$threads)
  start <- now()
  predict <- suppressWarnings(fit())
  times <- c(times, now() - start)
}
setTimeLimit()
writeBin(c(max(min(times), 5e-4), predict()), file.path(arguments[1], "answer.bin"))
