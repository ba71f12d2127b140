"""What ``help()`` and an editor show of the public classes."""

import doctest
import inspect
import re

import pytest

import mvglm
from mvglm.base.frames import Elasticities, PosteriorMatrix, Prediction
from mvglm.base.margins import Effects
from mvglm.base.model import Model
from mvglm.bayes.loo import Loo
from mvglm.bayes.predictive import PredictiveCheck
from mvglm.inference.integration import Integration
from mvglm.regression.checks.goodness import GoodnessOfFit
from mvglm.report.document import Summary, Table
from mvglm.sklearn import GLMClassifier
from mvglm.validation.influence import Influence

EXPORTED = [getattr(mvglm, name) for name in mvglm.__all__]
MODELS = [one for one in EXPORTED if inspect.isclass(one) and issubclass(one, Model)]
FITS = [one for one in EXPORTED if inspect.isclass(one) and issubclass(one, mvglm.Results)]
RETURNED = [
    Effects,
    Loo,
    PosteriorMatrix,
    PredictiveCheck,
    Elasticities,
    Prediction,
    Influence,
    Integration,
    GoodnessOfFit,
    Summary,
    Table,
    GLMClassifier,
]
FUNCTIONS = {
    function.__qualname__: function
    for owner in (*MODELS, *FITS, *RETURNED, mvglm, mvglm.datasets)
    for name, function in inspect.getmembers(owner, inspect.isroutine)
    if not name.startswith("_") and (getattr(function, "__module__", "") or "").startswith("mvglm")
    if owner is not mvglm.datasets or function.__module__ == "mvglm.datasets"
}
each_model = pytest.mark.parametrize("model", MODELS)


def described(documented):
    """The names under Parameters."""
    section = re.search(r"(?s)Parameters\n-+\n(.*?)(\n\n\w+\n-|$)", inspect.getdoc(documented))
    entries = re.findall(r"(?m)^([\w*][\w*, ]*)", section[1]) if section else []
    return {name.strip("* ") for entry in entries for name in entry.split(",")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_describes_its_parameters_and_result(name):
    function = FUNCTIONS[name]
    signature = inspect.signature(function)
    assert described(function) == set(signature.parameters) - {"self"}
    returns_nothing = signature.return_annotation in (None, "None")
    assert returns_nothing or "Returns\n-------" in inspect.getdoc(function)


@each_model
def test_a_model_lists_every_option_in_its_signature_and_its_help(model):
    parameters = inspect.signature(model.from_formula).parameters
    assert all(one.kind is not one.VAR_KEYWORD for one in parameters.values())
    assert described(model) == described(model.from_formula) == set(parameters)
    assert "References\n----------" in inspect.getdoc(model)


@each_model
def test_a_models_example_prints_what_it_shows(model):
    example = doctest.DocTestParser().get_doctest(model.__doc__, {}, model.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@each_model
def test_a_wrong_keyword_gets_advice(model):
    with pytest.raises(mvglm.ModelError, match=f"{model.__name__} has no option 'ofset'.*'offset'"):
        model.from_formula("y ~ x", {}, ofset="z")
