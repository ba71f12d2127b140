"""Warning classes. Loaded on first use, because statsmodels is slow to import."""

import warnings

# The import installs "always" filters, which would override the user's own.
with warnings.catch_warnings():
    from statsmodels.tools import sm_exceptions


class ConvergenceWarning(sm_exceptions.ConvergenceWarning):
    """The search stopped before it reached a maximum."""


class SeparationWarning(sm_exceptions.PerfectSeparationWarning):
    """Some maximum likelihood estimates are infinite."""


class IdentificationWarning(sm_exceptions.CollinearityWarning):
    """The data do not determine a parameter, a prediction or a test."""


class DataWarning(sm_exceptions.ValueWarning):
    """The data were used, but perhaps not as they were meant."""


class SpecificationWarning(sm_exceptions.SpecificationWarning):
    """The fitted model is not valid everywhere."""
