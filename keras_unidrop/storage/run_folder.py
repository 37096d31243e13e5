"""The run folder: its files, its format version, and saving and opening its model."""

import json
import warnings
import zipfile
from pathlib import Path
from typing import Any

import keras

from keras_unidrop.data import PretrainedTokenizer, Tokenizer
from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.models.unidrop_model import UniDropModel, plain_copy
from keras_unidrop.utils.files import PARTIAL_PREFIX, atomically, read_header, write_atomically
from keras_unidrop.version import __version__

FORMAT_VERSION = 3

HEADER = "run.json"
MODEL = "model.keras"
TOKENIZER = "tokenizer.model"
PRETRAINED_TOKENIZER = "tokenizer.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
CURVES = "loss.png"
CHECKPOINTS = "checkpoints"
LATEST_CHECKPOINT = f"{CHECKPOINTS}/latest.npz"
TENSORBOARD = "tensorboard"
CACHE = "cache"


def header_of(folder: Path) -> dict[str, Any] | None:
    """Returns the folder's header, or `None` if it is not a run folder."""
    return read_header(folder / HEADER, FORMAT_VERSION) if (folder / HEADER).is_file() else None


def start(
    folder: Path, kind: str, tokenizer: AnyTokenizer, settings: dict[str, Any], **more: Any
) -> None:
    """Writes the header and the tokenizer. `settings` are the translator's or classifier's."""
    name = TOKENIZER if isinstance(tokenizer, Tokenizer) else PRETRAINED_TOKENIZER
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": f"keras_unidrop {__version__}",
        "kind": kind,
        "tokenizer": name,
        "settings": settings,
    }
    write_atomically(folder / HEADER, json.dumps({**header, **more}, indent=2) + "\n")
    tokenizer.save(folder / name)


def open_tokenizer(folder: Path) -> AnyTokenizer:
    """Returns a run's tokenizer."""
    is_pretrained = (header_of(folder) or {}).get("tokenizer") == PRETRAINED_TOKENIZER
    path = folder / (PRETRAINED_TOKENIZER if is_pretrained else TOKENIZER)
    if not path.is_file():
        raise InputError(f"The run folder {folder} lacks {path.name}.")
    return PretrainedTokenizer.load(path) if is_pretrained else Tokenizer.load(path)


def is_unused(folder: Path) -> bool:
    """Whether nothing would be lost by writing a run to `folder`."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(PARTIAL_PREFIX) for path in folder.iterdir())


def has_results(folder: Path) -> bool:
    """Whether a run has got as far as a checkpoint or a model."""
    return (folder / MODEL).exists() or (folder / LATEST_CHECKPOINT).exists()


def write_model(folder: Path, model: UniDropModel) -> None:
    """Replaces the folder's model atomically."""
    with atomically(folder / MODEL) as partial:
        try:
            model.save(partial)
        except NotImplementedError:  # The user's own loss, metric or schedule has no config.
            plain_copy(model).save(partial)
            warnings.warn(f"The model is saved to {folder} without its optimizer.", stacklevel=5)


def save(
    folder: Path,
    model: UniDropModel,
    tokenizer: AnyTokenizer,
    settings: dict[str, Any],
    overwrite: bool,
) -> None:
    """Writes a run folder with no training record. Files of other names in `folder` stay."""
    header = header_of(folder)
    if header and "training" in header:
        raise InputError(f"{folder} holds a run of `keras-unidrop train`. Choose another folder.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. A model is saved as a folder.")
    taken = [
        name
        for name in (HEADER, MODEL, TOKENIZER, PRETRAINED_TOKENIZER)
        if (folder / name).exists()
    ]
    if taken and not overwrite:
        raise InputError(f"{folder} already holds {taken[0]}. Pass overwrite=True to replace it.")
    write_model(folder, model)
    start(folder, model.kind, tokenizer, settings)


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
