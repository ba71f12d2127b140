# Writes continuous.json: fits by rms::orm, with means, exceedance probabilities and sandwiches.
# orm models P(Y >= y), so its signs are the opposite of mvglm's, and loglog and cloglog swap.
suppressMessages(library(rms))
source("tests/reference/helpers.R")

data <- subset(load_data("health_sim"), !is.na(bmi))
data$sex <- factor(data$sex, c("male", "female"))
data$education <- factor(data$education, c("primary", "secondary", "college"))
rows <- c(1, 200, 700)
families <- c(logit = "logistic", probit = "probit", cloglog = "loglog", loglog = "cloglog", cauchit = "cauchit")

fit_of <- function(family, formula = bmi ~ sex + education + age) {
  orm(formula, data, family = family, x = TRUE, y = TRUE, eps = 1e-10, gradtol = 1e-7, maxit = 100)
}
record <- function(link) {
  fit <- fit_of(families[[link]])
  cuts <- num.intercepts(fit)
  slopes <- -seq_len(cuts)
  se <- unname(sqrt(diag(as.matrix(vcov(fit, intercepts = "all")))))
  lp <- predict(fit, data[rows, ])
  mean <- Mean(fit)(lp, X = fit$x[rows, ], conf.int = 0.95)
  list(
    link = link, llf = -fit$deviance[[2]] / 2, params = -unname(coef(fit)[slopes]), bse = se[slopes],
    thresholds = -unname(coef(fit)[c(1, 100, cuts)]), threshold_se = se[c(1, 100, cuts)],
    mean = as.vector(mean), mean_se = as.vector(attr(mean, "limits")$upper - mean) / qnorm(0.975),
    from_30 = as.vector(ExProb(fit)(lp, y = 30)),
    lr_education = fit_of(families[[link]], bmi ~ sex + age)$deviance[[2]] - fit$deviance[[2]]
  )
}
fit <- fit_of("logistic")
robust <- function(...) unname(tail(sqrt(diag(as.matrix(robcov(fit, ...)$var))), 4))
ids <- 10 * data$stratum + data$psu
count <- length(unique(ids))
write_reference("continuous", "rms", list(
  rows = rows - 1,
  fits = lapply(names(families), record),
  sandwiches = list(HC0 = robust(), cluster = robust(ids) * sqrt(count / (count - 1)))
))
