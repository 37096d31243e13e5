"""Opening whatever the package has stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.inference.exports import EXPORT_FORMATS
from keras_unidrop.inference.translator import Translator
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.saved_model import writer
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike

# The classes that wrap a model and its tokenizer, by the kind of the model.
PREDICTORS: dict[str, Any] = {each.kind: each for each in (Translator, Classifier)}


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
        predictor = PREDICTORS[model.kind](model, tokenizer, **settings)
        predictor.seen_texts = run_folder.seen_texts(folder)
        return predictor
    for export_format in EXPORT_FORMATS.values():
        if found := export_format.find(folder):
            return export_format.open(found)
    if hub.is_model(path):
        raise InputError(
            f"{folder} {'is no run or export' if folder.exists() else 'does not exist'}. For a "
            "Hugging Face model, use `Translator.from_pretrained`, or train with --pretrained."
        )
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    raise InputError(
        f"{folder} is neither a run folder, which holds {run_folder.HEADER}, nor an export, which "
        f"holds {writer.GRAPH_FILE} or numbered versions."
    )


def is_pretrained(path: PathLike) -> bool:
    """Whether what was given for a run names a Hugging Face model."""
    return not (Path(path) / run_folder.HEADER).exists() and hub.is_model(path)


def load_pretrained(path: PathLike, direction: Mapping[str, Any]) -> Translator | None:
    """Opens a command's model, if it is a pretrained translator rather than a run or an export.

    `direction` has the prefix and the languages, which any other model refuses.
    """
    if is_pretrained(path):
        return Translator.from_pretrained(path, **direction)
    for name in (name for name, value in direction.items() if value is not None):
        raise InputError(
            f"--{name.replace('_', '-')} is for a Hugging Face model. A run or an export keeps the "
            "direction that it was made with."
        )
    return None


def load_run(path: PathLike, purpose: str, kind: str | None = None) -> Any:
    """Opens a run folder for something that an export cannot do."""
    loaded = load(path) if kind is None else load_kind(path, kind)
    if not isinstance(loaded, PREDICTORS[loaded.kind]):
        raise InputError(f"{path} is an export. {purpose} needs the run folder that it came from.")
    return loaded


def load_trainable_translator(path: PathLike) -> Translator:
    """Opens a translator's run folder, or rebuilds the translator that an export was made from."""
    loaded = load_kind(path, Translator.kind)
    if isinstance(loaded, Translator):
        return loaded
    handling = {"split_sentences": loaded.split_sentences, "copy": loaded.copy}
    return Translator(*loaded._model_and_tokenizer(), **handling)


def load_kind(path: PathLike, kind: str) -> Any:
    """Opens what must be a "translator", or a "classifier"."""
    loaded = load(path)
    if loaded.kind != kind:
        raise InputError(f"{path} holds a {loaded.kind}, and this needs a {kind}.")
    return loaded
