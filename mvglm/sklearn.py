"""The regression families as a scikit-learn classifier. Needs the extra ``mvglm[sklearn]``."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.core.maximise import MAXITER
from mvglm.data.labels import label_list
from mvglm.data.text import check_punctuation
from mvglm.errors import DataError, ModelError, check_option, counted, issue, listing, warn
from mvglm.inference.variance import read_variance
from mvglm.regression import logit_models
from mvglm.regression.data.from_arrays import as_columns
from mvglm.regression.data.response import MEANT
from mvglm.regression.model import RegressionModel
from mvglm.regression.predictions import new_rows
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.results import RegressionResults

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "mvglm.sklearn needs scikit-learn 1.6 or later. Install it with: "
        "pip install 'scikit-learn>=1.6'"
    ) from error

__all__ = ["GLMClassifier"]

_FAMILIES: dict[str, type[RegressionModel]] = {
    "baseline": logit_models.BaselineCategory,
    "cumulative": logit_models.Cumulative,
    "adjacent": logit_models.AdjacentCategory,
    "continuation": logit_models.ContinuationRatio,
}


class GLMClassifier(ClassifierMixin, BaseEstimator):
    """An unpenalised regression for a nominal or an ordinal response.

    Parameters
    ----------
    family : {"baseline", "cumulative", "adjacent", "continuation"}
        `BaselineCategory`, `Cumulative`, `AdjacentCategory` or `ContinuationRatio`.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}
        The baseline and adjacent families have only the logit.
    nonparallel : bool or list of str
        All features, or these, get a slope in each equation, as they always do in the baseline
        family. The features of an array are called x0, x1, ...
    categories : list, optional
        The labels in order. An ordinal family needs it, unless ``y`` holds numbers or is an
        ordered Categorical. The last is the reference of the baseline family.
    method : {"auto", "ml", "firth"}
        ``"auto"`` is maximum likelihood, unless the classes are separated. Its estimates are
        then infinite and leave the boundary between classes open, so bias reduction is used,
        with a warning.
    maxiter : int

    Attributes
    ----------
    classes_ : array
        The labels in sorted order, which scikit-learn's metrics expect of `predict_proba`.
    categories_ : list
        The labels in the model's order.
    coef_ : array
        Equations by features; 0 for a constant or aliased feature, which predictions leave out.
    intercept_ : array
        One for each equation.
    results_ : RegressionResults
        The fit, with its summary, tests and plots. Once pickled, it has no rows.
    n_iter_, n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
    """

    def __init__(
        self,
        family: str = "baseline",
        *,
        link: str = "logit",
        nonparallel: bool | Sequence[str] = False,
        categories: Sequence[Any] | None = None,
        method: str = "auto",
        maxiter: int = MAXITER,
    ) -> None:
        self.family = family
        self.link = link
        self.nonparallel = nonparallel
        self.categories = categories
        self.method = method
        self.maxiter = maxiter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or DataFrame
            Numbers, without missing values. There is always an intercept.
        y : array or Series
            A label for each row.
        sample_weight : array, optional
            Whole numbers count repeated rows. Any others are sampling weights, which give the
            same estimates with a sandwich covariance.

        Returns
        -------
        GLMClassifier
            Itself, fitted.
        """
        options = self._family_options()
        declared = _declared_order(y)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        options |= _weight_options(sample_weight, len(y))
        classes, codes = np.unique(y, return_inverse=True)
        weights = options.get("freq_weights", options.get("weights"))
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise DataError("y has only one class, and a classifier needs two.")
        categories = self._order(classes.tolist(), declared)
        features, name = self._frame(X), "y"
        while name in features:
            name += "_"
        labels = pd.Categorical.from_codes(codes, classes.tolist())
        response = pd.Series(labels.set_categories(categories, ordered=True), name=name)
        listed = None if self.categories is None else categories
        model = _FAMILIES[self.family](response, features, categories=listed, **options)
        self.results_ = self._estimate(model)
        self.classes_, self.categories_, self.n_iter_ = classes, categories, self.results_.n_iter
        table = self.results_.coef_table()
        self.intercept_ = table.iloc[:, 0].to_numpy()
        # Predictions leave out aliased features, and a column of ones, which is the intercept.
        # Their NaN would make scikit-learn's selectors keep every feature.
        aliased = {name.column for name in model._spec.parameters.names if name.aliased}
        slopes = table.iloc[:, 1:].drop(columns=list(aliased))
        self.coef_ = slopes.reindex(columns=features.columns, fill_value=0.0).to_numpy()
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array or DataFrame
            With the features of `fit`.

        Returns
        -------
        array
            A row for each row of ``X``, and a column for each of `classes_`.
        """
        check_is_fitted(self, "results_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        estimates = self.results_._estimates
        table = new_rows(self.results_._spec.sample.factors, None, self._frame(X), None)[0]
        # A classifier must answer for every row. Where aliasing or separation leave a choice of
        # equally good fits, it takes the one that the search found.
        with np.errstate(invalid="ignore"):
            p = RegressionPredictor.of(estimates).fitted(table)
        if (crossed := np.isnan(p).any(axis=0)).any():
            raise ModelError(
                f"The non-parallel cumulative curves cross in {counted(crossed.sum(), 'row')} of "
                "X, which would make a probability negative. Use nonparallel=False, or the "
                "adjacent or continuation family, which cannot cross."
            )
        return p[[self.categories_.index(label) for label in self.classes_.tolist()]].T

    def predict(self, X: Any) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : array or DataFrame
            With the features of `fit`.

        Returns
        -------
        array
            One of `classes_` for each row of ``X``.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _estimate(self, model: RegressionModel) -> RegressionResults:
        check_option("method", self.method, ("auto", "ml", "firth"))
        if self.method != "auto":
            return model.fit(self.method, maxiter=self.maxiter)
        variance = read_variance(model._spec, "nonrobust", {})
        # Only the fit that is kept may warn.
        results = model._fit_quietly(model._spec, "ml", variance, (), self.maxiter, True)
        if results.separation is not None:
            with suppress(ModelError):  # not every model has bias-reduced estimates
                reduced = model._fit_quietly(model._spec, "firth", variance, (), self.maxiter, True)
                results = reduced if reduced.converged else results
        if results.method == "firth":
            warn(
                "SeparationWarning",
                "The features separate some classes, so maximum likelihood estimates are "
                "infinite. Bias-reduced ones are used instead; method='firth' asks for them.",
            )
        issue(results._cautions)
        return results

    def _family_options(self) -> dict[str, Any]:
        check_option("family", self.family, _FAMILIES)
        known = _FAMILIES[self.family]._defaults
        if "link" not in known and self.link != "logit":
            raise ModelError(
                f"The {self.family} family has only the logit link. For link={self.link!r} use "
                "family='cumulative' or 'continuation'."
            )
        options = {"link": self.link, "nonparallel": self.nonparallel}
        return {name: value for name, value in options.items() if name in known}

    def _order(self, classes: list[Any], declared: list[Any] | None) -> list[Any]:
        numeric = all(isinstance(label, Real) for label in classes)
        if self.categories is not None:
            order = label_list("categories", self.categories)
            if unlisted := [label for label in classes if label not in order]:
                recoded = numeric and any(isinstance(label, str) for label in order)
                hint = (
                    " cross_val_predict and ensembles renumber text labels alphabetically, so "
                    "give them y as numbers in the right order, and leave out categories=."
                )
                raise DataError(
                    f"y has {listing(unlisted)}, which categories= does not list "
                    f"({listing(order, 12)}).{hint if recoded else ''}"
                )
            return order
        if declared is None and not numeric and _FAMILIES[self.family]._family.ordinal:
            raise DataError(
                f"The order of the labels is not given, and the {self.family} family needs it. "
                f"Pass categories=[...] with {listing(classes, 12)} from lowest to highest, or "
                "make y an ordered Categorical."
            )
        if declared is None:
            check_punctuation("y", classes, MEANT)
        return declared or classes

    def _frame(self, X: Any) -> pd.DataFrame:
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        return pd.DataFrame(X if isinstance(X, np.ndarray) else X.toarray(), columns=list(names))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled classifier is for predicting elsewhere, and holds no training row."""
        state = dict(super().__getstate__())
        if "results_" in state:
            state["results_"] = self.results_._without_rows()
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = deepcopy(dict(vars(self)), memo)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True  # what OneHotEncoder gives; it is made dense
        # Parallel slopes cannot tell apart classes that lie in no order.
        tags.classifier_tags.poor_score = self.family != "baseline"
        return tags


def _declared_order(y: Any) -> list[Any] | None:
    """The order of an ordered Categorical or an Enum, which validation would lose."""
    if not (hasattr(y, "to_frame") or hasattr(y, "columns") or isinstance(y, pd.Categorical)):
        return None
    dtype = as_columns(y, "y")[0].dtypes.iloc[0]
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return dtype.categories.tolist()
    return None


def _weight_options(sample_weight: Any, n_rows: int) -> dict[str, Array]:
    if sample_weight is None:
        return {}
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows.")
    if weights.min() < 0 or not weights.any():
        raise DataError("sample_weight must not be negative, and not every weight can be zero.")
    return {"weights" if (weights % 1).any() else "freq_weights": weights}
