"""Posteriors: the effective draws of the worst parameter for each CPU second.

Run as a module, it is one contender in a process of its own: ``samplers <name> <seed>``.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mvglm
from benchmarks import data
from benchmarks.contenders import covariates, formula
from benchmarks.timing import NOT_INSTALLED, in_process, print_head, print_row

_PROBIT_RATE, _ALLIGATOR_SECONDS = 150, 2


def _chains(fit: Any) -> np.ndarray:
    return fit.draws.to_numpy().reshape(4, -1, len(fit.params))


def _probit(seed: int) -> np.ndarray:
    model = mvglm.ConditionalProbit.from_formula(
        "chosen ~ gc + ttme", _trips(), case="case", alt="alt", chooser="~ hinc", ref="air"
    )
    return _chains(model.fit_bayes(rng=seed, progress=False))


def _alligators(seed: int) -> np.ndarray:
    gators = mvglm.datasets.load("alligators")
    model = mvglm.BaselineCategory.from_formula("food ~ lake + size", gators, freq_weights="count")
    return _chains(model.fit_bayes(rng=seed, progress=False))


def _cumulative(seed: int) -> np.ndarray:
    frame = data.ordinal(1000, 5, 5)
    model = mvglm.Cumulative.from_formula(formula(frame), frame)
    return _chains(model.fit_bayes(prior_sd=5, rng=seed, progress=False))


def _pymc(seed: int) -> np.ndarray:
    import pymc as pm

    frame = data.ordinal(1000, 5, 5)
    with pm.Model():
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", 0, 5, shape=4, transform=ordered, initval=np.arange(4.0) - 1.5)
        slopes = pm.Normal("slopes", 0, 5, shape=5)
        eta = frame[covariates(frame)].to_numpy() @ -slopes
        pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=np.asarray(frame["y"]))
        found = pm.sample(chains=4, cores=1, random_seed=seed, progressbar=False).posterior
    return np.concatenate([found["cuts"], found["slopes"]], axis=2)


def _trips() -> pd.DataFrame:
    return mvglm.datasets.load("travelmode")


_CONTENDERS = {
    "probit": _probit,
    "alligators": _alligators,
    "cumulative": _cumulative,
    "pymc": _pymc,
}


def _judged(chains: np.ndarray) -> dict[str, float]:
    from arviz_stats.base import array_stats

    by_parameter = chains.transpose(2, 0, 1)
    halves = np.concatenate(np.split(by_parameter, 2, axis=2), axis=1)  # R-hat needs two chains
    rhat = array_stats.rhat(by_parameter if len(chains) > 1 else halves)
    return {"ess": float(array_stats.ess(by_parameter).min()), "rhat": float(rhat.max())}


def _in_python(name: str, seed: int = 0) -> dict[str, Any] | None:
    return in_process([sys.executable, "-m", "benchmarks.samplers", name, str(seed)])


def _in_r(package: str) -> dict[str, Any] | None:
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("trips.csv", "draws.csv")]
        _trips().to_csv(files[0], index=False)
        run = in_process(["Rscript", str(Path(__file__).with_suffix(".R")), package, *files])
        return run and run | _judged(pd.read_csv(files[1]).to_numpy()[None])


def _print(model: str, sampler: str, run: dict[str, Any] | None) -> None:
    if run is None:
        print_row(model, sampler, "skipped: not installed", "", "", "")
        return
    rate = f"{run['ess'] / run['seconds']:,.1f}"
    print_row(
        model, sampler, f"{run['seconds']:.3g} s", f"{run['ess']:,.0f}", f"{run['rhat']:.3f}", rate
    )


def bayes() -> bool:
    """Print the table; say whether every goal was met."""
    print_head("Model", "Sampler", "Time", "Effective draws", "R-hat", "A second")
    runs: list[Any] = [_in_python("probit", seed) for seed in range(5)]
    worst = min(runs, key=lambda run: run["ess"] / run["seconds"])
    worst["rhat"] = max(run["rhat"] for run in runs)
    is_fast = worst["ess"] / worst["seconds"] >= _PROBIT_RATE and worst["rhat"] < 1.01
    model = "Probit with a free covariance, travel mode"
    _print(model, "mvglm, the worst of five seeds", worst)
    for package in ("MNP", "bayesm"):
        _print(model, package, _in_r(package))
    gators: Any = _in_python("alligators")
    _print("Baseline, alligators", "mvglm", gators)
    _print(model := "Cumulative, 1,000 × 5 × 5", "mvglm", _in_python("cumulative"))
    _print(model, "PyMC, with compiling", _in_python("pymc"))
    return is_fast and gators["seconds"] <= _ALLIGATOR_SECONDS


def _contend(name: str, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"  # nothing is compiled yet
        try:
            __import__("pymc" if name == "pymc" else "arviz_stats.base")
        except ModuleNotFoundError:
            sys.exit(NOT_INSTALLED)
        start = sum(os.times()[:4])  # with the compiler's
        chains = _CONTENDERS[name](seed)
        print(json.dumps({"seconds": sum(os.times()[:4]) - start} | _judged(chains)))


if __name__ == "__main__":
    _contend(sys.argv[1], int(sys.argv[2]))
