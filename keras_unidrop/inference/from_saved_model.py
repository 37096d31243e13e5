"""SavedModel exports: writing one, and opening it again to run the graphs that a server would."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data import Tokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.inference.base_translator import BaseTranslator
from keras_unidrop.inference.exported_classifier import ExportedClassifier
from keras_unidrop.models import Transformer
from keras_unidrop.storage.rebuilding import reading_model
from keras_unidrop.storage.saved_model import inspection, writer
from keras_unidrop.storage.saved_model.translator_reader import read_translator
from keras_unidrop.utils.files import read_header
from keras_unidrop.utils.text_operations import tensorflow_text


class ExportedTranslator(BaseTranslator):
    """An exported translator. Its beam and length penalty were fixed at export.

    To sample, or to split lines otherwise than its graph does, it rebuilds the model.
    """

    def __init__(self, folder: Path, settings: dict[str, Any], loaded: Any) -> None:
        self.folder = folder
        self._set_settings(**settings)
        self._loaded = loaded
        self._graph_splits = self.split_sentences

    def _model_and_tokenizer(self) -> tuple[Transformer, Tokenizer]:
        header = read_header(self.folder / writer.SETTINGS_FILE, writer.FORMAT_VERSION)
        with reading_model(self.folder):
            return read_translator(self.folder, header, self._loaded)

    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float, split: bool) -> Any:
        if (beam_size, length_penalty) != (self.beam_size, self.length_penalty):
            raise InputError(
                f"{self.folder} was exported with a beam size of {self.beam_size} and a length "
                f"penalty of {self.length_penalty}. For others, use the run folder or export again."
            )
        if split != self._graph_splits:
            return super()._search(text, beam_size, length_penalty, split)
        return self._loaded.signatures["n_best"](text=text)

    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        if "score" not in self._loaded.signatures:
            raise InputError(f"{self.folder} has no signature for scoring. Export its run again.")
        return self._loaded.signatures["score"](text=text, translation=translation)


CLASSES: dict[str, Any] = {each.kind: each for each in (ExportedTranslator, ExportedClassifier)}


def write(base: Path, predictor: Any, quantization: str | None, check: bool) -> Path:
    """Adds a float32 `Translator` or `Classifier` to a base folder. Returns the new version's."""
    return writer.write(base, predictor._saved_model_contents(), check=check)


def find(folder: Path) -> Path | None:
    """Returns the folder if it is a SavedModel, or else the newest of its numbered versions."""
    candidates = (folder, *reversed(writer.versions(folder)))
    return next((path for path in candidates if (path / writer.GRAPH_FILE).exists()), None)


def open_export(folder: Path) -> ExportedTranslator | ExportedClassifier:
    """Opens a version's folder, unless its graph could reach outside the model."""
    tensorflow_text()
    if not (folder / writer.SETTINGS_FILE).exists():
        raise InputError(f"{folder} is a SavedModel, but not an export from keras_unidrop.")
    header = read_header(folder / writer.SETTINGS_FILE, writer.FORMAT_VERSION)
    inspection.check_inert(folder)
    try:
        settings = migration.predictor_settings(header["kind"], header["settings"])
        return CLASSES[header["kind"]](folder, settings, tf.saved_model.load(str(folder)))
    except (OSError, LookupError, TypeError, ValueError, tf.errors.OpError) as error:
        raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error
