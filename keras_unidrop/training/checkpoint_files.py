"""The checkpoint format: NumPy's `.npz`, with numbered arrays and one JSON header."""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.files import atomically

FORMAT_VERSION = 1


def write(path: Path, arrays: Sequence[np.ndarray], header: dict[str, Any]) -> None:
    """Writes a checkpoint atomically."""
    text = json.dumps({"format_version": FORMAT_VERSION, "arrays": len(arrays), **header})
    # The format has no bfloat16, which NumPy sees as raw bytes. float32 holds it exactly.
    plain = [array.astype("float32") if array.dtype.kind == "V" else array for array in arrays]
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, *plain, header=np.frombuffer(text.encode(), np.uint8))


def read(path: Path, content: bytes | None = None) -> tuple[list[np.ndarray], dict[str, Any]]:
    """Reads a checkpoint from `path`, or from its `content`. Nothing in it is unpickled."""
    try:
        with np.load(path if content is None else io.BytesIO(content)) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                return [archive[f"arr_{i}"] for i in range(header["arrays"])], header
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint ({error}).") from error
    raise InputError(f"{path} was written by a newer keras_unidrop. Upgrade to read it.")
