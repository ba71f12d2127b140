# Writes surveys.json: design-based fits by survey, two-way clusters by sandwich, and pooling by
# mice and mitml. The slopes of svyolr and clm have the opposite sign to mvglm's.
suppressMessages({library(survey); library(ordinal)})
source("tests/reference/helpers.R")

data <- load_data("health_sim")
data$health <- ordered(data$health, c("poor", "fair", "good", "excellent"))
data$education <- factor(data$education, c("primary", "secondary", "college"))
data$sex <- factor(data$sex, c("male", "female"))
data$well <- as.numeric(data$health > "fair")
data$n_psus <- 3 + data$stratum
row <- seq_len(nrow(data)) - 1

survey_of <- function(data, ...) svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = data, ...)
design <- survey_of(data)
exactly <- glm.control(1e-13)
binary <- function(design, formula = well ~ age + education + bmi) {
  svyglm(formula, design, family = quasibinomial, control = exactly)
}
record <- function(fit, design) list(estimate = unname(coef(fit)), se = unname(SE(fit)), df = degf(design))

ordinal_fit <- svyolr(health ~ age + sex + education, design, control = list(reltol = 1e-14))
old <- subset(design, age >= 75)
designs <- list(
  plain = record(binary(design), design),
  fpc = record(binary(survey_of(data, fpc = ~n_psus)), design),
  subpop = record(binary(old), design),
  rows = record(binary(rows <- svydesign(~1, strata = ~stratum, weights = ~weight, data = data)), rows)
)
lonely <- survey_of(subset(data, stratum > 2 | psu == 1))
for (remedy in c("certainty", "adjust", "average")) {
  options(survey.lonely.psu = remedy)
  designs[[remedy]] <- record(binary(lonely, well ~ age + education), lonely)
}
options(survey.lonely.psu = "fail")

# Eight sets of weights that any method can be told to take.
columns <- sapply(1:8, function(r) data$weight * (0.5 + ((2 * data$stratum + data$psu) * r) %% 11 / 10))
replicated <- function(...) {
  design <- svrepdesign(data = data, weights = ~weight, repweights = columns, ...)
  record(binary(design), design)
}
replicates <- list(
  jk1 = replicated(type = "JK1", scale = 7 / 8),
  brr = replicated(type = "BRR"),
  fay = replicated(type = "Fay", rho = 0.3),
  bootstrap = replicated(type = "bootstrap"),
  sdr = replicated(type = "successive-difference", mse = FALSE),
  mse = replicated(type = "BRR", mse = TRUE),
  scale = replicated(type = "other", scale = 1, rscales = 1:8 / 10)
)

fit <- binary(design, well ~ age + sex + education)
wald <- regTermTest(fit, ~education, df = 15)
lr <- regTermTest(fit, ~education, df = 15, method = "LRT", lrt.approximation = "integration")
lambda <- lr$lambda
tests <- list(
  wald = drop(wald$Ftest) * 2,
  lr = lr$chisq / mean(lambda),
  lr_pvalue = pFsum(lr$chisq, c(1, 1), lambda, ddf = 15, lower.tail = FALSE, method = "integration")
)

# A margin's variance, with the covariates as a sample: that of the total of its influence.
x <- model.matrix(fit)
set <- x
set[, "sexfemale"] <- 1
p <- plogis(drop(set %*% coef(fit)))
share <- data$weight / sum(data$weight)
fitted <- plogis(drop(x %*% coef(fit)))
of_coefficients <- (x * (data$well - fitted)) %*% solve(crossprod(x, x * share * fitted * (1 - fitted)))
design$variables$influence <- p + drop(of_coefficients %*% colSums(set * share * p * (1 - p)))
margin <- svymean(~influence, design)
agree(coef(margin), sum(share * p), 1e-9)
by_sex <- svyby(~well, ~sex, design, svymean)

data$a <- row %% 23
data$b <- data$stratum
plain <- glm(well ~ age + sex, binomial, data, control = exactly)
two_way <- sandwich::vcovCL(plain, ~ a + b, type = "HC0", multi0 = FALSE)

# Five completed data sets, by a rule that the tests repeat.
fits <- lapply(1:5, function(i) {
  data$bmi <- ifelse(is.na(data$bmi), 20 + (row * (i + 1)) %% 13, data$bmi)
  clm(health ~ age + bmi + I((bmi - 27)^2), data = data, control = list(gradTol = 1e-9))
})
estimates <- sapply(fits, coef)
variances <- simplify2array(lapply(fits, vcov))
complete <- nrow(data) - nrow(estimates)
pooled <- sapply(seq_len(nrow(estimates)), function(j) {
  one <- mice::pool.scalar(estimates[j, ], variances[j, j, ], n = nrow(data), k = nrow(estimates))
  c(estimate = one$qbar, se = sqrt(one$t), df = one$df, fmi = one$fmi)
})
rownames(estimates) <- paste0("b", seq_len(nrow(estimates)))
dimnames(variances) <- list(rownames(estimates), rownames(estimates), NULL)
d1 <- mitml::testConstraints(qhat = estimates, uhat = variances, constraints = c("b5", "b6"), df.com = complete)$test

write_reference("surveys", c("survey", "sandwich", "mice", "mitml", "ordinal"), list(
  ordinal = record(ordinal_fit, design),
  designs = designs,
  replicates = replicates,
  tests = tests,
  margin = list(estimate = unname(coef(margin)), se = unname(drop(SE(margin)))),
  means = list(estimate = unname(coef(by_sex)), se = unname(SE(by_sex))),
  two_way = unname(sqrt(diag(two_way))),
  pooled = apply(pooled, 1, c, simplify = FALSE),
  d1 = list(fvalue = d1[[1, "F.value"]], df_denom = d1[[1, "df2"]], pvalue = d1[[1, "P(>F)"]])
))
