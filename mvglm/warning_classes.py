"""Warning classes. Loaded on first use, because statsmodels is slow to import."""

import warnings

_before = list(warnings.filters)

from statsmodels.tools import sm_exceptions  # noqa: E402

# The import installs "always" filters, which would override the user's own. Only they are taken
# out: catch_warnings would also undo what other threads have set meanwhile.
for _filter in list(warnings.filters):
    if _filter not in _before and _filter[2].__module__ == sm_exceptions.__name__:
        warnings.filters.remove(_filter)  # type: ignore[attr-defined]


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
