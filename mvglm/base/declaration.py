"""What makes a class one of the package's models."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from mvglm.errors import refuse_unknown
from mvglm.storage.opening import MODELS

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The parameters that have a default, with those defaults."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def explaining_unknown_options(function: F, owner: str = "") -> F:
    """A wrong keyword gets advice when the code runs, and is still an error to a type checker."""
    known, options = set(inspect.signature(function).parameters), options_of(function)

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        unknown = [name for name in kwargs if name not in known]
        refuse_unknown(owner or f"{function.__name__}()", unknown, options)
        return function(*args, **kwargs)

    return cast(F, checked)


def public_model(cls: C) -> C:
    """Take a model's options from its ``from_formula``, complete its help, and let it be saved."""
    model: Any = cls
    from_formula = explaining_unknown_options(model.from_formula.__func__, cls.__name__)
    model.from_formula, model._name = classmethod(from_formula), cls.__name__
    model._defaults = {k: v for k, v in options_of(from_formula).items() if k != "eval_env"}
    MODELS[cls.__name__] = cls
    if cls.__doc__:
        _share_parameters(model, from_formula)
    return cls


def _share_parameters(model: Any, from_formula: Any) -> None:
    """Each option is described once, and listed in the help of both the class and the method."""
    declared = (vars(base).get("from_formula") for base in model.__mro__[1:])
    of_family = inspect.cleandoc(
        next(doc for one in declared if one and (doc := one.__func__.__doc__))
    )
    heading = "Parameters\n----------\n"
    summary, shared, returns = re.split(f"{heading}|\n(?=\nReturns\n)", of_family)
    head, *examples = re.split("\n(?=\nExamples\n)", inspect.cleandoc(model.__doc__))
    description, _, own = head.partition(f"\n\n{heading}")
    # The formula and the data come first, then the model's own options.
    first, second, rest = re.split("\n(?=\\w)", shared, maxsplit=2)
    parameters = heading + "\n".join(filter(None, [first, second, own, rest]))
    usage = "Make the model with ``from_formula``, which takes these parameters."
    from_formula.__doc__ = f"{summary}{parameters}\n{returns}"
    model.__doc__ = "\n".join([description, "", usage, "", parameters, *examples])
