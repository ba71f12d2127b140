"""Regression and choice models for responses with more than two categories."""

from typing import TYPE_CHECKING, Any

from mvglm import datasets
from mvglm.base.fits import compare, load, pool
from mvglm.base.results import Results
from mvglm.bayes.results import BayesResults
from mvglm.choice.data.wide import wide_to_long
from mvglm.choice.gev.model import CrossNestedLogit, NestedLogit, OrderedGEV
from mvglm.choice.latent.model import LatentClassLogit
from mvglm.choice.latent.results import LatentClassResults
from mvglm.choice.logit_models import ConditionalLogit, RankOrderedLogit
from mvglm.choice.mixed.model import MixedLogit
from mvglm.choice.mixed.results import MixedResults
from mvglm.choice.results import ChoiceResults
from mvglm.data.survey_design import SurveyDesign
from mvglm.errors import DataError, ModelError
from mvglm.penalised.results import PenalisedResults
from mvglm.probit.model import ConditionalProbit, MultinomialProbit
from mvglm.probit.results import ProbitResults
from mvglm.regression.continuous.results import ContinuousResults
from mvglm.regression.data.tables import table_to_long
from mvglm.regression.gee.results import GeeResults
from mvglm.regression.logit_models import (
    AdjacentCategory,
    BaselineCategory,
    ContinuationRatio,
    Cumulative,
)
from mvglm.regression.random.results import RandomEffectsResults
from mvglm.regression.results import RegressionResults
from mvglm.regression.stereotype.model import Stereotype
from mvglm.regression.stereotype.results import StereotypeResults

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
    "BayesResults",
    "ChoiceResults",
    "ConditionalLogit",
    "ConditionalProbit",
    "ContinuationRatio",
    "ContinuousResults",
    "ConvergenceWarning",
    "CrossNestedLogit",
    "Cumulative",
    "DataError",
    "DataWarning",
    "GeeResults",
    "IdentificationWarning",
    "LatentClassLogit",
    "LatentClassResults",
    "MixedLogit",
    "MixedResults",
    "ModelError",
    "MultinomialProbit",
    "NestedLogit",
    "OrderedGEV",
    "PenalisedResults",
    "ProbitResults",
    "RandomEffectsResults",
    "RankOrderedLogit",
    "RegressionResults",
    "Results",
    "SeparationWarning",
    "SpecificationWarning",
    "Stereotype",
    "StereotypeResults",
    "SurveyDesign",
    "compare",
    "datasets",
    "load",
    "pool",
    "table_to_long",
    "wide_to_long",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from mvglm import warning_classes

        return getattr(warning_classes, name)
    raise AttributeError(f"module 'mvglm' has no attribute {name!r}")
