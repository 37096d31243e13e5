"""Opening whatever the package has stored."""

from pathlib import Path
from typing import Any

from keras_unidrop import run_folder
from keras_unidrop.base_classifier import BaseClassifier
from keras_unidrop.classifier import Classifier
from keras_unidrop.errors import InputError
from keras_unidrop.export import saved_model
from keras_unidrop.exported import open_export
from keras_unidrop.exported_ctranslate2 import CTranslate2Translator
from keras_unidrop.files import PathLike
from keras_unidrop.models import Transformer
from keras_unidrop.translator import Translator


def load(path: PathLike) -> Any:
    """Opens a run folder or an export. Of a folder of numbered versions, it opens the newest.

    No Python code is run from what is loaded.

    Returns:
        A `Translator` or a `Classifier`. One from an export can be run and evaluated, but has
        no `model` and cannot be saved.
    """
    folder = Path(path)
    if (folder / run_folder.HEADER).exists():
        model, tokenizer, settings = run_folder.open_model(folder)
        kind = Translator if isinstance(model, Transformer) else Classifier
        return kind(model, tokenizer, **settings)
    if (folder / saved_model.HEADER).exists():
        return CTranslate2Translator(folder)
    for candidate in (folder, *reversed(saved_model.versions(folder))):
        if (candidate / saved_model.GRAPH_FILE).exists():
            return open_export(candidate)
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    raise InputError(
        f"{folder} is neither a run folder, which holds {run_folder.HEADER}, nor an export, which "
        f"holds {saved_model.GRAPH_FILE} or numbered versions."
    )


def load_run(path: PathLike, purpose: str, kind: str | None = None) -> Any:
    """Opens a run folder for something that an export cannot do."""
    loaded = load(path) if kind is None else load_kind(path, kind)
    if not isinstance(loaded, Translator | Classifier):
        raise InputError(f"{path} is an export. {purpose} needs the run folder that it came from.")
    return loaded


def load_kind(path: PathLike, kind: str) -> Any:
    """Opens what must be a "translator", or a "classifier"."""
    loaded = load(path)
    found = "classifier" if isinstance(loaded, BaseClassifier) else "translator"
    if found != kind:
        raise InputError(f"{path} holds a {found}, and this needs a {kind}.")
    return loaded
