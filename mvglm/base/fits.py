"""Functions of whole fits: opening a saved one, and comparing or pooling several."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from mvglm.base.results import Results, check_fits
from mvglm.data.formula import caller_variables
from mvglm.data.labels import column_names
from mvglm.errors import DataError, ModelError, check_option
from mvglm.inference.pooling import check_same_model
from mvglm.report.tables import ResultTable
from mvglm.storage.files import read_file
from mvglm.storage.opening import Opening

R = TypeVar("R", bound=Results)


def compare(
    *fits: Results, by: str | Sequence[str] | None = None, names: Sequence[str] | None = None
) -> ResultTable:
    """Set fits of the same observations side by side.

    Parameters
    ----------
    *fits : Results
    by : str or list of str, optional
        Further columns of the table for G² and X². It always has every model's variables.
    names : list of str, optional
        Row labels, instead of the formulas.

    Returns
    -------
    ResultTable
        A DataFrame with ``llf n_params aic bic g2 x2 df``, and ``lr lr_df lr_pvalue`` where a
        model contains the one before it, or is contained in it. Bayesian fits are compared by
        their ``loo()`` instead: ``elpd std_err p_loo elpd_diff diff_std_err``.
    """
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if not fits or (names is not None and len(names) != len(fits)):
        raise ModelError("Give compare() at least one fit, and as many names as fits, if any.")
    check_fits(fits)
    return fits[0]._compared(fits, column_names("by", by), names)


def pool(fits: Iterable[R]) -> R:
    """Combine the fits of multiply imputed data by Rubin's rules.

    Parameters
    ----------
    fits : list of Results
        The same model, fitted to each completed data set.

    Returns
    -------
    Results
        A fit like any other, with ``df``, ``fmi`` and ``imputations``. Its tests of several
        parameters are by the D1 rule. It has no likelihood.

    Examples
    --------
    >>> fits = [mvglm.Cumulative.from_formula("y ~ x", d).fit() for d in imputed]  # doctest: +SKIP
    >>> mvglm.pool(fits).summary()  # doctest: +SKIP

    References
    ----------
    van Buuren, S. (2018). Flexible Imputation of Missing Data, 2nd ed. Chapman and Hall.
    """
    fits = list(fits) if isinstance(fits, Iterable) else []
    if len(fits) < 2 or not all(isinstance(fit, Results) and not fit.imputations for fit in fits):
        raise ModelError(
            "Give pool() a list of two or more fits, one for each imputed data set. Call .fit() on "
            "each model, and pool them all at once."
        )
    for fit in fits:
        fit._for_tests("Pooling by Rubin's rules")
    check_same_model([fit._estimates for fit in fits], [fit.model._options for fit in fits])
    return fits[0]._pooled_with(fits[1:])


def load(
    path: str | os.PathLike[str], data: Any = None, eval_env: Any = None, trusted: bool = False
) -> Any:
    """Open a fit that ``save`` wrote. No code from the file is run, unless it is ``trusted``.

    Parameters
    ----------
    path : str or Path
        A file of any release. A pickle of a fit or of a `GLMClassifier` opens too.
    data : DataFrame, optional
        The data of the fit, with their rows in any order, for all that needs rows. Other data
        are refused. For a pooled fit, a list of the imputed frames.
    eval_env : dict, optional
        The formula's own functions, and any other of its names that the file does not hold.
    trusted : bool
        Let the formula be any Python, import what it names, and unpickle any functions that
        the file has. Only for a file that you would run as a program.

    Returns
    -------
    Results
        Of the class that was saved.

    Examples
    --------
    >>> fit.save("fit.mvglm")  # doctest: +SKIP
    >>> mvglm.load("fit.mvglm", data=frame).anova()  # doctest: +SKIP
    """
    if isinstance(data, bool):
        raise ModelError(f"data={data} is for save(). To load(), pass the DataFrame or nothing.")
    check_option("trusted", trusted, (True, False))
    variables = {} if eval_env is None else caller_variables(eval_env)
    opened = read_file(Path(path), Opening(data, variables, trusted))
    if not isinstance(getattr(opened, "results_", opened), Results):
        raise DataError(f"{path} holds a {type(opened).__name__}, not a saved fit.")
    return opened
