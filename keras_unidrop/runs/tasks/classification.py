"""Classification, as a run's task."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.examples import Examples, as_list
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.tokenization.classifier_inputs import AnyTokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.pretrained.loader import PretrainedEncoder
from keras_unidrop.runs.tasks import budget
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.tasks.sources import examples_in, read_examples
from keras_unidrop.schedules import SCHEDULES
from keras_unidrop.settings.auto import choose_for_classifier
from keras_unidrop.settings.resolve import Settings, SettingsSource, check_inherited, merge, resolve
from keras_unidrop.settings.schemas import CLASSIFICATION
from keras_unidrop.training.loss import ClassCrossEntropy

logger = logging.getLogger(__name__)

# With no budget: the epochs, by whether the encoder is pretrained and the schedule has an end.
_DEFAULT_EPOCHS = {(True, True): 6, (True, False): 6, (False, True): 30, (False, False): 100}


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
            settings = _resolve_over(self._encoder, settings, sources)
        self._use_settings(settings, sources)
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
        self._choose_recipe()

    @property
    def default_epochs(self) -> int:  # type: ignore[override]
        has_end = SCHEDULES[self.settings["training"]["schedule"]].ends_with_training
        return _DEFAULT_EPOCHS[self._encoder is not None, has_end]

    def _choose_recipe(self) -> None:
        settings, options = self.settings, self.settings["training"]
        options["schedule"] = options["schedule"] or "linear"
        if self.labels is None:
            self.set_automatic({"training.label_smoothing": 0.0})
            if options["label_smoothing"]:
                raise InputError("The labels are scores, which take no label_smoothing.")
        if self.unidrop_switch == "off":
            own = {f"unidrop.{name}": rate for name, rate in self.plain_rates().items()}
            self.automatic |= own.keys() - self._named
            self.set_automatic(own)
        if self.unidrop_switch != "auto":
            return
        text_bytes = sum(len(text.encode()) for texts, _ in self._rows for text in texts)
        batches = len(self._rows) / options["batch_size"]
        tokens = max(len(self._rows), text_bytes / budget.BYTES_PER_TOKEN)
        choice = choose_for_classifier(
            examples=len(self._rows),
            epochs=budget.expected_passes(settings, batches, tokens) or self.default_epochs,
            own_dropouts=self._encoder.own_dropouts if self._encoder else None,
        )
        self._use_auto_rates(choice)

    def plain_rates(self) -> dict[str, float]:
        return {"attention": self._encoder.own_dropouts["attention"]} if self._encoder else {}

    def start_model(self, model: TransformerClassifier, batches: tf.data.Dataset) -> None:
        if self.settings["training"]["fit_head"]:
            logger.info("Fitting the head on the frozen encoder's features.")
            model.fit_head(batches)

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

    def loss(self) -> Any:
        smoothing = self.settings["training"]["label_smoothing"]
        return ClassCrossEntropy(smoothing) if smoothing else "auto"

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
    settings = resolve(
        inherited, {"data": {"max_length": longest}}, *sources, schema=CLASSIFICATION
    )
    if merge(*sources, schema=CLASSIFICATION).values.get("unidrop.residual") is None:
        settings["unidrop"]["residual"] = encoder.own_dropouts["residual"]
    check_inherited(settings, inherited, plain["pretrained"])
    return settings
