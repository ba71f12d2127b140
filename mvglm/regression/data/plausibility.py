"""Refusing regression data that could be fitted, but almost surely not as they were meant."""

from typing import Any

import pandas as pd

from mvglm.data import text
from mvglm.data.covariates import check_covariates
from mvglm.data.grades import check_column_order, check_digit_order, no_answers
from mvglm.errors import DataError, listing
from mvglm.regression.data.forgotten_counts import check_weights
from mvglm.regression.data.measurement import Measurement
from mvglm.regression.data.response import MEANT
from mvglm.regression.data.sample import RegressionSample
from mvglm.regression.data.totals import check_totals


def check_regression(sample: RegressionSample, ordinal: bool, endog: Any = None) -> None:
    """Check a regression's data. A model of arrays passes its ``endog``."""
    if not isinstance(sample.response, Measurement):
        _check_categories(sample, ordinal, endog)
    if sample.design is None:
        check_weights(sample)
    check_covariates(sample.factors, sample.rows, formula=endog is None)


def _check_categories(sample: RegressionSample, ordinal: bool, endog: Any) -> None:
    response = sample.response
    # Columns that the user wrote into a formula are in the user's spelling and order.
    written = response.is_counts and endog is None
    check_totals(sample, meant=written or response.listed)
    if not response.listed:
        if not (written or response.declared):
            text.check_punctuation(response.name, sample.categories, MEANT)
        if ordinal:
            _check_answers(sample, formula=endog is None)
        if ordinal and not written:
            subject = "The table" if response.is_counts else f"The response {response.name!r}"
            check_digit_order(subject, sample.categories, "categories")
            dtype = getattr(getattr(endog, "columns", None), "dtype", None)
            ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
            if response.is_counts and not ordered:
                check_column_order(sample.categories)


def _check_answers(sample: RegressionSample, formula: bool) -> None:
    response = sample.response
    if not (found := no_answers(sample.categories, sample.totals)):
        return
    if response.is_counts:
        subject, remedy = "The table has the count column", "Leave it out"
    else:
        subject = f"The response {response.name!r} has"
        method = "cat.remove_categories({})" if response.declared else "replace({}, np.nan)"
        remedy = "Drop those rows"
        if formula:
            remedy = f"In the data, make it missing with .{method.format(found)}"
    raise DataError(
        f"{subject} {listing(found)}, which looks like a non-response, and an ordinal model would "
        f"rank it as a grade. {remedy}, or use a nominal model, which needs no order. If "
        "it is a grade, list all the grades in categories=[...]."
    )
