"""The run folder: its files, its format version, its lock, and saving and opening its model."""

import contextlib
import json
import os
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop import migration
from keras_unidrop.data import PretrainedTokenizer, Tokenizer, TranslatorTokenizer
from keras_unidrop.data.holdout import SeenTexts
from keras_unidrop.errors import InputError
from keras_unidrop.models.unidrop_model import UniDropModel, plain_copy
from keras_unidrop.settings.parse import read_yaml
from keras_unidrop.utils.files import PARTIAL_PREFIX, atomically, read_header, write_atomically
from keras_unidrop.version import __version__

FORMAT_VERSION = 6

HEADER = "run.json"
MODEL = "model.keras"
TOKENIZER = "tokenizer.model"
PRETRAINED_TOKENIZER = "tokenizer.json"
TRANSLATOR_TOKENIZER = "translator_tokenizer.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
SEEN_TEXTS = "seen_texts.npz"
CURVES = "loss.png"
CHECKPOINTS = "checkpoints"
LATEST_CHECKPOINT = f"{CHECKPOINTS}/latest.npz"
TENSORBOARD = "tensorboard"
CACHE = "cache"
STAGES = "stages"  # It has a run folder for each model that a run trains before its own.

_TOKENIZERS: dict[str, Any] = {
    TOKENIZER: Tokenizer,
    PRETRAINED_TOKENIZER: PretrainedTokenizer,
    TRANSLATOR_TOKENIZER: TranslatorTokenizer,
}


def header_of(folder: Path) -> dict[str, Any] | None:
    """Returns the folder's header, or `None` if it is not a run folder."""
    if not (folder / HEADER).is_file():
        return None
    header, config = read_header(folder / HEADER, FORMAT_VERSION), folder / CONFIG
    try:
        return migration.lift_run(header, lambda: read_yaml(config) if config.is_file() else {})
    except KeyError as error:
        raise InputError(f"{folder / HEADER} is damaged: it lacks {error}.") from None


def tokenizer_name(tokenizer: Any) -> str:
    """Returns the name of the file that a tokenizer of this kind is stored in."""
    return next(name for name, kind in _TOKENIZERS.items() if isinstance(tokenizer, kind))


def start(folder: Path, kind: str, tokenizer: Any, settings: dict[str, Any], **more: Any) -> None:
    """Writes the header and the tokenizer. `settings` are the translator's or classifier's."""
    name = tokenizer_name(tokenizer)
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"keras_unidrop {__version__}",
        "kind": kind,
        "tokenizer": name,
        "settings": settings,
    }
    _write_header(folder, {**header, **more})
    tokenizer.save(folder / name)


def _write_header(folder: Path, header: dict[str, Any]) -> None:
    write_atomically(folder / HEADER, json.dumps(header, indent=2) + "\n")


def tokenizer_file(folder: Path) -> Path:
    """Returns where a run's tokenizer is."""
    name = str((header_of(folder) or {}).get("tokenizer"))
    return folder / (name if name in _TOKENIZERS else TOKENIZER)


def open_tokenizer(folder: Path) -> Any:
    """Returns a run's tokenizer."""
    header, path = header_of(folder) or {}, tokenizer_file(folder)
    if not path.is_file():
        raise InputError(f"The run folder {folder} lacks {path.name}.")
    if path.name != PRETRAINED_TOKENIZER:
        return _TOKENIZERS[path.name].load(path)
    try:
        return PretrainedTokenizer(migration.lift_tokenizer(header, path.read_bytes()))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def is_unused(folder: Path) -> bool:
    """Whether nothing would be lost by writing a run to `folder`."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(PARTIAL_PREFIX) for path in folder.iterdir())


def has_results(folder: Path) -> bool:
    """Whether a run, or one of its earlier stages, has got as far as a checkpoint or a model."""
    return any(map(has_weights, (folder, *folder.glob(f"{STAGES}/*"))))


def has_weights(folder: Path) -> bool:
    """Whether the run itself has."""
    return (folder / MODEL).exists() or (folder / LATEST_CHECKPOINT).exists()


def replace_predictor(folder: Path, predictor: Any) -> None:
    """Stores a training run's `Translator` or `Classifier`, in place of any earlier one."""
    _write_model(folder, predictor)
    _write_header(folder, {**(header_of(folder) or {}), "settings": predictor.settings()})


def _write_model(folder: Path, predictor: Any) -> None:
    if predictor.seen_texts is None:
        (folder / SEEN_TEXTS).unlink(missing_ok=True)
    else:
        with atomically(folder / SEEN_TEXTS) as partial:
            np.savez(partial, **predictor.seen_texts._asdict())
    with atomically(folder / MODEL) as partial:
        try:
            predictor.model.save(partial)
        except NotImplementedError:  # The user's own loss, metric or schedule has no config.
            plain_copy(predictor.model).save(partial)
            warnings.warn(f"The model is saved to {folder} without its optimizer.", stacklevel=5)


def seen_texts(folder: Path) -> SeenTexts | None:
    """Returns the record of what the folder's model has met, if there is one."""
    if not (folder / SEEN_TEXTS).is_file():
        return None
    try:
        with np.load(folder / SEEN_TEXTS) as file:
            return SeenTexts(**{name: array[()] for name, array in file.items()})
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder / SEEN_TEXTS} is damaged ({error}). Delete it.") from error


def save(folder: Path, predictor: Any, overwrite: bool) -> None:
    """Writes a run folder with no training record. Files of other names in `folder` stay."""
    header = header_of(folder)
    if header and "training" in header:
        raise InputError(f"{folder} holds a run of `keras-unidrop train`. Choose another folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. A model is saved as a folder.")
    taken = [name for name in (HEADER, MODEL, *_TOKENIZERS) if (folder / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{folder} already holds {taken[0]}. Pass overwrite=True to replace it.")
    _write_model(folder, predictor)
    start(folder, predictor.kind, predictor.tokenizer, predictor.settings())


def open_model(folder: Path) -> tuple[Any, Any, dict[str, Any]]:
    """Returns a run's model, tokenizer and settings. Keras loads in safe mode."""
    header = header_of(folder) or {}
    if "training" in header and not (folder / MODEL).exists():
        raise InputError(f"{folder} has no model yet. Run its `train` command again to finish it.")
    for name in (HEADER, MODEL):
        if not (folder / name).is_file():
            raise InputError(f"The run folder {folder} lacks {name}.")
    if not zipfile.is_zipfile(folder / MODEL):  # Keras would call it missing.
        raise InputError(f"{folder / MODEL} is damaged or cut short: it is not a whole zip file.")
    try:
        model = _load(folder.resolve() / MODEL)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder / MODEL} cannot be loaded: {str(error)[:300]}") from error
    if not isinstance(model, UniDropModel):
        raise InputError(f"{folder / MODEL} is not a model of keras_unidrop.")
    return model, open_tokenizer(folder), header.get("settings", {})


def _load(path: Path) -> Any:
    try:
        return keras.saving.load_model(path, safe_mode=True)
    except (TypeError, ValueError):
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
        warnings.warn(
            f"{path} was compiled with a loss, metric or schedule that Keras does not know. "
            "It is loaded without its optimizer: compile it to train on.",
            stacklevel=4,
        )
        return model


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
        if is_run and is_new and not has_results(folder):
            shutil.rmtree(folder)
        raise
    finally:
        os.close(descriptor)
