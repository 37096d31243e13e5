"""Writing files and folders whole or not at all, and reading their versioned headers."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError

PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yields a hidden name beside `path` to write to. What is left under it is removed."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
    except OSError as error:
        # A full disk names no file, and the hidden name would mean nothing to the user.
        if error.errno and (not error.filename or partial.name in str(error.filename)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        _remove(partial)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a name beside `path` to write a file or folder to, and then moves it into place.

    If the writing fails, or the process is killed, what was at `path` stays.
    """
    with draft_of(path) as partial:
        yield partial
        if partial.is_file():
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Writes a whole file through `atomically`."""
    with atomically(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def read_header(path: Path, newest_version: int) -> dict[str, Any]:
    """Reads the JSON file that says which format a folder is in."""
    try:
        header = json.loads(path.read_bytes())
        is_known = header["format_version"] <= newest_version
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: it is not JSON with a format_version.") from error
    if not is_known:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this keras_unidrop reads "
            f"up to {newest_version}. Upgrade the package."
        )
    return header


def remove_partial(folder: Path) -> None:
    """Removes what a killed process was writing in a folder that nobody else writes to."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
