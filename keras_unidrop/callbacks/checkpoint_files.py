"""The checkpoint format: NumPy's `.npz`, with one JSON header that names its numbered arrays."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_unidrop import migration
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import atomically

FORMAT_VERSION = 3


class Stored(NamedTuple):
    """A checkpoint's content."""

    arrays: list[np.ndarray]
    header: dict[str, Any]


def write(path: Path, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> None:
    """Writes a checkpoint atomically."""
    layout = {"format_version": FORMAT_VERSION, "arrays": len(arrays), "names": [*arrays]}
    text = json.dumps({**layout, **header})
    # The format has no bfloat16, which NumPy sees as raw bytes. float32 holds it exactly.
    plain = [a.astype("float32") if a.dtype.kind == "V" else a for a in arrays.values()]
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, *plain, header=np.frombuffer(text.encode(), np.uint8))


def read(path: Path, content: bytes | None = None) -> Stored:
    """Reads a checkpoint from `path`, or from its `content`. Nothing in it is unpickled."""
    try:
        with np.load(path if content is None else io.BytesIO(content)) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                arrays = [archive[f"arr_{i}"] for i in range(header["arrays"])]
                return Stored(arrays, migration.lift_checkpoint(header))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint ({error}).") from error
    raise InputError(f"{path} was written by a newer keras_unidrop. Upgrade to read it.")
