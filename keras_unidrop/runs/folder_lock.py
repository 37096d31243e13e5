"""Keeping two processes from training into one folder."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from keras_unidrop.errors import InputError
from keras_unidrop.storage import run_folder


@contextlib.contextmanager
def locked(folder: Path, is_run: bool = True) -> Iterator[None]:
    """Creates the folder and keeps other processes from training into it.

    A run's new folder is removed again if its input is refused before it has any results.
    """
    import fcntl  # Windows lacks it, and cannot get this far without tensorflow-text.

    if folder.is_file():
        raise InputError(f"{folder} is a file. A run needs a folder: choose another --out.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"Another process is training in {folder}.") from None
    except OSError:
        pass  # Some network file systems have no locks.
    try:
        yield
    except InputError:
        if is_run and is_new and not run_folder.has_results(folder):
            shutil.rmtree(folder)
        raise
    finally:
        os.close(descriptor)
