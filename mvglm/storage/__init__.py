"""Saved and pickled fits. docs/file-format.md describes what is written.

    fit ⇄ state (state.py) ⇄ plain values (values.py) ⇄ a file (archive.py), or a pickle

The state names no class of this package, so it survives changes to them.
"""

from typing import Any

from mvglm.storage.opening import Opening, open_stored


def restore(stored: dict[str, Any]) -> Any:
    """Rebuild a pickled model or fit. Pickles name this function, so it must not move."""
    return open_stored(stored, Opening(trusted=True))  # whoever unpickles has run its code already
