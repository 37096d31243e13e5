"""Classification, as a run's task."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.classification import batches_of
from keras_unidrop.data.examples import as_list
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.tokenization.classifier_inputs import LONGEST_MAX_LENGTH, AnyTokenizer
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.recipe.rates import choose_for_classifier
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.runs.tasks import budget
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.tasks.classifier_origins import find_origin
from keras_unidrop.runs.tasks.labelled_data import LabelledData, Part
from keras_unidrop.runs.tasks.sources import examples_in
from keras_unidrop.settings.resolve import SettingsSource
from keras_unidrop.settings.schemas import CLASSIFICATION
from keras_unidrop.training.loss import ClassCrossEntropy
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

# With no budget: the epochs, by whether the run fine-tunes and the schedule has an end.
_DEFAULT_EPOCHS = {(True, True): 6, (True, False): 6, (False, True): 30, (False, False): 100}
# A head that was trained on more examples is not replaced by one that is fitted on so many.
_MOST_REFIT_EXAMPLES = 20_000
_MANY_CLASSES = 20  # From here on, fine-tuning is too short to learn a random head.


class ClassificationTask(Task):
    """Trains a `Classifier` from scratch, from a pretrained encoder, or from another run's."""

    kind = "classifier"
    name = "classification"
    most_test_files = 1
    schema = CLASSIFICATION
    unit = "examples"
    _is_scored_on_validation = False

    def __init__(self, sources: tuple[SettingsSource, ...]) -> None:
        self._origin = find_origin(sources)
        self._use_settings(self._origin.settings, sources)
        self._check_lengths()
        self._data = LabelledData(self.settings)
        self.labels = self._data.labels
        if self._data.pairs and self.settings["model"]["window"]:
            raise InputError("--window is for single texts: it would part the two of a pair.")
        self._choose_metric()
        self._choose_recipe()
        self._choose_ngrams()
        self._choose_head()
        self._choose_rates()

    def _check_lengths(self) -> None:
        length, size = self.settings["data"]["max_length"], self.settings["model"]
        checks.check_integer("max_length", length, maximum=LONGEST_MAX_LENGTH)
        name, encoded = ("window", size["window"]) if size["window"] else ("max_length", length)
        if encoded > size["max_positions"]:
            raise InputError(
                f"{name} is {encoded}, but the model has only {size['max_positions']} positions. "
                f"To read longer texts, pass --window {size['max_positions']}."
            )

    def _choose_metric(self) -> None:
        options = self.settings["training"]
        self.metric = "micro_f1" if self._data.multi_label else "accuracy"
        own = f"val_{self.metric}"
        if self.labels is None:
            self.metric, own = "pearson", "val_loss"
        if options["monitor"] not in (None, own, "val_loss"):
            raise InputError(f"These labels have no {options['monitor']} to monitor. Use {own}.")
        options["monitor"] = options["monitor"] or own

    @property
    def default_epochs(self) -> int:  # type: ignore[override]
        has_end = SCHEDULES[self.settings["training"]["schedule"]].ends_with_training
        return _DEFAULT_EPOCHS[self._origin.is_trained, has_end]

    def _choose_recipe(self) -> None:
        options, origin = self.settings["training"], self._origin
        options["schedule"] = options["schedule"] or "linear"
        if self.labels is None or self._data.multi_label:
            self.set_automatic({"training.label_smoothing": 0.0})
            if options["label_smoothing"]:
                raise InputError("Neither scores nor several labels take label_smoothing.")
        size = self.settings["model"]
        if size["pooling"] is None:
            size["pooling"] = origin.pooling(self._data.multi_label)
            self.automatic.add("model.pooling")

    def _choose_ngrams(self) -> None:
        options, origin = self.settings["training"], self._origin
        can_blend = self.labels is not None and origin.own_dropouts is None
        if options["ngrams"] is None:
            options["ngrams"] = can_blend and self.unidrop_switch == "auto"
            self.automatic.add("training.ngrams")
        if options["ngrams"] and not can_blend:
            raise InputError("--ngrams is for classes, and for a model that is not pretrained.")
        # With several labels, the held-out examples still have to choose the thresholds.
        can_refit = options["ngrams"] and self._data.holds_out and not self._data.multi_label
        if options["refit_ngrams"] is None:
            options["refit_ngrams"] = can_refit
            self.automatic.add("training.refit_ngrams")
        if options["refit_ngrams"] and not can_refit:
            raise InputError("--refit-ngrams needs --ngrams, one label a text, and no --valid.")

    def _choose_head(self) -> None:
        options, origin = self.settings["training"], self._origin
        is_mean = self.settings["model"]["pooling"] == "mean"
        is_new = is_mean and not origin.knows(self.labels, self._data.multi_label)
        has_classes = self.metric == "accuracy"
        has_few_classes = has_classes and len(self.labels or ()) < _MANY_CLASSES
        # A fitted head ties the encoder to what its frozen features happen to separate.
        random_is_better = self.settings["pretrained"] and (self._data.pairs or has_few_classes)
        if random_is_better or not is_new:
            self.set_automatic({"training.fit_head": False})
        if options["refit_head"] is None:
            options["refit_head"] = (
                self.unidrop_switch == "auto"
                and origin.own_dropouts is not None
                and is_new
                and has_classes
                and len(self._data.rows) <= _MOST_REFIT_EXAMPLES
            )
            self.automatic.add("training.refit_head")
        for name in ("fit_head", "refit_head"):
            if options[name] and not is_mean:
                raise InputError(f"--{name.replace('_', '-')} needs --pooling mean.")

    def _choose_rates(self) -> None:
        if self.unidrop_switch == "off":
            own = {f"unidrop.{name}": rate for name, rate in self.plain_rates().items()}
            self.automatic |= own.keys() - self._named
            self.set_automatic(own)
        if self.unidrop_switch != "auto":
            return
        rows = self._data.rows
        text_bytes = sum(len(text.encode()) for texts, _ in rows for text in texts)
        batches = len(rows) / self.settings["training"]["batch_size"]
        tokens = max(len(rows), text_bytes / budget.BYTES_PER_TOKEN)
        choice = choose_for_classifier(
            examples=len(rows),
            epochs=budget.expected_passes(self.settings, batches, tokens) or self.default_epochs,
            own_dropouts=self._origin.own_dropouts,
        )
        self._use_auto_rates(choice)

    def _parts(self) -> tuple[Part, Part]:
        """Returns the training and the validation part, which a stored run's recipe may change."""
        return self._data.split(self.settings["data"]["split_by_text"])

    def keep_validation_unseen(self) -> None:
        self._is_scored_on_validation = True
        self.set_automatic({"training.refit_ngrams": False})
        if self.settings["training"]["refit_ngrams"]:
            raise InputError("--refit-ngrams learns the held-out examples, which ablate scores.")

    def plain_rates(self) -> dict[str, float]:
        own = self._origin.own_dropouts
        return {"attention": own["attention"]} if own else {}

    def start_model(self, model: TransformerClassifier, batches: tf.data.Dataset) -> None:
        if self.settings["training"]["fit_head"]:
            logger.info("Fitting the head on the frozen encoder's features.")
            model.fit_head(batches)

    def finish_model(self, model: Any, tokenizer: AnyTokenizer) -> tuple[Any, dict[str, Any]]:
        classifier, (train, valid) = self.predictor(model, tokenizer), self._parts()
        options = self.settings["training"]
        if options["refit_head"]:
            self._refit_head(model, tokenizer)
        if options["ngrams"]:
            classifier = classifier.blend_ngrams(
                train.examples(), valid.examples(), learn_validation=options["refit_ngrams"]
            )
        if not self._data.multi_label:
            return classifier.model, {}
        thresholds = classifier.choose_thresholds(valid.rows)
        logger.info("The thresholds are from %.2f to %.2f.", min(thresholds), max(thresholds))
        return classifier.model, {"thresholds": thresholds}

    def _refit_head(self, model: TransformerClassifier, tokenizer: AnyTokenizer) -> None:
        # Held-out examples join in, unless something after this relies on their being unseen.
        learns_all = self._data.holds_out and not (
            self._is_scored_on_validation
            or self._data.multi_label
            or self.settings["training"]["ngrams"]
        )
        logger.info("Refitting the head%s.", ", on the held-out examples too" * learns_all)
        options = self._batch_options(tokenizer, None)
        train, valid = (batches_of(p.examples(), shuffle=True, **options) for p in self._parts())
        model.fit_head(
            train,
            most_examples=_MOST_REFIT_EXAMPLES,
            validation=valid,
            learn_validation=learns_all,
        )

    def validation_rows(self) -> list[tuple]:
        return self._parts()[1].rows

    def read_rows(self, *files: str) -> list[tuple]:
        rows = as_list(
            examples_in(self.settings["data"], *files, multi_label=self._data.multi_label)
        )
        self._data.check_fit(rows, "test")
        return rows

    def input_digests(self) -> dict[str, str | None]:
        found = {"model it starts from": self._origin.digest()}
        for name, (rows, weights) in zip(("training", "validation"), self._parts(), strict=True):
            of_weights = "" if weights is None else hashlib.sha256(weights.tobytes()).hexdigest()
            found[f"{name} data"] = rows_digest(rows) + of_weights
        return found

    def new_tokenizer(self) -> AnyTokenizer:
        return self._origin.new_tokenizer(self._parts()[0].rows)

    def tokenizer_from(self, proto: bytes) -> AnyTokenizer:
        return self._origin.tokenizer_from(proto)

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        arguments |= {"labels": self.labels, "multi_label": self._data.multi_label}
        if self.labels is None:
            scores = encode_labels([label for _, label in self._parts()[0].rows], None)
            mean, spread = float(scores.mean()), float(scores.std())
            arguments |= {"num_classes": 1, "score_mean": mean, "score_std": spread or 1.0}
        return self._origin.new_model(tokenizer, **arguments)

    def loss(self) -> Any:
        smoothing = self.settings["training"]["label_smoothing"]
        return ClassCrossEntropy(smoothing) if smoothing else "auto"

    def batches(
        self, tokenizer: AnyTokenizer, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options = self._batch_options(tokenizer, cache)
        train, valid = (part.examples() for part in self._parts())
        return (
            data.classification_dataset(train, unidrop=self.rates, **options),
            batches_of(valid, **options),
        )

    def _batch_options(self, tokenizer: AnyTokenizer, cache: Path | None) -> dict[str, Any]:
        return {
            "tokenizer": tokenizer,
            "labels": self.labels,
            "batch_size": self.settings["training"]["batch_size"],
            "max_length": self.settings["data"]["max_length"],
            "seed": self.settings["seed"],
            "cache_dir": cache,
        }

    def predictor_settings(self) -> dict[str, Any]:
        return {"pairs": self._data.pairs, "max_length": self.settings["data"]["max_length"]}

    def predictor(self, model: Any, tokenizer: AnyTokenizer, **settings: Any) -> Classifier:
        return Classifier(model, tokenizer, **self.predictor_settings(), **settings)

    def example_statistics(self, predictor: Classifier, rows: list[tuple]) -> np.ndarray:
        texts, labels = zip(*rows, strict=True)
        if predictor.thresholds:  # F1 is twice the right labels over the true and the given ones.
            answers = zip(predictor.classify(texts), labels, strict=True)
            return np.array([[2 * len({*a} & {*b}), len(a) + len(b)] for a, b in answers])
        found, truth = predictor.predict(texts), encode_labels(labels, predictor.labels)
        if predictor.labels:
            return significance.accuracy_statistics(found.argmax(1), truth)
        return significance.pearson_statistics(found, truth)
