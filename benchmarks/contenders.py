"""Each Python package's way from a DataFrame to standard errors.

A contender takes the data and returns the log-likelihood that it reached, or a function that
computes it outside the timing; GEE has none, and returns 0. Imports are inside, so that a process
holds one package only.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

Contender = Callable[[pd.DataFrame], Any]
ALPHAS = np.geomspace(0.1, 1e-4, 100)  # as in peers.R


def covariates(data: pd.DataFrame, prefix: str = "x") -> list[str]:
    return [name for name in data.columns if name.startswith(prefix)]


def formula(data: pd.DataFrame) -> str:
    return "y ~ " + " + ".join(covariates(data))


def ours(
    model: str, text: str | None = None, summary: bool = False, method: str = "ml", **options: Any
) -> Contender:
    def run(data: pd.DataFrame) -> float:
        import mvglm

        fit = getattr(mvglm, model).from_formula(text or formula(data), data, **options).fit(method)
        assert fit.converged
        assert np.isfinite(fit.bse).all()
        if summary:
            str(fit.summary())
        return fit.llf

    return run


def mnlogit(summary: bool = False) -> Contender:
    def run(data: pd.DataFrame) -> float:
        from statsmodels.discrete.discrete_model import MNLogit

        coded = data.assign(y=pd.factorize(data["y"])[0])  # it takes no text response
        fit = MNLogit.from_formula(formula(data), coded).fit(disp=False)
        assert np.isfinite(fit.bse).all(axis=None)
        if summary:
            str(fit.summary())
        return fit.llf

    return run


def ordered_model(data: pd.DataFrame) -> float:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    model = OrderedModel.from_formula(formula(data), data, distr="logit")
    fit = model.fit(method="bfgs", maxiter=1000, disp=False)
    assert np.isfinite(fit.bse).all()
    return fit.llf


def our_gee(data: pd.DataFrame) -> float:
    import mvglm

    fit = mvglm.Cumulative.from_formula(formula(data), data).fit_gee("id", "item")
    assert np.isfinite(fit.bse).all()
    return 0.0


def our_replicates(data: pd.DataFrame) -> float:
    import mvglm

    design = mvglm.SurveyDesign("w", replicates=covariates(data, "rep"), method="fay", rho=0.5)
    return ours("Cumulative", design=design)(data) / data["w"].mean()


def ordinal_gee(data: pd.DataFrame) -> float:
    """With global odds ratios, its working association for ordinal responses."""
    import statsmodels.api as sm

    association = sm.cov_struct.GlobalOddsRatio("ordinal")
    text = formula(data).replace("~", "~ 0 +")
    fit = sm.OrdinalGEE.from_formula(text, "id", data, cov_struct=association).fit()
    assert np.isfinite(fit.bse).all()
    return 0.0


def scikit_learn(solver: str, tol: float) -> Contender:
    def run(data: pd.DataFrame) -> Callable[[], float]:
        from sklearn.linear_model import LogisticRegression

        x, y = data[covariates(data)], data["y"].to_numpy()
        fit = LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000).fit(x, y)
        return lambda: fit.predict_log_proba(x)[np.arange(len(y)), y].sum()

    return run


def our_lasso(data: pd.DataFrame) -> float:
    import mvglm

    model = mvglm.BaselineCategory.from_formula(formula(data), data)
    return model.fit_regularized(ALPHAS, L1_wt=1, folds=None, progress=False).llf


def saga(data: pd.DataFrame) -> float:
    """Along the same path, with warm starts."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    x, y = scale(data[covariates(data)]), data["y"].to_numpy()
    fit = LogisticRegression(solver="saga", l1_ratio=1, warm_start=True, max_iter=1000)
    for alpha in ALPHAS:
        fit.set_params(C=1 / (alpha * len(y))).fit(x, y)
    return fit.predict_log_proba(x)[np.arange(len(y)), y].sum()


def xlogit_conditional(data: pd.DataFrame) -> float:
    from xlogit import MultinomialLogit

    # It needs a row for every alternative, and a column that says which are available.
    full = data.assign(available=1).set_index(["case", "alt"]).unstack(fill_value=0)
    full = full.stack(future_stack=True).reset_index()
    chooser = covariates(data, "z")
    names, model = covariates(data) + chooser, MultinomialLogit()
    model.fit(
        full[names], full["chosen"], names, full["alt"], full["case"], isvars=chooser,
        avail=full["available"], fit_intercept=True, verbose=0,
    )  # fmt: skip
    return model.loglikelihood


def xlogit_mixed(random: list[str]) -> Contender:
    def run(data: pd.DataFrame) -> float:
        from xlogit import MixedLogit

        model = MixedLogit()
        model.fit(
            data[random], data["chosen"], random, data["alt"], data["case"],
            dict.fromkeys(random, "n"), panels=data["person"], n_draws=600, verbose=0,
        )  # fmt: skip
        return model.loglikelihood

    return run
