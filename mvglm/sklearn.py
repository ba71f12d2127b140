"""The regression families as a scikit-learn classifier. Needs the extra ``mvglm[sklearn]``."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from math import prod
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from mvglm.arrays import Array
from mvglm.core.maximise import MAXITER
from mvglm.core.parts import single_threaded_blas
from mvglm.data.labels import column_names, find_labels, label_list
from mvglm.data.text import check_punctuation
from mvglm.errors import DataError, ModelError, check_option, counted, issue, listing, warn
from mvglm.inference.variance import read_variance
from mvglm.penalised.path import Shape, is_number
from mvglm.penalised.tuning import Tuned, Tuning, tune
from mvglm.regression import logit_models
from mvglm.regression.data.from_arrays import as_columns
from mvglm.regression.data.response import MEANT
from mvglm.regression.kernel import RowBlock
from mvglm.regression.model import RegressionModel
from mvglm.regression.penalised.loss import RegressionLoss
from mvglm.regression.predictions import new_rows
from mvglm.regression.predictor import RegressionPredictor
from mvglm.regression.results import RegressionResults

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.sparsefuncs import mean_variance_axis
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
_MOST_SLOPES, _MOST_CELLS = 1000, 2_000_000
_MARGIN = 3.0  # of the held-out log-likelihood; smaller gains are often chance


class GLMClassifier(ClassifierMixin, BaseEstimator):
    """A regression for a nominal or an ordinal response; by default a cross-validated ridge.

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
    alpha : float or list of float, optional
        The size of the penalty. By default it is chosen by cross-validation.
    L1_wt, grouped, folds
        As in ``fit_regularized``, with ``rule="near"``: 0 is the ridge, and 1 the lasso.
    standardize : bool, optional
        Whether the penalty is on the slopes of standardised features. By default it is, unless
        the cross-validation finds that their own units predict clearly better.
    method : {"regularized", "auto", "ml", "firth"}
        The others have no penalty. ``"auto"`` is maximum likelihood, unless the classes are
        separated. Its estimates are then infinite and leave the boundary between classes open, so
        bias reduction is used, with a warning.
    maxiter : int
        Of a fit without a penalty.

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
        The fit, with its summary and plots. Once pickled, it has no rows. A penalised fit has it
        for up to 1,000 slopes, and sparse features of up to 2,000,000 cells.
    alpha_ : float
        The size of the penalty; 0 without one.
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
        alpha: float | Sequence[float] | None = None,
        L1_wt: float = 0.0,
        grouped: bool = False,
        standardize: bool | None = None,
        folds: int = 5,
        method: str = "regularized",
        maxiter: int = MAXITER,
    ) -> None:
        self.family = family
        self.link = link
        self.nonparallel = nonparallel
        self.categories = categories
        self.alpha = alpha
        self.L1_wt = L1_wt
        self.grouped = grouped
        self.standardize = standardize
        self.folds = folds
        self.method = method
        self.maxiter = maxiter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            Numbers, without missing values. There is always an intercept.
        y : array or Series
            A label for each row.
        sample_weight : array, optional
            Whole numbers count repeated rows. Any others are sampling weights.

        Returns
        -------
        GLMClassifier
            Itself, fitted.
        """
        options = self._family_options()
        declared, are_codes = _declared_order(y), _is_encoded(y)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        weighting = _weight_options(sample_weight, len(y))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if np.count_nonzero(np.bincount(codes, next(iter(weighting.values()), None))) < 2:
            raise DataError("y has only one class, and a classifier needs two.")
        self.categories_ = self._order(self.classes_.tolist(), declared, are_codes)
        labels = pd.Categorical.from_codes(codes, self.classes_.tolist())
        labels = labels.set_categories(self.categories_, ordered=True)
        self.__dict__.pop("results_", None)
        each = len(self.categories_) - 1 if self.family == "baseline" or self.nonparallel else 1
        is_large = X.shape[1] * each > _MOST_SLOPES or (issparse(X) and prod(X.shape) > _MOST_CELLS)
        if self._is_penalised() and is_large:
            self._fit_arrays(X, labels.codes, options, weighting)
        else:
            self._fit_model(X, labels, options, weighting)
        return self

    def _is_penalised(self) -> bool:
        check_option("method", self.method, ("regularized", "auto", "ml", "firth"))
        has_none = is_number(self.alpha) and self.alpha == 0
        if self.method != "regularized" and not (self.alpha is None or has_none):
            raise ModelError(f"method={self.method!r} has no penalty. Leave out it, or alpha=.")
        return self.method == "regularized" and not has_none

    def _shapes(self, X: Any) -> list[Shape]:
        """The penalties to try."""
        options = [True if self.standardize is None else self.standardize]
        if self.standardize is None and not is_number(self.alpha):
            variances = mean_variance_axis(X, 0)[1] if issparse(X) else X.var(axis=0)
            varying = variances[variances > 0]
            options += [False] if len(varying) and varying.max() > 1.1 * varying.min() else []
        return [Shape(self.L1_wt, self.grouped, option) for option in options]

    def _fit_arrays(
        self, X: Any, codes: Array, options: dict[str, Any], weighting: dict[str, Array]
    ) -> None:
        """A model's tables grow with the square of its slopes, so this does without them."""
        nonparallel, weights = (
            options.pop("nonparallel", True),
            next(iter(weighting.values()), np.ones(len(codes))),
        )
        family, names = _FAMILIES[self.family]._family(**options), self._names(X)
        is_own = np.full(len(names), bool(nonparallel))
        if not isinstance(nonparallel, bool | np.bool_):
            listed = column_names("nonparallel", nonparallel)
            is_own = np.isin(range(len(names)), find_labels("nonparallel", listed, names))
        order, used = np.argsort(~is_own, kind="stable"), np.flatnonzero(weights)
        self._modelled = family.modelled(self.categories_, np.bincount(codes, weights))
        y, squares = np.searchsorted(self._modelled, codes[used]), weights[used] ** 2
        groups = _whole_rows(X, counts := _counts(weighting, len(codes)))
        rows = RowBlock(
            x=X[used].T[order],
            y=y,
            weights=weights[used],
            squares=squares if "weights" in weighting else None,
            clusters=None if groups is None else groups[used],
        )
        with single_threaded_blas():
            loss = RegressionLoss(family, self._modelled, rows, int(is_own.sum()))
            tuning = Tuning(self.alpha, self.folds, "near", 0)
            tried = [tune(loss, shape, tuning) for shape in self._shapes(X)]
        tuned = tried[_better(tried, counts)]
        issue(tuned.cautions())
        q = len(self._modelled) - 1
        own, shared = np.split(tuned.thetas[tuned.chosen], [q * (1 + is_own.sum())])
        table = family.contrasts(q) @ np.c_[own.reshape(q, -1), np.outer(loss.loadings, shared)]
        self.intercept_, self.coef_ = table[:, 0], table[:, 1:][:, np.argsort(order)]
        self.alpha_, self.n_iter_ = float(tuned.alphas[tuned.chosen]), len(tuned.alphas)

    def _fit_model(
        self, X: Any, labels: pd.Categorical, options: dict[str, Any], weighting: dict[str, Array]
    ) -> None:
        features, name = self._frame(X), "y"
        while name in features:
            name += "_"
        listed = None if self.categories is None else self.categories_
        response = pd.Series(labels, name=name)
        model = _FAMILIES[self.family](
            response, features, categories=listed, **options, **weighting
        )
        if self._is_penalised():
            counts = _counts(weighting, len(labels))
            tuning: dict[str, Any] = {"folds": self.folds, "rule": "near", "progress": False}
            tuning["groups"] = _whole_rows(X, counts)
            fits = [model.fit_regularized(self.alpha, **vars(s), **tuning) for s in self._shapes(X)]
            self.results_: RegressionResults = fits[_better([fit._tuned for fit in fits], counts)]
        else:
            self.results_ = self._unpenalised(model)
        self.alpha_ = getattr(self.results_, "alpha", 0.0)
        self.n_iter_ = len(self.results_.path) if self.alpha_ else self.results_.n_iter  # type: ignore[attr-defined]
        table = self.results_.coef_table()
        self.intercept_ = table.iloc[:, 0].to_numpy()
        # Predictions leave out aliased features, and a column of ones, which is the intercept.
        # Their NaN would make scikit-learn's selectors keep every feature.
        aliased = {name.column for name in self.results_._spec.parameters.names if name.aliased}
        slopes = table.iloc[:, 1:].drop(columns=list(aliased))
        self.coef_ = slopes.reindex(columns=features.columns, fill_value=0.0).to_numpy()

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
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        with np.errstate(all="ignore"):
            p = self._from_model(X) if hasattr(self, "results_") else self._from_arrays(X)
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

    def _from_model(self, X: Any) -> Array:
        table = new_rows(self.results_._spec.sample.factors, None, self._frame(X), None)[0]
        # A classifier must answer for every row. Where aliasing or separation leave a choice of
        # equally good fits, it takes the one that the search found.
        return RegressionPredictor.of(self.results_._estimates).fitted(table)

    def _from_arrays(self, X: Any) -> Array:
        family, q = _FAMILIES[self.family]._family(link=self.link), len(self.intercept_)
        eta = np.linalg.solve(family.contrasts(q), (X @ self.coef_.T + self.intercept_).T)
        p = np.zeros((len(self.categories_), X.shape[0]))
        p[self._modelled] = np.exp(family.ratio(q).log_probabilities(eta, None))
        return p

    def _unpenalised(self, model: RegressionModel) -> RegressionResults:
        if self.method in ("ml", "firth"):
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

    def _order(self, classes: list[Any], declared: list[Any] | None, are_codes: bool) -> list[Any]:
        numeric = all(isinstance(label, Real) for label in classes)
        if self.categories is not None:
            order = label_list("categories", self.categories)
            is_text = all(isinstance(label, str) for label in order)
            if is_text and are_codes and classes == list(range(len(order))):
                return [sorted(order).index(label) for label in order]
            if unlisted := [label for label in classes if label not in order]:
                hint = " If these are your own codes, in order, leave out categories=."
                raise DataError(
                    f"y has {listing(unlisted)}, which categories= does not list "
                    f"({listing(order, 12)}).{hint if numeric and is_text else ''}"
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

    def _names(self, X: Any) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])]))

    def _frame(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(X.toarray() if issparse(X) else X, columns=self._names(X))

    def __getattr__(self, name: str) -> Any:
        cause = ""
        if name == "results_" and "coef_" in vars(self):
            cause = f": a penalised fit of over {_MOST_SLOPES:,} slopes or of large sparse features"
            cause += " has only coef_ and intercept_"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{cause}")

    def __getstate__(self) -> dict[str, Any]:
        """A pickled classifier is for predicting elsewhere, and holds no training row."""
        state = dict(super().__getstate__())
        if "results_" in state:
            state["results_"] = self.results_._without_rows()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that was pickled before it had a penalty gets the defaults of those options."""
        super().__setstate__(type(self)().get_params() | state)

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
        tags.input_tags.sparse = True
        # Parallel slopes cannot tell apart classes that lie in no order.
        tags.classifier_tags.poor_score = self.family != "baseline"
        return tags


def _better(tried: list[Tuned], counts: Array) -> int:
    """Standardised features, unless their own units are clearly better."""
    return int((tried[0].held_out - tried[-1].held_out) * counts.sum() > _MARGIN)


def _counts(weighting: dict[str, Array], n_rows: int) -> Array:
    """The subjects in each row."""
    return weighting.get("freq_weights", np.sign(weighting.get("weights", np.ones(n_rows))))


def _whole_rows(X: Any, counts: Array) -> Array | None:
    """Groups that keep each weighted row in one fold, or its copies would vouch for each other.

    The rows of a table, whose features repeat, are shared among the folds instead.
    """
    if counts.max() <= 1:
        return None
    used = csr_array(X[np.flatnonzero(counts)])
    sizes = abs(used).max(axis=0).toarray().ravel().clip(1e-100)
    n_distinct = len(np.unique(used @ (np.random.default_rng(0).normal(size=len(sizes)) / sizes)))
    return np.arange(len(counts)) if n_distinct >= max(20, 0.9 * used.shape[0]) else None


def _is_encoded(y: Any) -> bool:
    """Whether y is as cross_val_predict and ensembles pass it, with text numbered in order."""
    return type(y) is np.ndarray and y.dtype == np.intp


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
