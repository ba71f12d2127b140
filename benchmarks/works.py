"""The comparisons: their data, mvglm's call, the peers and the goals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from benchmarks import contenders, data, panel
from benchmarks.contenders import Contender, ours


@dataclass(frozen=True)
class Peer:
    """A package. Of several ways to call it, the fastest that reaches the maximum counts."""

    name: str
    goal: float  # how many times as fast mvglm is to be
    ways: tuple[Contender | str, ...]  # text names a contender of peers.R
    module: str = ""  # of a Python package; it is imported before the timing starts
    inexact: str = ""  # why its likelihood cannot be held to the maximum


@dataclass(frozen=True)
class Work:
    title: str
    data: Callable[[], pd.DataFrame]
    ours: Contender
    peers: tuple[Peer, ...]


def _mnlogit(goal: float, summary: bool = False) -> Peer:
    return Peer("statsmodels MNLogit", goal, (contenders.mnlogit(summary),), "statsmodels.api")


def _scikit_learn(goal: float) -> Peer:
    ways = tuple(
        contenders.scikit_learn(solver, tol)
        for solver in ("lbfgs", "newton-cg", "newton-cholesky")
        for tol in (1e-4, 1e-5, 1e-6)
    )
    return Peer("scikit-learn, no standard errors", goal, ways, "sklearn.linear_model")


def _travelmode() -> pd.DataFrame:
    import mvglm

    return mvglm.datasets.load("travelmode")


_ORDERED_MODEL = "statsmodels.miscmodels.ordinal_model"
_ORDINAL = partial(data.ordinal, 100_000, 20, 5)
_TRIPS = {
    "text": "chosen ~ x0 + x1 + x2 + x3",
    "case": "case",
    "alt": "alt",
    "chooser": "~ z0 + z1",
}
FIVE = "y ~ x0 + x1 + x2 + x3 + x4"
_NESTS = {"public": ["bus", "train"], "other": ["air", "car"]}

WORKS = {
    "long": Work(
        "Baseline, 500,000 × 20 × 5",
        partial(data.nominal, 500_000, 20, 5),
        ours("BaselineCategory"),
        (_mnlogit(8), _scikit_learn(3)),
    ),
    "wide": Work(
        "Baseline, 50,000 × 50 × 10",
        partial(data.nominal, 50_000, 50, 10),
        ours("BaselineCategory"),
        (_mnlogit(8), _scikit_learn(1)),
    ),
    "factors": Work(
        "Baseline, 500,000 rows, five text factors",
        partial(data.text_factors, 500_000, (3, 4, 5, 6, 4), 5),
        ours("BaselineCategory"),
        (_mnlogit(50),),
    ),
    "cumulative": Work(
        "Cumulative, 100,000 × 20 × 5",
        _ORDINAL,
        ours("Cumulative"),
        (
            Peer("ordinal clm", 10, ("ordinal_cumulative",)),
            Peer("statsmodels OrderedModel", 60, (contenders.ordered_model,), _ORDERED_MODEL),
        ),
    ),
    "adjacent": Work(
        "Adjacent, 100,000 × 20 × 5",
        _ORDINAL,
        ours("AdjacentCategory"),
        (Peer("VGAM", 30, ("VGAM_adjacent",)),),
    ),
    "continuation": Work(
        "Continuation, 100,000 × 20 × 5",
        _ORDINAL,
        ours("ContinuationRatio"),
        (Peer("VGAM", 30, ("VGAM_continuation",)),),
    ),
    "continuous": Work(
        "Cumulative, 100,000 distinct values × 20",
        partial(data.measurements, 100_000, 20),
        ours("Cumulative", continuous=True),
        (Peer("rms orm", 8, ("rms_continuous",)),),
    ),
    "lasso": Work(
        "Baseline lasso, 100 penalties, 5,000 × 200 × 5",
        partial(data.nominal, 5000, 200, 5),
        contenders.our_lasso,
        (
            Peer("glmnet", 1, ("glmnet_lasso",), inexact="penalised"),
            Peer("scikit-learn saga", 10, (contenders.saga,), "sklearn.linear_model", "penalised"),
        ),
    ),
    "small": Work(
        "219 rows, two factors, to the printed summary",
        partial(data.text_factors, 219, (4, 2), 5),
        ours("BaselineCategory", summary=True),
        (_mnlogit(4, summary=True),),
    ),
    "intercept": Work(
        "Random intercept, 1,000 groups × 10",
        partial(data.grouped, 1000, 10),
        ours("Cumulative", f"{FIVE} + (1 | id)"),
        (Peer("ordinal clmm, nAGQ = 10", 300, ("ordinal_intercept",)),),
    ),
    "slope": Work(
        "Intercept and slope, the same",
        partial(data.grouped, 1000, 10, slope_sd=0.6),
        ours("Cumulative", f"{FIVE} + (1 + x0 | id)"),
        (Peer("ordinal clmm", 5, ("ordinal_slope",), inexact="Laplace"),),
    ),
    "crossed": Work(
        "Crossed intercepts, 200 × 100",
        partial(data.grouped, 200, 100, item_sd=0.7),
        ours("Cumulative", f"{FIVE} + (1 | id) + (1 | item)"),
        (Peer("ordinal clmm", 20, ("ordinal_crossed",), inexact="Laplace"),),
    ),
    "gee": Work(
        "GEE, 1,000 subjects × 4 visits",
        partial(data.grouped, 1000, 4),
        contenders.our_gee,
        (Peer("statsmodels OrdinalGEE", 10, (contenders.ordinal_gee,), "statsmodels.api", "none"),),
    ),
    "replicates": Work(
        "Cumulative, 10,000 × 10 × 5, 80 replicate weights",
        partial(data.surveyed, 10_000, 80),
        contenders.our_replicates,
        (Peer("survey svyolr", 10, ("survey_replicates",)),),
    ),
    "conditional": Work(
        "Conditional logit, 4,300 sets, 13 parameters",
        partial(data.trips, 4300),
        ours("ConditionalLogit", **_TRIPS),
        (Peer("xlogit", 3, (contenders.xlogit_conditional,), "xlogit"),),
    ),
    "nested": Work(
        "Nested logit, the same",
        partial(data.trips, 4300),
        ours("NestedLogit", **_TRIPS, nests=_NESTS, shared_lambda=True),
        (Peer("mlogit", 5, ("mlogit_nested",)),),
    ),
    "mixed": Work(
        "Mixed logit, 361 people × 12 sets, 6 random",
        panel.suppliers,
        ours(
            "MixedLogit",
            "chosen ~ 0 + " + " + ".join(panel.ATTRIBUTES),
            case="case",
            alt="alt",
            panel="person",
            random=dict.fromkeys(panel.ATTRIBUTES, "normal"),
        ),
        (
            Peer(
                "xlogit, 600 draws",
                5,
                (contenders.xlogit_mixed(panel.ATTRIBUTES),),
                "xlogit",
                "simulated",
            ),
        ),
    ),
    "probit": Work(
        "Probit with a free covariance, travel mode",
        _travelmode,
        ours("ConditionalProbit", "chosen ~ gc + ttme", case="case", alt="alt", chooser="~ hinc"),
        (Peer("mlogit, 100 draws", 5, ("mlogit_probit",), inexact="simulated"),),
    ),
}
