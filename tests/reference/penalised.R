# Writes penalised.json: glmnet's fits, as each category's coefficients less the last category's.
# Its lambda is our alpha, and its alpha our L1_wt.
suppressMessages(library(glmnet))
source("tests/reference/helpers.R")

penalised <- function(id, name, formula, lambda, alpha, freq = NULL, grouped = FALSE,
                      standardize = TRUE, family = "multinomial") {
  data <- load_data(name)
  data <- na.omit(data[c(all.vars(formula), freq)])
  data$n <- if (is.null(freq)) 1 else data[[freq]]
  data <- data[data$n > 0, ]
  x <- model.matrix(formula, data)[, -1]
  y <- factor(data[[all.vars(formula)[1]]])
  fit <- suppressWarnings(glmnet(
    x, y, family, weights = data$n, alpha = alpha, lambda = lambda * 2^(6:0), thresh = 1e-22,
    maxit = 1e7, standardize = standardize,
    type.multinomial = if (grouped) "grouped" else "ungrouped"
  ))
  stopifnot(length(fit$lambda) == 7)
  table <- if (family == "binomial") cbind(0, coef(fit)[, 7]) else sapply(coef(fit), `[`, , 7)
  last <- nlevels(y)
  list(
    id = id, dataset = name, formula = deparse1(formula), freq = freq, family = family,
    options = list(alpha = lambda, L1_wt = alpha, grouped = grouped, standardize = standardize),
    levels = lapply(Filter(is.factor, data), levels), categories = levels(y),
    coefficients = t(table[, -last, drop = FALSE] - table[, last]),
    llf = -deviance(fit)[7] / 2
  )
}

# Factors come first, as patsy orders them.
health <- health ~ sex + education + age + bmi
food <- food ~ lake + gender + size
chosen <- chosen ~ ttme + invc + invt + gc + hinc

write_reference("penalised", "glmnet", list(cases = list(
  penalised("ridge", "health_sim", health, 0.05, 0),
  penalised("lasso", "health_sim", health, 0.015, 1),
  penalised("elastic net", "health_sim", health, 0.02, 0.4),
  penalised("grouped lasso", "health_sim", health, 0.04, 1, grouped = TRUE),
  penalised("grouped elastic net", "health_sim", health, 0.05, 0.5, grouped = TRUE),
  penalised("ridge in own units", "health_sim", health, 0.05, 0, standardize = FALSE),
  penalised("elastic net in own units", "health_sim", health, 0.02, 0.5, standardize = FALSE),
  penalised("ridge of counts", "alligators", food, 0.1, 0, "count"),
  penalised("lasso of counts", "alligators", food, 0.02, 1, "count"),
  penalised("grouped lasso of counts", "alligators", food, 0.06, 1, "count", grouped = TRUE),
  penalised("two categories", "travelmode", chosen, 0.02, 0.5),
  penalised("binary ridge", "travelmode", chosen, 0.05, 0, family = "binomial"),
  penalised("binary lasso", "travelmode", chosen, 0.02, 1, family = "binomial")
)))
