# Rscript peers.R <contender> <data.csv>: prints CPU seconds and the log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
contender <- arguments[1]
package <- sub("_.*", "", contender)
if (!requireNamespace(package, quietly = TRUE)) quit(status = 3)
suppressMessages(library(package, character.only = TRUE))

data <- read.csv(arguments[2])
if ("y" %in% names(data)) {
  if (package != "rms") data$y <- ordered(data$y)
  model <- reformulate(grep("^x", names(data), value = TRUE), "y")
}
if ("id" %in% names(data)) data[c("id", "item")] <- lapply(data[c("id", "item")], factor)
with_terms <- function(random) as.formula(paste(deparse1(model), "+", random))
long <- function() dfidx::dfidx(data, idx = c("case", "alt"), choice = "chosen")

run <- switch(contender,
  ordinal_cumulative = function() clm(model, data = data),
  ordinal_intercept = function() clmm(with_terms("(1 | id)"), data = data, nAGQ = 10),
  ordinal_slope = function() clmm(with_terms("(1 + x0 | id)"), data = data),
  ordinal_crossed = function() clmm(with_terms("(1 | id) + (1 | item)"), data = data),
  survey_replicates = function() svyolr(model, svrepdesign(
    data = data, weights = ~w, repweights = "^rep", type = "Fay", rho = 0.5
  )),
  rms_continuous = function() orm(model, data = data, y.precision = 15),
  glmnet_lasso = function() glmnet(
    as.matrix(data[-1]), as.integer(data$y), "multinomial", lambda = 10^seq(-1, -4, length.out = 100)
  ),
  VGAM_adjacent = function() vglm(model, acat(parallel = TRUE), data = data),
  VGAM_continuation = function() vglm(model, sratio(parallel = TRUE), data = data),
  mlogit_nested = function() mlogit(
    chosen ~ x0 + x1 + x2 + x3 | z0 + z1, long(), un.nest.el = TRUE,
    nests = list(public = c("bus", "train"), other = c("air", "car"))
  ),
  mlogit_probit = function() mlogit(chosen ~ gc + ttme | hinc, long(), probit = TRUE, R = 100)
)

# The least of up to three runs, as for the Python contenders.
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 5) {
  used <- system.time({
    fit <- run()
    if (package != "glmnet") errors <- sqrt(diag(vcov(fit)))
  })
  seconds <- c(seconds, used[["user.self"]] + used[["sys.self"]])
}
# svyolr has no logLik, so that is the weighted mean's, times the rows.
llf <- if (package == "glmnet") -tail(deviance(fit), 1) / 2 else if (package != "survey") logLik(fit) else {
  nrow(data) * weighted.mean(log(fit$fitted.values[cbind(seq_len(nrow(data)), data$y)]), data$w)
}
cat(sprintf('{"seconds": %.6f, "llf": %.8f}\n', min(seconds), as.numeric(llf)))
