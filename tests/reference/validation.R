# Writes validation.json: the bootstrap validation of rms, and influence by glm and VGAM.
suppressMessages({library(rms); library(VGAM)})
source("tests/reference/helpers.R")

set.seed(1)
wine <- load_data("wine")
adults <- load_data("mental_impairment")
adults$ill <- as.numeric(adults$impairment != "well")
adults$grade <- match(adults$impairment, c("well", "mild", "moderate", "impaired"))
people <- load_data("health_sim")[1:150, c("health", "age", "sex", "education")]
people$well <- as.numeric(people$health %in% c("good", "excellent"))
people$grade <- match(people$health, c("poor", "fair", "good", "excellent"))

validated <- function(formula, rows) {
  table <- validate(lrm(formula, people, x = TRUE, y = TRUE), B = 1000)
  apply(table[rows, c("index.orig", "index.corrected")], 1, unname, simplify = FALSE)
}

# A fit of half the wines, and its scores on the other half.
seen <- wine$judge <= 5
half <- lrm(rating ~ temperature + contact, wine[seen, ], eps = 1e-10)
others <- data.frame(rating = as.numeric(wine$rating[!seen]), eta = unname(predict(half, wine[!seen, ])))
recalibrated <- lrm(rating ~ eta, others, eps = 1e-10)

binary <- function(link) {
  fit <- glm(ill ~ ses + life_events, binomial(link), adults, control = glm.control(1e-14))
  list(hat = unname(hatvalues(fit)), cook = unname(cooks.distance(fit)))
}
leverage <- function(family) {
  fit <- vglm(ordered(grade) ~ ses + life_events, family, adults, epsilon = 1e-13, maxit = 100)
  unname(rowSums(hatvalues(fit)))
}

write_reference("validation", c("rms", "VGAM"), list(
  binary_bootstrap = validated(well ~ age + sex + education, c("Dxy", "Slope", "B")),
  ordinal_bootstrap = validated(grade ~ age + sex + education, c("Dxy", "Slope")),
  new_data = list(
    slope = unname(coef(recalibrated)["eta"]),
    c = unname(Hmisc::rcorr.cens(round(others$eta, 8), others$rating)["C Index"])
  ),
  glm = list(logit = binary("logit"), probit = binary("probit")),
  vgam = list(
    Cumulative = leverage(cumulative(parallel = TRUE)),
    AdjacentCategory = leverage(acat(parallel = TRUE)),
    ContinuationRatio = leverage(sratio(parallel = TRUE)),
    BaselineCategory = suppressWarnings(leverage(multinomial))
  )
))
