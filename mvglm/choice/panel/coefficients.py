"""Naming the coefficients that differ between people, or that do not."""

from typing import Any

from mvglm.errors import ModelError, suggestion
from mvglm.inference.parameters import Name, Parameters


def named_coefficients(fixed: Parameters, option: str, key: Any) -> list[int]:
    """A label's parameter, or all those of a term or a column."""
    if isinstance(key, str) and key in fixed.labels:
        return [fixed.position(option, key)]
    found = [i for i, name in enumerate(fixed.names) if key in (name.term, name.column)]
    if found and key is not None:
        return found
    if constant := [name.label for name in fixed.names if name == Name(key, "Intercept")]:
        hint = f"For that alternative's constant, write {constant[0]!r}."
    else:
        hint = f"{suggestion(key, fixed.labels)} A term must be in the formula too."
    raise ModelError(f"{option}= names {key!r}, which is no coefficient of the model. {hint}")
