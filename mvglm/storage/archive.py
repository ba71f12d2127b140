"""The file: a ZIP of one JSON document and the arrays that it names."""

import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.format import read_array, write_array

from mvglm.errors import DataError
from mvglm.limits import MAX_SAVED_BYTES, MAX_SAVED_TEXT
from mvglm.storage.values import NUMBER_KINDS

MAGIC = b"PK"
_DOCUMENT = "fit.json"


def _check_size(total: int, text: int, remedy: str) -> None:
    for what, size, limit in (("file", total, MAX_SAVED_BYTES), ("JSON", text, MAX_SAVED_TEXT)):
        if size > limit:
            raise DataError(
                f"The {what} has {size:,} bytes, and a saved fit's limit is {limit:,}. {remedy}"
            )


def write(path: Path, plain: dict[str, Any]) -> None:
    """Replace the file in one step, so that a failure leaves any old one as it was."""
    target = path.resolve()
    if target.exists():
        if not target.is_file():
            raise OSError(f"{path} is not a regular file.")
        target.open("ab").close()  # renaming would ignore that it is read-only
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            text = _write_members(stream, plain)
            _check_size(stream.tell(), text, "Leave out data=True, and open it with data=.")
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _write_members(stream: BinaryIO, plain: dict[str, Any]) -> int:
    """Uncompressed and undated, so the same fit gives the same bytes. Returns the JSON's size."""
    with zipfile.ZipFile(stream, "w") as archive:

        def stored(array: np.ndarray) -> dict[str, str]:
            name = f"arrays/{len(archive.infolist())}.npy"
            with archive.open(
                zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 2**30
            ) as member:
                write_array(member, array, allow_pickle=False)
            return {"$": "array", "v": name}

        text = json.dumps(plain, default=stored, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
    return len(text)


def read(stream: BinaryIO) -> dict[str, Any]:
    """The document, with its arrays. Nothing is unpacked, so memory follows the file's size."""
    size = stream.seek(0, os.SEEK_END)
    _check_size(size, 0, "mvglm did not write it.")
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if compressed or sum(max(m.file_size, m.compress_size) for m in members) > size:
            raise ValueError("it unpacks to more than it holds")
        _check_size(size, archive.getinfo(_DOCUMENT).file_size, "mvglm did not write it.")
        if (damaged := archive.testzip()) is not None:
            raise ValueError(f"{damaged} fails its checksum")
        unread = {member.filename: member for member in members}

        def with_array(value: dict[str, Any]) -> Any:
            if value.get("$") != "array":
                return value
            with archive.open(unread.pop(value["v"])) as member:  # each is named once
                array = read_array(member, allow_pickle=False)
            if array.dtype.kind not in NUMBER_KINDS or max(array.shape, default=0) > size:
                raise ValueError(f"{value['v']} is no array of a fit")
            return array

        return json.loads(archive.read(_DOCUMENT), object_hook=with_array)
