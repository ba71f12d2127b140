"""Estimates of functions of the parameters, with a covariance by the delta method."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mvglm.arrays import Array
from mvglm.base.frames import settings_in_words
from mvglm.data.labels import column_names
from mvglm.errors import ModelError, check_option
from mvglm.inference.contrasts import Scale, joint_statistic
from mvglm.inference.distributions import holm
from mvglm.inference.draws import GEOMETRIC_MEANS, MEANS, credible_note
from mvglm.inference.freedom import Freedom
from mvglm.inference.hypotheses import hypothesis_test, test_frame
from mvglm.inference.variance import Covariance
from mvglm.report.document import Printable, Summary
from mvglm.report.tables import HypothesisTest, ResultTable

_SCALES = {
    "logit": " intervals, made on the logit scale.",
    "log": " intervals and tests against 1, made on the log scale.",
    "identity": " intervals.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Functions(Printable):
    """Functions of a fit's parameters, with standard errors by the delta method.

    Those of a Bayesian fit come from its draws instead, and have no tests.
    """

    _keys: pd.DataFrame  # what each is
    _values: Array  # with their gradients, (m, 1 + k)
    _covariance: Covariance
    _scale: Scale
    _title: str
    _notes: tuple[str, ...] = ()
    # For the joint test: the functions that are zero under it, and what limits its df.
    _tested: Array | None = None
    _freedoms: tuple[Freedom, ...] = ()

    def summary_frame(self, alpha: float = 0.05, adjust: str | None = None) -> pd.DataFrame:
        """A row for each estimate.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals, which stay within the range of their quantity.
        adjust : {"holm"}, optional
            Adjust the p-values for the number of rows. The intervals are still each on its own.

        Returns
        -------
        DataFrame
            The columns that say what each row is, then ``estimate std_err z pvalue lower
            upper``. Averaged predictions have no ``z`` and ``pvalue``; their contrasts do. A
            Bayesian fit has ``prob_above_0`` in their place, or for ratios ``prob_above_1``.
        """
        columns = self._scale.columns(self._values, self._covariance, alpha)
        if adjust is not None:
            check_option("adjust", adjust, ("holm",))
            self._require_tests("adjust=")
            columns["pvalue"] = holm(columns["pvalue"])
        return self._keys.assign(**columns)

    def _require_tests(self, what: str) -> None:
        if self._covariance.draws is not None:
            raise ModelError(
                f"{what} needs p-values, and a Bayesian fit has none. For the probability of a "
                "hypothesis, count the rows of .draws in which it holds."
            )
        if self._covariance.is_absent:
            raise ModelError(f"{what} needs standard errors, and a penalised fit has none.")
        if self._scale.link == "logit":
            raise ModelError(f"{what} is for contrasts. Call contrast() first.")

    @property
    def _index(self) -> pd.Index:
        keys = self._keys
        if len(keys.columns) == 1:
            return pd.Index(keys.iloc[:, 0], tupleize_cols=False)
        return pd.MultiIndex.from_frame(keys) if len(keys.columns) else keys.index

    @property
    def draws(self) -> pd.DataFrame:
        """Of a Bayesian fit: a row for each draw, and a column for each row of `summary_frame`."""
        if self._covariance.draws is None:
            raise ModelError("Only the results of fit_bayes() have draws.")
        return pd.DataFrame(self._values[:, 1:].T, columns=self._index, copy=True)

    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates.

        Returns
        -------
        DataFrame
            A row and a column for each row of `summary_frame`, labelled by what that is.
        """
        if self._covariance.draws is not None:
            return self.draws.cov()
        errors, index = self.summary_frame()["std_err"].to_numpy(), self._index
        gradients = np.nan_to_num(self._values[:, 1:], posinf=0.0, neginf=0.0)
        return pd.DataFrame(self._covariance.of(gradients, errors), index, index)

    def wald_test(self, by: Any = None) -> HypothesisTest:
        """The joint test that all the differences or effects are 0, or all the ratios 1.

        Parameters
        ----------
        by : str or list of str, optional
            Also test the rows of each value of these columns on their own.

        Returns
        -------
        HypothesisTest
            Of all rows; with ``by``, its ``table`` has the others.
        """
        self._require_tests("A joint test")
        tested = self._scale.against_null(self._values) if self._tested is None else self._tested
        statistic = partial(joint_statistic, tested, self._covariance, self._freedoms)
        reference = self._covariance.reference_for(tested[:, 1:])
        table, notes = None, []
        if by := [self._key(name, "by") for name in column_names("by", by)]:
            groups = self._keys.groupby(by, sort=False).ngroup().to_numpy()
            first = np.unique(groups, return_index=True)[1]
            names = (settings_in_words(self._keys.iloc[[row]], by)[0] for row in first)
            each = {name: statistic(groups == group) for group, name in enumerate(names)}
            own = [self._covariance.reference_for(tested[groups == at, 1:]) for at in groups[first]]
            table = test_frame(each, own).rename_axis(None)
        found = statistic(np.ones(len(tested), bool))
        if np.isnan(found[0]):
            notes.append("NaN: some of the rows have no estimate or no standard error.")
        elif found[1] > reference.df and reference.whole_matrix:
            notes.append(f"A test of {found[1]} df needs more clusters. Test fewer rows at a time.")
        null = f"all of these are {1 if self._scale.link == 'log' else 0}"
        what = f"of the {self._title[0].lower()}{self._title[1:]}"
        return hypothesis_test(found, reference, "wald", what, null, notes, table)

    def _key(self, name: str, option: str) -> str:
        """The column that the user means."""
        name = f"{name}_" if name not in self._keys and f"{name}_" in self._keys else name
        check_option(option, name, list(self._keys))
        return name

    def summary(self, alpha: float = 0.05, adjust: str | None = None) -> Summary:
        """The estimates as a printed table.

        Parameters
        ----------
        alpha, adjust
            As in `summary_frame`.

        Returns
        -------
        Summary
        """
        frame, view = self.summary_frame(alpha, adjust), self._view()
        frame = frame.drop(columns=[name for name in self._keys if name != view.get("stub")])
        if "group" in view:
            frame[""], view["group"] = view["group"], [""]
        intervals = self._covariance.intervals(alpha, _SCALES[self._scale.link])
        if self._covariance.draws is not None:
            intervals = credible_note(
                alpha, GEOMETRIC_MEANS if self._scale.link == "log" else MEANS
            )
        return ResultTable.of(
            frame,
            self._title,
            " ".join(filter(None, [*self._notes, intervals])),
            self._covariance.note,
            f"The p-values have Holm's adjustment for {len(frame):,} tests." if adjust else "",
            hide=self._covariance.blank,
            **view,
        )._document()

    def _view(self) -> dict[str, Any]:
        """The column that labels the printed rows, and the heading of each, if any."""
        return {}

    def _document(self) -> Summary:
        return self.summary()
