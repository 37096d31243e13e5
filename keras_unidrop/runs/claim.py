"""Taking a folder for a run, or finding that it holds this very run already."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_unidrop import run_folder
from keras_unidrop.errors import InputError
from keras_unidrop.runs.schemas import BUDGETS
from keras_unidrop.runs.settings import Settings, flatten

# What may change between two starts of one run. The data counts by its content, not its paths.
_FREE_TRAINING = (*BUDGETS, "devices", "patience", "keep", "tensorboard", "checkpoint_")
_BINDING_DATA = ("vocabulary_size", "max_length", "pack", "regression")
# What a run was trained with if its header does not say.
_UNSTATED = {"training.consistency": 0.0}


def identity_of(settings: Settings, contents: dict[str, str | None]) -> dict[str, Any]:
    """Returns what two commands must share to be the same run."""
    binding = {
        **{name: settings[name] for name in ("preset", "seed", "model", "unidrop")},
        "data": {k: v for k, v in settings["data"].items() if k in _BINDING_DATA},
        "training": {
            k: v for k, v in settings["training"].items() if not k.startswith(_FREE_TRAINING)
        },
    }
    return {**flatten(binding), **contents}


def holds_this_run(folder: Path, identity: dict[str, Any]) -> bool:
    """Whether to resume. Raises if starting afresh would overwrite anything of worth."""
    if run_folder.is_unused(folder):
        return False
    stored = (run_folder.header_of(folder) or {}).get("training")
    if stored is None:
        raise InputError(f"{folder} exists and is not a training run. Choose another --out.")
    if not _has_results(folder):
        return False
    check_same(folder, "run", stored, identity)
    if not (folder / run_folder.CHECKPOINTS / "latest.npz").exists():
        raise InputError(
            f"{folder} has a model but no checkpoint to go on from. To train it further, pass it "
            "to --from and choose another --out."
        )
    return True


def check_same(folder: Path, kind: str, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """Raises, naming the differences, unless the folder's identity is this one."""
    stored = {**_UNSTATED, **stored}
    differences = [
        f"the {key}" if " " in key else f"{key} (was {stored[key]}, now {value})"
        for key, value in identity.items()
        if stored.get(key, value) != value
    ]
    if differences:
        raise InputError(
            f"{folder} holds another {kind}, which differs in {', '.join(differences)}. "
            "Nothing was changed. Choose another --out."
        )


def _has_results(folder: Path) -> bool:
    return (folder / run_folder.MODEL).exists() or any(
        (folder / run_folder.CHECKPOINTS).glob("latest.npz")
    )


@contextlib.contextmanager
def locked(folder: Path, is_run: bool = True) -> Iterator[None]:
    """Creates the folder and keeps other processes from training into it.

    A run's new folder is removed again if its input is refused before it has any results.
    """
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
        if is_run and is_new and not _has_results(folder):
            shutil.rmtree(folder)
        raise
    finally:
        os.close(descriptor)
