"""Format 1, a pickle of a dict with every row, as a state of format 2."""

import io
from typing import Any

import numpy as np

from mvglm.data.expression import FIRST_RULES
from mvglm.storage.names import Names
from mvglm.storage.unpickling import made, requests


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """Nothing was kept of what the model had learnt, so it is learnt again from the rows."""
    names, fit = _names(old["variables"]), old["fit"]
    if "fixed_terms" not in old:
        names[FIRST_RULES] = {"value": True}
    cluster_name, cluster_codes = (fit and fit["groups"]) or (None, None)
    state = {key: old[key] for key in ("model", "formula", "options", "array_layout")}
    return state | {
        "columns": list(old["columns"]),
        "names": names,
        "learnt": {},
        "rows": {
            "index": old["index"],
            "columns": old["columns"],
            "fixed_terms": old.get("fixed_terms", {}),
            "witnesses": old.get("witnesses", {}),
            "clusters": cluster_codes,
        },
        "fit": fit
        and {
            **{
                k: fit[k]
                for k in ("method", "labels", "to_public", "optimum", "cov_type", "covariance")
            },
            "df_inference": fit["n_groups"] - 1 if fit["n_groups"] else np.inf,
            "unseen": fit.get("unseen"),
            "dispersion": None,
            "cov_kwds": {},
            "constraints": None,
            "clusters": cluster_name,
            "learnt": {},
        },
    }


def _names(pickled: bytes) -> Names:
    """The formula's variables were a pickle of their own. Those that are data need no trust."""
    names: Names = {}
    for name, request in requests(io.BytesIO(pickled)).items():
        try:
            names[name] = {"value": made(request, len(pickled))}
        except Exception:  # foreign, or of a shape that only its own class can read
            names[name] = {"pickle": pickled}
    return names
