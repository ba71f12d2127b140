"""A fit as a column of a maketables table."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from mvglm.errors import ModelError
from mvglm.report.digits import number

_ATTRIBUTES = {"N": "nobs", "ll": "llf", "pseudo_r2": "prsquared", "se_type": "cov_type"}


class _InUnits(float):
    """A value whose size depends on the units of its covariate.

    maketables takes numbers and formats them itself, by default with three decimals. Only that
    format is overruled, and only where it would say too little or too much.
    """

    def __format__(self, spec: str) -> str:
        if spec == ".3f" and self and not 0.01 <= abs(self) < 1e4:
            return number(float(self))
        return super().__format__(spec)


@dataclass(frozen=True)
class TableColumn:
    """The plug-in protocol, apart from the fit: maketables takes whatever has ``params`` for
    statsmodels' and would not ask it.
    """

    fit: Any
    __maketables_default_stat_keys__: ClassVar[list[str]] = ["N", "ll", "pseudo_r2"]

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        fit = self.fit
        table = fit.tidy().reindex(columns=["estimate", "std_err", "z", "pvalue"])
        table = table.set_axis(["b", "se", "t", "p"], axis=1).set_axis(fit.params.index)
        table[["ci95l", "ci95u"]] = fit.tidy(0.05)[["lower", "upper"]].to_numpy()
        table[["ci90l", "ci90u"]] = fit.tidy(0.10)[["lower", "upper"]].to_numpy()
        for name in table.columns.drop(["t", "p"]):
            table[name] = pd.Series(map(_InUnits, table[name]), table.index, dtype=object)
        return table

    @property
    def __maketables_depvar__(self) -> str:
        return self.fit.model.endog_names

    def __maketables_stat__(self, key: str) -> Any:
        try:
            return getattr(self.fit, _ATTRIBUTES.get(key, key), None)
        except ModelError:  # such as the AIC under sampling weights: the cell stays empty
            return None
