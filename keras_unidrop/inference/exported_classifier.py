"""A classifier that runs the graphs of its SavedModel."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data import PretrainedTokenizer
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts
from keras_unidrop.inference.base_classifier import BaseClassifier
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.saved_model import writer


class ExportedClassifier(BaseClassifier):
    """An exported classifier. If its graph takes ids, the text is tokenized here."""

    def __init__(self, folder: Path, settings: dict[str, Any], loaded: Any) -> None:
        self.folder = folder
        self.labels = settings["labels"]
        self.pairs = settings["pairs"]
        self.max_length = settings["max_length"]
        self.thresholds = settings.get("thresholds")
        self._loaded = loaded
        self._tokenizer = None
        if "detailed" not in loaded.signatures:
            path = folder / writer.ASSETS / run_folder.PRETRAINED_TOKENIZER
            self._tokenizer = PretrainedTokenizer.load(path)

    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        signatures = self._loaded.signatures
        if self._tokenizer is None:
            return signatures["detailed"](**dict(zip(("text", "text_pair"), sides, strict=False)))
        rows, truncated = encode_texts(self._tokenizer, sides, self.max_length)
        ids = rows.to_tensor(self._tokenizer.framing.padding)
        return {**signatures["ids"](token_ids=ids), "truncated": truncated}
