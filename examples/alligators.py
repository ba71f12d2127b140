"""What alligators eat, by lake and size: the first example of most courses."""

import mvglm

gators = mvglm.datasets.load("alligators")
fit = mvglm.BaselineCategory.from_formula(
    "food ~ lake + size", gators, freq_weights="count", ref="fish"
).fit()
print(fit.summary())
