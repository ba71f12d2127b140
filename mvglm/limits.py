"""Size limits, checked before anything large is allocated."""

from mvglm.errors import ModelError

MAX_CATEGORIES = 500
MAX_PARAMETERS = 5_000
MAX_CHOICE_DESIGN = 1_000_000_000  # rows of long data times parameters


def check_parameter_count(count: int, cause: str) -> None:
    """Refuse a model whose information matrix would be too large to factor."""
    if count > MAX_PARAMETERS:
        raise ModelError(
            f"The model would have {count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            f"{cause} Merge levels or categories, or drop terms."
        )
