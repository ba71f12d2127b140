"""The time of the choice models that are hardest to fit."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import mvglm
from benchmarks import panel
from benchmarks.timing import fastest, print_head, print_row

_LAYOUT = {"case": "case", "alt": "alt"}
_MANY_POINTS = 2**15


def _columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.columns.drop(["person", "case", "alt", "chosen"]))


def _panel_model(family: Any, frame: pd.DataFrame, **options: Any) -> Any:
    formula = "chosen ~ 0 + " + " + ".join(_columns(frame))
    return family.from_formula(formula, frame, panel="person", **_LAYOUT, **options)


def _timed(model: Any) -> tuple[float, Any]:
    """``model`` makes a new one, so that reading the data counts."""
    seconds, fit = fastest(lambda: model().fit(progress=False))
    assert fit.converged
    return seconds, fit


def _mixed(name: str, frame: pd.DataFrame, costs: list[str]) -> bool:
    """Each fit's log-likelihood is set against that of many other points, at its estimates."""
    normal = dict.fromkeys(_columns(frame), "normal")
    lognormal = normal | dict.fromkeys(costs, "negative_lognormal")
    met, unit = True, None
    for tastes, random, correlated, goal in (
        ("independent", normal, False, None),
        ("correlated", normal, True, 5),
        (f"correlated, {len(costs)} lognormal", lognormal, True, 5),
    ):
        model = partial(_panel_model, mvglm.MixedLogit, frame, random=random, correlated=correlated)
        seconds, fit = _timed(model)
        unit, stated = unit or seconds, fit.integration.llf_error
        error = fit.llf - model(draws=_MANY_POINTS, rng=1).loglike(fit.params)
        met &= (goal is None or seconds <= goal * unit) and abs(error) <= 3 * stated
        times = f"{seconds:.3g} s", f"{seconds / unit:.1f}", goal or ""
        points = f"{fit.integration.points:,}"
        print_row(name, tastes, *times, points, f"{error:.2f}", f"{stated:.2f}")
    return met


def _singular(cases: int = 300, size: int = 6) -> pd.DataFrame:
    """Two common factors make all of the errors, so their differences' covariance has rank 2."""
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, cases, size))
    angles = 2 * np.pi * np.arange(size) / size
    errors = rng.normal(size=(cases, 2)) @ np.array([np.cos(angles), np.sin(angles)]) * 1.5
    utility = x - 0.5 * w + errors
    chosen = utility == utility.max(axis=1, keepdims=True)
    case, alt = np.indices(x.shape).reshape(2, -1)
    columns = {"x": x.ravel(), "w": w.ravel(), "chosen": chosen.ravel()}
    return pd.DataFrame({"case": case, "alt": alt} | columns)


def choice() -> bool:
    """Correlated tastes in independent fits; a singular probit and latent classes in seconds."""
    times = "Time", "In independent fits", "Goal"
    print_head("Mixed logit", "Tastes", *times, "Points", "Error in llf", "Stated")
    met = _mixed("332 × 16 × 5, 10 random", panel.cameras(), ["price"])
    met &= _mixed("361 × 12 × 4, 6 random", panel.suppliers(skewed=True), ["pf", "tod", "seas"])
    probit = partial(mvglm.ConditionalProbit.from_formula, "chosen ~ x + w", _singular(), **_LAYOUT)
    classes = partial(_panel_model, mvglm.LatentClassLogit, panel.suppliers(), classes=3)
    print_head("Work", "Time", "Goal")
    for name, model, goal in (
        ("Probit at a singular covariance, 300 sets of 6", probit, 15),
        ("Three latent classes, 361 × 12 × 4, with all starts", classes, 2),
    ):
        with warnings.catch_warnings(action="ignore", category=mvglm.IdentificationWarning):
            seconds = _timed(model)[0]
        met &= seconds <= goal
        print_row(name, f"{seconds:.3g} s", f"{goal} s")
    return met
