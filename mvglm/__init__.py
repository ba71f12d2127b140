"""Regression and choice models for responses with more than two categories."""

from typing import TYPE_CHECKING, Any

from mvglm import datasets
from mvglm.data.wide import wide_to_long
from mvglm.errors import DataError, ModelError
from mvglm.models.choice import ConditionalLogit, NestedLogit, OrderedGEV, RankOrderedLogit
from mvglm.models.families import AdjacentCategory, BaselineCategory, ContinuationRatio, Cumulative
from mvglm.models.mixed import MixedLogit
from mvglm.models.probit import ConditionalProbit, MultinomialProbit
from mvglm.results.base import compare
from mvglm.storage import load

if TYPE_CHECKING:
    from mvglm.warning_classes import (
        ConvergenceWarning,
        DataWarning,
        IdentificationWarning,
        SeparationWarning,
        SpecificationWarning,
    )

__version__ = "0.1.0"
__all__ = [
    "AdjacentCategory",
    "BaselineCategory",
    "ConditionalLogit",
    "ConditionalProbit",
    "ContinuationRatio",
    "ConvergenceWarning",
    "Cumulative",
    "DataError",
    "DataWarning",
    "IdentificationWarning",
    "MixedLogit",
    "ModelError",
    "MultinomialProbit",
    "NestedLogit",
    "OrderedGEV",
    "RankOrderedLogit",
    "SeparationWarning",
    "SpecificationWarning",
    "compare",
    "datasets",
    "load",
    "wide_to_long",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from mvglm import warning_classes

        return getattr(warning_classes, name)
    raise AttributeError(f"module 'mvglm' has no attribute {name!r}")
