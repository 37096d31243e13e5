"""An export, opened again as a translator."""

from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenizer's operations)

from keras_unidrop.base_translator import BaseTranslator
from keras_unidrop.errors import InputError
from keras_unidrop.export import inspection, saved_model
from keras_unidrop.files import read_header


class ExportedTranslator(BaseTranslator):
    """Runs the graph that a server would. Its beam and length penalty were fixed at export."""

    def __init__(self, folder: Path) -> None:
        if not (folder / saved_model.SETTINGS_FILE).exists():
            raise InputError(f"{folder} is a SavedModel, but not a translator from keras_unidrop.")
        header = read_header(folder / saved_model.SETTINGS_FILE, saved_model.FORMAT_VERSION)
        inspection.check_inert(folder)
        self.folder = folder
        try:
            self.beam_size = header["settings"]["beam_size"]
            self.length_penalty = header["settings"]["length_penalty"]
            self.max_source_length = header["settings"]["max_source_length"]
            self._loaded = tf.saved_model.load(str(folder))
        except (OSError, LookupError, ValueError, tf.errors.OpError) as error:
            raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error

    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> dict[str, Any]:
        if (beam_size, length_penalty) != (self.beam_size, self.length_penalty):
            raise InputError(
                f"{self.folder} was exported with a beam size of {self.beam_size} and a length "
                f"penalty of {self.length_penalty}. For others, use the run folder or export again."
            )
        return self._loaded.signatures["n_best"](text=text)
