# Fits with random effects by ordinal and lme4. Signs are mvglm's: theta + x'beta + u.
source("tests/reference/helpers.R")
suppressMessages({
  library(ordinal)
  library(lme4)
})

wine <- transform(load_data("wine"), judge = factor(judge), bottle = factor(bottle))
insomnia <- read.csv("datasets/insomnia.csv")
insomnia <- transform(
  insomnia, patient = factor(patient), treatment = factor(treatment, c("placebo", "active")),
  occasion = factor(occasion, c("initial", "followup")),
  minutes = ordered(minutes, c("under20", "20to30", "30to60", "over60"))
)
tight <- clmm.control(gradTol = 1e-6, rel.tol = 1e-12, iter.max = 500, eval.max = 1000)

# clmm estimates the logarithm of a single standard deviation.
cumulative <- function(id, dataset, formula, link = "logit", theirs = link) {
  data <- get(dataset)
  fit <- clmm(as.formula(formula), data = data, link = theirs, nAGQ = 25, control = tight)
  sd <- unname(attr(VarCorr(fit)[[1]], "stddev"))
  errors <- unname(sqrt(diag(vcov(fit))))
  modes <- ranef(fit, condVar = TRUE)[[1]]
  list(
    id = id, dataset = dataset, model = "Cumulative", formula = formula, link = link,
    llf = fit$logLik, params = unname(c(fit$alpha, -fit$beta, sd)),
    bse = errors * c(rep(1, length(errors) - 1), sd),
    modes = head(-modes[, 1], 9), mode_sds = head(sqrt(attr(modes, "condVar")[, 1]), 9)
  )
}

# The continuation-ratio model is a binary one, with a row for each stage that was reached.
continuation <- function(id, link) {
  grade <- as.integer(insomnia$minutes)
  rows <- rep(seq_along(grade), pmin(grade, 3))
  stages <- transform(insomnia[rows, ], stage = factor(sequence(pmin(grade, 3))))
  stages$stop <- as.integer(stages$stage) == grade[rows]
  control <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))
  fit <- glmer(stop ~ 0 + stage + occasion * treatment + (1 | patient), stages,
               binomial(link), nAGQ = 25, control = control)
  list(
    id = id, dataset = "insomnia", model = "ContinuationRatio", link = link,
    formula = "minutes ~ occasion * treatment + (1 | patient)", llf = as.numeric(logLik(fit)),
    params = unname(c(fixef(fit), getME(fit, "theta"))), bse = unname(sqrt(diag(vcov(fit)))),
    modes = head(ranef(fit)$patient[, 1], 9)
  )
}

judged <- "rating ~ temperature + contact + (1 | judge)"
fits <- list(
  cumulative("wine", "wine", judged),
  cumulative("wine_probit", "wine", judged, "probit"),
  # clmm has the names of these two links the other way round.
  cumulative("wine_cloglog", "wine", judged, "cloglog", "loglog"),
  cumulative("wine_loglog", "wine", judged, "loglog", "cloglog"),
  cumulative("insomnia", "insomnia", "minutes ~ occasion * treatment + (1 | patient)"),
  continuation("insomnia_continuation", "logit"),
  continuation("insomnia_continuation_probit", "probit")
)

crossed <- clmm(rating ~ contact + (1 | judge) + (1 | bottle), data = wine, control = tight)
sds <- sapply(VarCorr(crossed), attr, "stddev")

full <- clmm2(rating ~ temperature + contact, random = judge, data = wine, nAGQ = 25, Hess = TRUE)
agree(full$logLik, fits[[1]]$llf, 1e-5)
smaller <- cumulative("", "wine", "rating ~ temperature + (1 | judge)")

write_reference("random_effects", c("ordinal", "lme4"), list(
  fits = fits,
  laplace = list(llf = crossed$logLik, params = unname(c(crossed$alpha, -crossed$beta, sds))),
  wine = list(
    lr_contact = 2 * (fits[[1]]$llf - smaller$llf),
    lr_judge = 2 * (fits[[1]]$llf - clm(rating ~ temperature + contact, data = wine)$logLik),
    profile_sd = as.vector(confint(profile(full, range = c(0.3, 3), nSteps = 60)))
  )
))
