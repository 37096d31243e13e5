"""Translation, as a run's task."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.callbacks import ValidationBleu
from keras_unidrop.data import Tokenizer, translation_dataset
from keras_unidrop.data.batching.tokenized import digest
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.pair_chunks import chunks_of
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import suitable_vocabulary_size
from keras_unidrop.evaluation import significance
from keras_unidrop.evaluation.translation import bleu_signature
from keras_unidrop.inference.loading import load_trainable_translator
from keras_unidrop.inference.translator import Translator
from keras_unidrop.models import Transformer
from keras_unidrop.recipe.presets import count_weights
from keras_unidrop.recipe.rates import choose_for_translator
from keras_unidrop.runs.tasks import budget, fine_tuning, text_traits
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.runs.tasks.sources import pairs_in, read_pairs
from keras_unidrop.settings.resolve import SettingsSource, resolve
from keras_unidrop.settings.schemas import BUDGETS, TRANSLATION
from keras_unidrop.training import TokenCrossEntropy

logger = logging.getLogger(__name__)


class TranslationTask(Task):
    """Trains a `Translator` from scratch, or from a trained one."""

    kind = "translator"
    name = "translation"
    metric = "bleu"
    most_test_files = 2
    schema = TRANSLATION
    unit = "tokens"

    def __init__(self, sources: tuple[SettingsSource, ...]) -> None:
        settings = resolve(*sources)
        self._base: Translator | None = None
        if settings["start_from"]:
            self._base = base = load_trainable_translator(settings["start_from"])
            settings = fine_tuning.resolve_over(base, sources)
        self._use_settings(settings, sources)
        self._pairs, self._valid_pairs = read_pairs(settings["data"])
        self._suit_the_text()
        self._choose_recipe()

    def _suit_the_text(self) -> None:
        data = self.settings["data"]
        if self._base is None and "data.vocabulary_size" not in self._named:
            data["vocabulary_size"] = suitable_vocabulary_size(self._pairs, data["vocabulary_size"])
            self.automatic.add("data.vocabulary_size")
        sample = text_traits.sample_of(self._pairs)
        for section, name, choose in (
            ("data", "copy", text_traits.copies),
            ("data", "split_sentences", text_traits.has_single_sentences),
            ("training", "bleu_tokenize", text_traits.bleu_tokenizer),
        ):
            if self.settings[section][name] is None:
                self.settings[section][name] = choose(*sample)
                self.automatic.add(f"{section}.{name}")

    def keep_stored_recipe(self, identity: Mapping[str, Any], keys: Collection[str] | None) -> None:
        # Before format 3, the vocabulary's size was the preset's, and not listed as automatic.
        super().keep_stored_recipe(
            identity, None if keys is None else [*keys, "data.vocabulary_size"]
        )

    def _choose_recipe(self) -> None:
        settings, options = self.settings, self.settings["training"]
        if options["schedule"] is None:  # With no budget, the end of the run is not known.
            has_budget = any(options[name] for name in BUDGETS)
            options["schedule"] = "linear" if has_budget else "inverse_sqrt"
            self.automatic.add("training.schedule")
        if self.unidrop_switch != "auto":
            return
        pairs, text_bytes = _measure(self._pairs)
        tokens = max(pairs, text_bytes / budget.BYTES_PER_TOKEN)
        passes = budget.expected_passes(settings, tokens / options["batch_tokens"], tokens)
        choice = choose_for_translator(
            examples=pairs,
            epochs=passes or self.default_epochs,
            weights=count_weights(settings["model"], settings["data"]["vocabulary_size"]),
            preset=settings["preset"],
        )
        self._use_auto_rates(choice)

    def input_digests(self) -> dict[str, str | None]:
        return {
            "training data": digest(self._pairs),
            "validation data": digest(self._valid_pairs),
            "model it starts from": fine_tuning.weights_digest(self._base) if self._base else None,
        }

    def validation_rows(self) -> list[tuple]:
        return as_pairs(self._valid_pairs)

    def read_rows(self, *files: str) -> list[tuple]:
        return as_pairs(pairs_in(self.settings["data"], *files))

    def new_tokenizer(self) -> Tokenizer:
        if self._base is not None:
            return self._base.tokenizer
        data = self.settings["data"]
        return Tokenizer.train(self._pairs, data["vocabulary_size"], placeholders=data["copy"])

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

    def predictor_settings(self) -> dict[str, Any]:
        data = self.settings["data"]
        return {
            "max_source_length": max(data["max_length"] or 0, 256),
            "split_sentences": data["split_sentences"],
            "copy": data["copy"],
        }

    def predictor(self, model: Transformer, tokenizer: Tokenizer) -> Translator:
        return Translator(model, tokenizer, **self.predictor_settings())

    def metric_callbacks(
        self, model: Transformer, tokenizer: Tokenizer
    ) -> list[keras.callbacks.Callback]:
        if self.settings["training"]["monitor"] != "val_bleu":
            return []
        tokenize = self.settings["training"]["bleu_tokenize"]
        logger.info("val_bleu is %s, of greedy search.", bleu_signature(tokenize))
        return [
            ValidationBleu(self.predictor(model, tokenizer), self._valid_pairs, tokenize=tokenize)
        ]

    def example_statistics(self, predictor: Translator, rows: list[tuple]) -> np.ndarray:
        sources, references = zip(*rows, strict=True)
        tokenize = self.settings["training"]["bleu_tokenize"]
        return significance.bleu_statistics(predictor.translate(sources), references, tokenize)


def _measure(pairs: tf.data.Dataset) -> tuple[int, float]:
    """Returns the number of pairs, and the bytes of their longer side."""
    count, sizes = 0, np.zeros(2)
    for sides in chunks_of(pairs, 4096):
        count += len(sides[0])
        sizes += [sum(map(len, side)) for side in sides]
    return max(count, 1), sizes.max()
