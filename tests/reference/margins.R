# Margins, contrasts, effects, tests by name, constraints and overdispersion, from R's packages.
# Run from the repository's root: Rscript tests/reference/margins.R

source("tests/reference/helpers.R")
suppressMessages({
  library(marginaleffects)
  library(emmeans)
  library(ordinal)
  library(VGAM)
  library(splines)
})
options(marginaleffects_numDeriv = list(method = "Richardson"))

expanded <- function(name) {
  data <- load_data(name)
  data[rep(seq_len(nrow(data)), data$count), names(data) != "count"]
}
ordinal_fit <- function(formula, data) {
  do.call(clm, list(formula, data = data, control = clm.control(gradTol = 1e-11)))
}
nominal_fit <- function(formula, data) {
  do.call(nnet::multinom, list(formula, data = data, trace = FALSE, Hess = TRUE, reltol = 1e-15, maxit = 2000))
}
# The category runs fastest, and then the other keys from last to first.
rows <- function(x, keys = NULL) {
  x <- as.data.frame(x)
  x <- x[do.call(order, unname(x[c(keys, "group")])), ]
  data.frame(estimate = x$estimate, std_err = x$std.error)
}
from_emmeans <- function(x) {
  x <- summary(x)
  data.frame(estimate = x[[attr(x, "estName")]], std_err = x$SE)
}
lr <- function(small, large) {
  list(statistic = 2 * c(logLik(large) - logLik(small)), df = length(coef(large)) - length(coef(small)))
}
wald <- function(fit, pattern) {
  test <- car::linearHypothesis(fit, diag(length(coef(fit)))[grepl(pattern, names(coef(fit))), ])
  list(statistic = test$Chisq[2], df = test$Df[2])
}

adults <- load_data("mental_impairment")
houses <- expanded("housing")
gators <- expanded("alligators")
mental <- ordinal_fit(impairment ~ ses * life_events, adults)
housing <- ordinal_fit(satisfaction ~ influence * contact + housing_type, houses)
diet <- nominal_fit(food ~ lake + size, gators)
agree(sqrt(diag(vcov(diet))), sqrt(diag(solve(diet$Hessian))), 1e-8)

# Proportional weights in emmeans average over the sample's housing types, as margins do.
grid <- function(specs, mode) emmeans(housing, specs, mode = mode, weights = "proportional")
scores <- grid(~ contact * influence, "mean.class")

averages <- list(
  at_ses = rows(avg_predictions(mental, variables = "ses"), "ses"),
  at_events_over_ses = rows(
    avg_predictions(mental, variables = list(life_events = c(0, 9)), by = c("life_events", "ses")),
    c("life_events", "ses")
  ),
  difference = rows(avg_comparisons(mental, variables = "ses")),
  ratio = rows(avg_comparisons(mental, variables = "ses", comparison = "ratioavg")),
  log_odds_ratio = rows(avg_comparisons(mental, variables = "ses", comparison = "lnoravg")),
  step = rows(avg_comparisons(mental, variables = list(life_events = 2))),
  slope_over_ses = rows(avg_slopes(mental, variables = "life_events", by = "ses"), "ses"),
  nominal_over_lake = rows(
    avg_predictions(diet, variables = "size", by = c("size", "lake")), c("size", "lake")
  ),
  exceedance = from_emmeans(grid(~ cut | influence | contact, "exc.prob")),
  mean_score = from_emmeans(scores),
  second_difference = from_emmeans(contrast(scores, interaction = c("revpairwise", "consec")))
)
pairs <- summary(contrast(scores, "revpairwise", by = "contact"), by = NULL, adjust = "holm")
pairs <- pairs[order(pairs$contrast), ]

curved <- ordinal_fit(impairment ~ ses + bs(life_events, df = 3), adults)
tests <- list(
  variable_lr = lr(ordinal_fit(satisfaction ~ contact + housing_type, houses), housing),
  variable_wald = wald(housing, "influence"),
  terms_lr = lr(ordinal_fit(satisfaction ~ influence + contact, houses), housing),
  terms_wald = wald(housing, ":|housing_type"),
  nonlinear_lr = lr(ordinal_fit(impairment ~ ses + life_events, adults), curved)
)

# Bird and reptile share their slopes, by VGAM's constraint matrices.
gators$food <- factor(gators$food, c("invertebrate", "reptile", "bird", "other", "fish"))
shared <- diag(4)[c(1, 2, 2, 4), -3]
precise <- vglm.control(epsilon = 1e-12)
free <- vglm(food ~ lake + size, multinomial, gators, control = precise)
merged <- vglm(food ~ lake + size, multinomial, gators, control = precise,
               constraints = list("(Intercept)" = diag(4), lake = shared, size = shared))
tests$merge_lr <- lr(merged, free)
held <- ordinal_fit(impairment ~ ses + offset(0.5 * life_events), adults)
constraints <- list(
  merged = list(llf = c(logLik(merged)), small = coef(merged)[["sizesmall:2"]],
                std_err = sqrt(diag(vcov(merged)))[["sizesmall:2"]]),
  held = list(llf = c(logLik(held)), ses = -coef(held)[["seshigh"]],
              std_err = sqrt(diag(vcov(held)))[["seshigh"]])
)

parallel <- ordinal_fit(impairment ~ ses + life_events, adults)
limits <- confint(parallel, type = "profile", control = list(step.warn = 1e4), nsteps = 40)
ratio <- car::deltaMethod(c(a = 0, b = 0) + unname(coef(parallel)[4:5]), "a / b", vcov(parallel)[4:5, 4:5])
other <- list(
  odds_ratio_per_sd = exp(-sd(adults$life_events) * rev(unname(limits["life_events", ]))),
  ratio = list(estimate = ratio$Estimate, std_err = ratio$SE)
)

# With two categories this is glm's quasibinomial. With more, VGAM gives Pearson's X².
mice <- load_data("toxicity")
mice <- data.frame(concentration = unique(mice$concentration), matrix(mice$count, ncol = 3, byrow = TRUE))
names(mice)[-1] <- levels(load_data("toxicity")$outcome)
binomial <- glm(cbind(dead, malformation + normal) ~ concentration, quasibinomial, mice,
                control = glm.control(1e-12))
f_test <- anova(binomial, test = "F")
multinomial <- vglm(cbind(dead, malformation, normal) ~ concentration, multinomial, mice, control = precise)
dispersion <- sum(residuals(multinomial, "pearson")^2) / df.residual(multinomial)
quasi <- list(
  binomial = list(scale = summary(binomial)$dispersion, std_err = unname(coef(summary(binomial))[, 2]),
                  pvalue = unname(coef(summary(binomial))[, 4]), f = f_test$F[2], f_pvalue = f_test$`Pr(>F)`[2]),
  multinomial = list(scale = dispersion, df = df.residual(multinomial),
                     std_err = unname(sqrt(dispersion * diag(vcov(multinomial)))[c(1, 3, 2, 4)]))
)

write_reference("margins", c("marginaleffects", "emmeans", "car", "ordinal", "nnet", "VGAM"), list(
  averages = averages, holm = pairs$p.value, tests = tests, constraints = constraints, other = other,
  quasi = quasi
))
