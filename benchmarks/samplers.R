# Rscript samplers.R <package> <travelmode.csv> <draws.csv>: writes the draws, prints CPU seconds.
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
if (!requireNamespace(package, quietly = TRUE)) quit(status = 3)
suppressMessages(library(package, character.only = TRUE))
set.seed(0)

long <- read.csv(arguments[2])
modes <- c("train", "bus", "car", "air") # the last is the reference
wide <- function(name) sapply(modes, function(mode) long[[name]][long$alt == mode])
y <- max.col(wide("chosen"))
hinc <- wide("hinc")[, 1]

# Each gives the coefficients and the covariance, on the scale of its first variance.
run <- switch(package,
  bayesm = function() {
    x <- createX(4, 2, 1, cbind(wide("gc"), wide("ttme")), cbind(hinc), DIFF = TRUE)
    capture.output(out <- rmnpGibbs(list(p = 4, y = y, X = x), Mcmc = list(R = 2e5, nprint = 0)))
    cbind(out$betadraw / sqrt(out$sigmadraw[, 1]), out$sigmadraw[, -1] / out$sigmadraw[, 1])
  },
  MNP = function() {
    frame <- data.frame(choice = factor(modes[y]), hinc, gc = wide("gc"), ttme = wide("ttme"))
    out <- mnp(choice ~ hinc, frame, base = "air", n.draws = 5e4, cXnames = c("gc", "ttme"),
      choiceX = list(
        air = cbind(gc.air, ttme.air), train = cbind(gc.train, ttme.train),
        bus = cbind(gc.bus, ttme.bus), car = cbind(gc.car, ttme.car)
      ), trace = FALSE)
    out$param[, apply(out$param, 2, sd) > 1e-10]
  }
)
used <- system.time(draws <- run())
write.csv(unclass(draws)[-seq_len(nrow(draws) / 10), ], arguments[3], row.names = FALSE)
cat(sprintf('{"seconds": %.6f}\n', used[["user.self"]] + used[["sys.self"]]))
