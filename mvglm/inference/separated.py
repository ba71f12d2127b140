"""What a saved fit keeps of the cone of a separated fit.

The cone's rows are rows of the design, within the columns whose estimates are infinite. If those
columns are the levels of one term, the rows say which of its cells are empty, as the estimates do.
Any other rows would give subjects away, so only the parameters' own limits are kept.
"""

from typing import Any

import numpy as np

from mvglm.core.cone import unit_rows
from mvglm.data.factor import Factor
from mvglm.inference.estimates import ON_UNBOUNDED, Estimates
from mvglm.inference.specification import Specification

_MOST_ROWS = 100_000


def plain_cone(estimates: Estimates[Specification]) -> dict[str, Any]:
    """The arguments of a `RecalledCone`."""
    spec, gradients = estimates.spec, estimates.jacobian
    along = gradients @ estimates.optimum.unbounded
    loose = np.linalg.norm(along, axis=1) > ON_UNBOUNDED * np.linalg.norm(gradients, axis=1)
    columns = {spec.parameters.names[at].column for at in np.flatnonzero(loose)}
    if _are_cells_of_one_term(spec, columns) and (whole := estimates.cone.detached(_MOST_ROWS)):
        # Sorted, as they were found in the order of the data.
        return {"rows": whole.rows[np.lexsort(whole.rows.T)], "lowered": None}
    functions = unit_rows(np.vstack([along[loose], -along[loose]]))
    kept = estimates.cone.never_lowers(functions)
    return {"rows": functions[kept], "lowered": functions[~kept]}


def _are_cells_of_one_term(spec: Specification, columns: set[str]) -> bool:
    terms = [
        {*design.terms[term]}
        for design in spec.designs
        for name, term in zip(design.names, design.term_of, strict=True)
        if name in columns
    ]
    codes = set[str]().union(*terms)
    factors = (spec.sample.factors.by_code[code] for code in codes)
    return codes in [set(), *terms] and all(_has_cells(spec, factor) for factor in factors)


def _has_cells(spec: Specification, factor: Factor) -> bool:
    """Whether it has levels, or is 0 or 1."""
    if factor.levels is not None or factor.width > 1:
        return factor.levels is not None
    return spec.variables.of_factor(factor).levels is not None
