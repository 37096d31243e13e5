"""Translation, as a run's task."""

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.callbacks import ValidationBleu
from keras_unidrop.data import Tokenizer, translation_dataset
from keras_unidrop.data.parallel import as_pairs
from keras_unidrop.data.tokenized import digest
from keras_unidrop.loading import load_run
from keras_unidrop.models import Transformer
from keras_unidrop.runs import fine_tuning
from keras_unidrop.runs.schemas import TRANSLATION
from keras_unidrop.runs.settings import Layer, resolve
from keras_unidrop.runs.sources import pairs_in, read_pairs
from keras_unidrop.runs.task import Task
from keras_unidrop.training import TokenCrossEntropy
from keras_unidrop.translator import Translator


class TranslationTask(Task):
    """Trains a `Translator` from scratch, or from another run's."""

    kind = "translator"
    schema = TRANSLATION
    unit = "tokens"

    def __init__(self, layers: tuple[Layer, ...]) -> None:
        settings = resolve(*layers)
        self._base: Translator | None = None
        if settings["start_from"]:
            self._base = base = load_run(settings["start_from"], "Fine-tuning", self.kind)
            settings = fine_tuning.resolve_over(base, layers)
        super().__init__(settings)
        self._pairs, self._valid_pairs = read_pairs(settings["data"])

    def contents(self) -> dict[str, str | None]:
        return {
            "training data": digest(self._pairs),
            "validation data": digest(self._valid_pairs),
            "model it starts from": fine_tuning.weights_digest(self._base) if self._base else None,
        }

    def validation_rows(self) -> list[tuple]:
        return as_pairs(self._valid_pairs)

    def rows_in(self, *files: str) -> list[tuple]:
        return as_pairs(pairs_in(self.settings["data"], *files))

    def new_tokenizer(self) -> Tokenizer:
        if self._base is not None:
            return self._base.tokenizer
        return Tokenizer.train(self._pairs, self.settings["data"]["vocabulary_size"])

    def tokenizer_from(self, proto: bytes) -> Tokenizer:
        return Tokenizer(proto)

    def new_model(self, tokenizer: Tokenizer, **arguments: Any) -> Transformer:
        model = Transformer.from_preset(
            self.settings["preset"],
            tokenizer.vocabulary_size,
            **arguments,
            **self.settings["model"],
        )
        if self._base is not None:
            model.set_weights(self._base.model.get_weights())
        return model

    def loss(self) -> TokenCrossEntropy:
        return TokenCrossEntropy(self.settings["training"]["label_smoothing"])

    def batches(
        self, tokenizer: Tokenizer, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options = {
            "batch_tokens": self.settings["training"]["batch_tokens"],
            "max_length": self.settings["data"]["max_length"],
            "pack": self.settings["data"]["pack"],
            "seed": self.settings["seed"],
            "cache_dir": cache,
        }
        return (
            translation_dataset(self._pairs, tokenizer, unidrop=self.rates, **options),
            translation_dataset(self._valid_pairs, tokenizer, shuffle=False, **options),
        )

    def product_settings(self) -> dict[str, Any]:
        return {"max_source_length": max(self.settings["data"]["max_length"] or 0, 256)}

    def product(self, model: Transformer, tokenizer: Tokenizer) -> Translator:
        return Translator(model, tokenizer, **self.product_settings())

    def scorers(self, model: Transformer, tokenizer: Tokenizer) -> list[keras.callbacks.Callback]:
        if self.settings["training"]["monitor"] != "val_bleu":
            return []
        return [ValidationBleu(self.product(model, tokenizer), self._valid_pairs)]
