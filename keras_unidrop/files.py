"""Writing files and folders so that they appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a name beside `path` to write a file or folder to, and then moves it into place.

    If the writing fails, or the process is killed, what was at `path` stays.
    """
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        if partial.is_file():
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        _remove(partial)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Writes a whole file through `atomically`."""
    with atomically(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_partial(folder: Path) -> None:
    """Removes what a killed process was writing in a folder that nobody else writes to."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
