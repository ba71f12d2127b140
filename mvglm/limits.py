"""Size limits, checked before anything large is allocated."""

from mvglm.errors import ModelError

MAX_CATEGORIES = 500
MAX_PARAMETERS = 5_000
MAX_GRID_ROWS = 1_000_000
MAX_AVERAGES = 10_000  # combinations of values in at=, each of which is a pass over the rows
MAX_GROUPS = 2_000
MAX_EFFECTS = 6  # random ones of a group, with those of any groups that it is nested in
MAX_CROSSED_EFFECTS = 5_000  # of all the crossed groupings but the largest
MAX_CLASSES = 20
MAX_STARTS = 10_000
MAX_MARKET_ROWS = 10_000_000  # kinds of choosers × products, over all scenarios
MAX_CHOICE_DESIGN = 1_000_000_000  # rows of long data times parameters
MAX_SURVEY_AVERAGES = 10**8  # averages × PSUs; it takes about 4 GB
MAX_DRAWN_VALUES = 10**8  # a posterior's draws × parameters
MAX_SAVED_BYTES = 4_000_000_000
MAX_SAVED_TEXT = 200_000_000  # the bytes of a saved fit's JSON, which takes far more once read


def check_parameter_count(count: int, cause: str, at_least: bool = False) -> None:
    """Refuse a model whose information matrix would be too large to factor."""
    if count > MAX_PARAMETERS:
        raise ModelError(
            f"The model would have {'at least ' if at_least else ''}{count:,} parameters, and the "
            f"limit is {MAX_PARAMETERS:,}. {cause + ' ' if cause else ''}Merge levels or "
            "categories, drop terms, or give splines a lower df. To predict from more, use "
            "mvglm.sklearn.GLMClassifier."
        )
