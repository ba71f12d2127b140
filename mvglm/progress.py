"""Progress bars for long work."""

from collections.abc import Iterable
from typing import Any


def progress_bar(steps: Iterable[Any] | None, description: str, show: bool) -> Any:
    """A tqdm bar that appears only if the work lasts, and leaves nothing behind."""
    from tqdm import tqdm

    # Passing disable=False would override the TQDM_DISABLE variable.
    quiet = {} if show else {"disable": True}
    return tqdm(steps, desc=description, delay=1.5, leave=False, **quiet)
