"""Classification, as a run's task."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.readers.labelled import Examples, as_list
from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.pretrained.loader import PretrainedEncoder
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.tasks.sources import examples_in, read_examples
from keras_unidrop.settings.resolve import Settings, SettingsSource, check_inherited, resolve
from keras_unidrop.settings.schemas import CLASSIFICATION

logger = logging.getLogger(__name__)

_PRETRAINED_EPOCHS = 6


class ClassificationTask(Task):
    """Trains a `Classifier` from scratch, or from a pretrained encoder."""

    kind = "classifier"
    name = "classification"
    most_test_files = 1
    schema = CLASSIFICATION
    unit = "examples"

    def __init__(self, sources: tuple[SettingsSource, ...]) -> None:
        settings = resolve(*sources, schema=CLASSIFICATION)
        self._source = settings["pretrained"]
        self._encoder = PretrainedEncoder(self._source) if self._source else None
        if self._encoder is not None:
            self.default_epochs = _PRETRAINED_EPOCHS
            settings = _resolve_over(self._encoder, settings, sources)
        self._use_settings(settings)
        if settings["data"]["max_length"] > settings["model"]["max_positions"]:
            raise InputError(
                f"max_length is {settings['data']['max_length']}, but the model has only "
                f"{settings['model']['max_positions']} positions."
            )
        self._examples, self._valid = read_examples(settings["data"])
        self._rows, self._valid_rows = as_list(self._examples), as_list(self._valid)
        self.labels = data.label_names(self._examples, regression=settings["data"]["regression"])
        self._targets = encode_labels([label for _, label in self._rows], self.labels)
        self._check_fit(self._valid_rows, "validation")
        logger.info(
            "The labels are %s.", f"{len(self.labels)} classes" if self.labels else "scores"
        )
        self.metric = "accuracy" if self.labels else "pearson"
        options = settings["training"]
        if self.labels is None and options["monitor"] == "val_accuracy":
            raise InputError("The labels are scores, which have no val_accuracy to monitor.")
        options["monitor"] = options["monitor"] or ("val_accuracy" if self.labels else "val_loss")

    def _check_fit(self, rows: Examples, name: str) -> None:
        if len(rows[0][0]) != len(self._rows[0][0]):
            raise InputError(f"Only one of the training and the {name} data has sentence pairs.")
        encode_labels([label for _, label in rows], self.labels)

    def validation_rows(self) -> list[tuple]:
        return self._valid_rows

    def read_rows(self, *files: str) -> list[tuple]:
        rows = as_list(examples_in(self.settings["data"], *files))
        self._check_fit(rows, "test")
        return rows

    def input_digests(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {"model it starts from": None}
        for name, rows in (("training", self._rows), ("validation", self._valid_rows)):
            found[f"{name} data"] = rows_digest(rows)
        if self._encoder is not None:
            with self._encoder.weights_file().open("rb") as file:
                found["model it starts from"] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    def new_tokenizer(self) -> AnyTokenizer:
        if self._source:
            return data.PretrainedTokenizer.from_pretrained(self._source)
        texts = [texts for texts, _ in self._rows]
        return data.Tokenizer.train(texts, self.settings["data"]["vocabulary_size"])

    def tokenizer_from(self, proto: bytes) -> AnyTokenizer:
        return data.PretrainedTokenizer(proto) if self._source else data.Tokenizer(proto)

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        arguments["labels"] = self.labels
        if self.labels is None:
            mean, spread = float(self._targets.mean()), float(self._targets.std())
            arguments |= {"num_classes": 1, "score_mean": mean, "score_std": spread or 1.0}
        if self._source:
            return TransformerClassifier.from_pretrained(self._source, tokenizer, **arguments)
        return TransformerClassifier.from_preset(
            self.settings["preset"],
            tokenizer.vocabulary_size,
            **arguments,
            **self.settings["model"],
        )

    def batches(
        self, tokenizer: AnyTokenizer, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options = {
            "tokenizer": tokenizer,
            "labels": self.labels,
            "batch_size": self.settings["training"]["batch_size"],
            "max_length": self.settings["data"]["max_length"],
            "seed": self.settings["seed"],
            "cache_dir": cache,
        }
        return (
            data.classification_dataset(self._examples, unidrop=self.rates, **options),
            data.classification_dataset(self._valid, shuffle=False, **options),
        )

    def predictor_settings(self) -> dict[str, Any]:
        return {
            "pairs": len(self._rows[0][0]) == 2,
            "max_length": self.settings["data"]["max_length"],
        }

    def predictor(self, model: TransformerClassifier, tokenizer: AnyTokenizer) -> Classifier:
        return Classifier(model, tokenizer, **self.predictor_settings())

    def example_statistics(self, predictor: Classifier, rows: list[tuple]) -> np.ndarray:
        texts, labels = zip(*rows, strict=True)
        found, truth = predictor.predict(texts), encode_labels(labels, predictor.labels)
        if predictor.labels:
            return significance.accuracy_statistics(found.argmax(1), truth)
        return significance.pearson_statistics(found, truth)


def _resolve_over(
    encoder: PretrainedEncoder, plain: Settings, sources: tuple[SettingsSource, ...]
) -> Settings:
    inherited = {
        "model": {name: encoder.arguments[name] for name in plain["model"]},
        "data": {"vocabulary_size": encoder.arguments["vocabulary_size"]},
    }
    longest = min(plain["data"]["max_length"], encoder.arguments["max_positions"])
    own = {
        "unidrop": {"residual": encoder.own_dropouts["residual"]},
        "data": {"max_length": longest},
    }
    settings = resolve(inherited, own, *sources, schema=CLASSIFICATION)
    check_inherited(settings, inherited, plain["pretrained"])
    return settings
