"""Opening a file of any format. Whatever is wrong with it becomes a `DataError`."""

import pickle
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO

from mvglm.errors import DataError, ModelError
from mvglm.storage import archive
from mvglm.storage.opening import Opening, open_stored
from mvglm.storage.unpickling import made, requests, trusted_loads
from mvglm.storage.values import Foreign


def read_file(path: Path, how: Opening) -> Any:
    """What the file holds."""
    with path.open("rb") as stream:
        start = stream.read(2)
        stream.seek(0)
        try:
            if start == archive.MAGIC:
                fit = open_stored(archive.read(stream), how)
                fit.summary()  # which has all that it needs, and reads nearly all that is stored
                return fit
            if start[:1] not in (pickle.PROTO, pickle.GLOBAL):
                raise ValueError("it is neither a ZIP file nor a pickle")
            return _unpickled(stream, how)
        except (DataError, ModelError) as error:
            raise DataError(f"{path} cannot be opened. {error}") from None
        except Exception as error:  # damage can show in any way
            cause = f"{type(error).__name__}: {error}"[:200]
            raise DataError(
                f"{path} is not a saved fit, or is damaged or cut short ({cause})."
            ) from error


def _unpickled(stream: BinaryIO, how: Opening) -> Any:
    own = {"mvglm.restore": partial(open_stored, how=how)}
    try:
        return made(requests(stream), stream.tell(), own | {"mvglm.GLMClassifier": _classifier})
    except Foreign as foreign:
        if not how.trusted:
            raise DataError(
                f"It is a pickle that asks for {foreign}, which is no part of a saved fit, so "
                "nothing in it was run. If you trust the file, pass trusted=True."
            ) from None
    stream.seek(0)
    return trusted_loads(stream.read(), own)


def _classifier(state: dict[str, Any]) -> Any:
    classifier = object.__new__(resolve_name("mvglm.sklearn:GLMClassifier"))  # a higher layer
    classifier.__setstate__(state)
    return classifier
