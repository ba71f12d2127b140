"""Ridge, lasso and elastic-net fits, for any model that has a `Loss`."""
