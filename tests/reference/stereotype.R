# Writes stereotype.json: VGAM's reduced-rank multinomial logit, whose first score is 1 and whose
# last is 0. Its own standard errors are not reliable, so these are from a numerical Hessian.
suppressMessages(library(VGAM))
source("tests/reference/helpers.R")

stereotype <- function(name, formula, freq = NULL, ...) {
  data <- load_data(name)
  response <- all.vars(formula)[1]
  data[[response]] <- factor(data[[response]], ...)
  data$n <- if (is.null(freq)) 1 else data[[freq]]
  data <- data[data$n > 0, ]
  set.seed(1)
  fit <- rrvglm(formula, multinomial, data, weights = n, Rank = 1, epsilon = 1e-13, maxit = 500)
  baseline <- vglm(formula, multinomial, data, weights = n, epsilon = 1e-13)
  x <- model.matrix(formula, data)[, -1]
  y <- as.integer(data[[response]])
  q <- max(y) - 1
  log_p <- function(b) {
    eta <- outer(drop(x %*% b[-(1:(2 * q - 1))]), c(1, b[q + 1:(q - 1)], 0))
    eta <- sweep(eta, 2, c(b[1:q], 0), "+")
    eta - log(rowSums(exp(eta)))
  }
  subjects <- cbind(rep(seq_along(y), data$n), rep(y, data$n))
  parts <- Coef(fit)
  start <- c(parts@B1, parts@A[-1], parts@C)
  best <- maximize(function(b) log_p(b)[subjects], start)
  agree(best$table$estimate, start, 1e-4)
  agree(exp(log_p(best$table$estimate)), fitted(fit), 1e-5)
  list(
    dataset = name, formula = deparse1(formula), freq = freq, llf = best$loglik,
    estimate = best$table$estimate, se = best$table$se, se_robust = best$table$se_robust,
    se_opg = best$table$se_opg, first_row = unname(fitted(fit)[1, ]),
    lr_baseline = deviance(fit) - deviance(baseline)
  )
}

write_reference("stereotype", "VGAM", list(cases = list(
  stereotype("housing", satisfaction ~ housing_type + influence + contact, "count",
             c("low", "medium", "high")),
  stereotype("mental_impairment", impairment ~ ses + life_events, NULL,
             c("well", "mild", "moderate", "impaired")),
  stereotype("accidents", injury ~ gender + location + seat_belt, "count")
)))
