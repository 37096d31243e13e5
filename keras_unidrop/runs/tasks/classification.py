"""Classification as a run's task: from scratch, a pretrained encoder, or a trained classifier."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.classification import batches_of
from keras_unidrop.data.examples import Examples, as_list
from keras_unidrop.data.holdout import SeenTexts
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.stratified import example_fingerprints
from keras_unidrop.data.tokenization.classifier_inputs import LONGEST_MAX_LENGTH, AnyTokenizer
from keras_unidrop.data.tokenization.coverage import report_unspelt
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.inference.loading import load_run
from keras_unidrop.inference.ngram_blend import ngram_blends
from keras_unidrop.models import TransformerClassifier, linear_probe
from keras_unidrop.models.pretrained.loader import PretrainedModel
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.recipe.classifier import (
    MOST_REFIT_EXAMPLES,
    Origin,
    classifier_recipe,
    first_head_examples,
)
from keras_unidrop.recipe.values import Earlier, Recipe, Request
from keras_unidrop.runs.tasks.base import (
    NO_POOL,
    Stage,
    Task,
    Validate,
    rows_digest,
    weights_digest,
)
from keras_unidrop.runs.tasks.labelled_data import LabelledData
from keras_unidrop.runs.tasks.sources import examples_in
from keras_unidrop.storage import run_folder
from keras_unidrop.training.loss import ClassCrossEntropy
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)

_NOT_SCORED = (
    " The final model has also learnt the held-out examples, so these scores are from before that."
)

_AROUND_THE_ENCODER = ("window", "pooling")  # The model's settings that fine-tuning may change.


class ClassificationTask(Task):
    """Trains a `Classifier` from scratch, from a pretrained encoder, or from another run's."""

    kind = "classifier"
    name = "classification"
    most_test_files = 1
    unit = "examples"

    def __init__(self, request: Request, speed: float, earlier: Earlier) -> None:
        self._start = Start()
        if request["pretrained"] and request["start_from"]:
            raise InputError(
                "Start from either --pretrained or --from. A run holds its own encoder."
            )
        if request["pretrained"]:
            self._start = FromEncoder(request)
        elif request["start_from"]:
            self._base = load_run(request["start_from"], "Fine-tuning", self.kind)
            self._start = FromClassifier(request, self._base)
        self._data = LabelledData(request)
        self._facts = facts = self._data.facts()
        self.labels, self.metric = facts.labels, facts.metric
        recipe = classifier_recipe(request, facts, speed, self._start.origin)
        self.recipe = recipe.continuing(earlier)
        checks.check_integer("max_length", recipe["data.max_length"], maximum=LONGEST_MAX_LENGTH)
        options = self._hold_out_options(earlier) if facts.holds_out else {}
        self._train, self._valid = self._data.split(**options)

    def _seen_before(self) -> SeenTexts | None:
        seen = super()._seen_before()
        # A head that is fitted anew forgets the held-out examples. Any other still knows them.
        if seen is None or not seen.head_learnt_held_out or self.recipe["training.fit_head"]:
            return seen
        return seen.after_training(seen.held_out, seen.held_out[:0])

    def _fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        return example_fingerprints(self._train.rows), example_fingerprints(self._valid.rows)

    def seen_texts(self) -> SeenTexts:
        return super().seen_texts()._replace(head_learnt_held_out=self._head_learns_held_out())

    def _head_learns_held_out(self) -> bool:
        """It does unless a later step relies on examples that the model has not learnt."""
        are_needed = self._data.multi_label or self.recipe["training.ngrams"]
        are_spare = self._data.holds_out and self.may_learn_validation and not are_needed
        return self.recipe["training.refit_head"] and are_spare

    def plain_rates(self) -> dict[str, float]:
        own = self._start.origin and self._start.origin.own_dropouts
        return {"attention": own["attention"]} if own else {}

    def start_model(self, model: TransformerClassifier, batches: tf.data.Dataset) -> None:
        if self.recipe["training.fit_head"]:
            logger.info("Fitting the head on the frozen encoder's features.")
            model.fit_head(batches, most_examples=first_head_examples(self._facts))

    def later_stages(self, trained: Stage, validate: Validate) -> Iterator[Stage]:
        stage, tokenizer = trained, trained.predictor.tokenizer
        for setting, fits, note in (
            ("refit_head", self._refitted_heads, "The head is fitted anew."),
            ("ngrams", self._blends, "A linear model of n-grams is blended in."),
        ):
            if self.recipe[f"training.{setting}"]:
                # A second fit, if there is one, has also learnt the held-out examples.
                models = fits(stage.predictor.model, tokenizer)
                model = next(models)
                scores = validate(model)
                stage = Stage(self.predictor(model, tokenizer), scores, note)
                for model in models:
                    predictor = self.predictor(model, tokenizer)
                    stage = Stage(predictor, scores, note + _NOT_SCORED, is_scored=False)
                yield stage
        if self._data.multi_label:
            yield self._with_thresholds(stage)

    def _refitted_heads(self, model: Any, tokenizer: AnyTokenizer) -> Iterator[Any]:
        logger.info("Refitting the head.")
        options = self._batch_options(tokenizer, None)
        train, valid = (
            batches_of(part.examples(), shuffle=True, is_logged=False, **options)
            for part in (self._train, self._valid)
        )
        model, learns_all = plain_copy(model), self._head_learns_held_out()
        for head in linear_probe.heads(model, train, MOST_REFIT_EXAMPLES, valid, learns_all):
            model.get_layer("head").set_weights(head)
            yield model

    def _blends(self, model: Any, tokenizer: Any) -> Iterator[Any]:
        examples = self._train.examples(), self._valid.examples()
        max_length = self.recipe["data.max_length"]
        learns_all = self.recipe["training.refit_ngrams"]
        return ngram_blends(model, tokenizer, max_length, *examples, learns_all)

    def _with_thresholds(self, stage: Stage) -> Stage:
        classifier = self.predictor(stage.predictor.model, stage.predictor.tokenizer)
        rows, weights = self._valid
        thresholds = classifier.choose_thresholds(rows)
        right, given = np.average(self.example_statistics(classifier, rows), 0, weights)
        note = (
            f"The thresholds, from {min(thresholds):.2f} to {max(thresholds):.2f}, are chosen on "
            "the validation examples, which flatters their F1."
        )
        return Stage(classifier, {**stage.scores, "val_micro_f1": right / (given or 1)}, note)

    def validation_rows(self) -> list[tuple]:
        return self._valid.rows

    def read_rows(self, *files: str) -> list[tuple]:
        rows = as_list(
            examples_in(self.recipe.section("data"), *files, multi_label=self._data.multi_label)
        )
        self._data.check_fit(rows, "test")
        return rows

    def input_digests(self) -> dict[str, str | None]:
        found = {"model it starts from": self._start.digest(), **NO_POOL}
        for name, (rows, weights) in (("training", self._train), ("validation", self._valid)):
            of_weights = "" if weights is None else hashlib.sha256(weights.tobytes()).hexdigest()
            found[f"{name} data"] = rows_digest(rows) + of_weights
        return found

    def new_tokenizer(self) -> AnyTokenizer:
        tokenizer = self._start.new_tokenizer(self.recipe, self._train.rows)
        if isinstance(tokenizer, data.PretrainedTokenizer):
            texts, effect = (
                [" ".join(each) for each, _ in self._train.rows],
                "It cannot read those parts.",
            )
            report_unspelt(texts, tokenizer.tokenize, tokenizer.unknown_id, "texts", effect)
        return tokenizer

    def tokenizer_from(self, proto: bytes) -> AnyTokenizer:
        is_pretrained = self._start.origin and self._start.origin.own_dropouts
        return data.PretrainedTokenizer(proto) if is_pretrained else data.Tokenizer(proto)

    def new_model(self, tokenizer: AnyTokenizer, **arguments: Any) -> TransformerClassifier:
        arguments |= {"labels": self.labels, "multi_label": self._data.multi_label}
        if self.labels is None:
            scores = encode_labels([label for _, label in self._train.rows], None)
            mean, spread = float(scores.mean()), float(scores.std())
            arguments |= {"num_classes": 1, "score_mean": mean, "score_std": spread or 1.0}
        return self._start.new_model(self.recipe, tokenizer, **arguments)

    def loss(self) -> Any:
        smoothing = self.recipe["training.label_smoothing"]
        return ClassCrossEntropy(smoothing) if self.metric == "accuracy" else "auto"

    def batches(
        self, tokenizer: AnyTokenizer, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options = self._batch_options(tokenizer, cache)
        return (
            batches_of(self._train.examples(), unidrop=self.recipe.rates, shuffle=True, **options),
            self._validation_batches(options),
        )

    def _validation_batches(self, options: dict[str, Any]) -> tf.data.Dataset:
        # They also score the model with n-grams, which takes no packed rows.
        options = {**options, "pack": options["pack"] and not self.recipe["training.ngrams"]}
        return batches_of(self._valid.examples(), **options)

    def _batch_options(self, tokenizer: AnyTokenizer, cache: Path | None) -> dict[str, Any]:
        return {
            "tokenizer": tokenizer,
            "labels": self.labels,
            "batch_size": self.recipe["training.batch_size"],
            "max_length": self.recipe["data.max_length"],
            "pack": self.recipe["data.pack"],
            "seed": self.recipe["seed"],
            "cache_dir": cache,
        }

    def predictor_settings(self) -> dict[str, Any]:
        return {"pairs": self._data.pairs, "max_length": self.recipe["data.max_length"]}

    def example_statistics(self, predictor: Classifier, rows: list[tuple]) -> np.ndarray:
        texts, labels = zip(*rows, strict=True)
        if predictor.thresholds:  # F1 is twice the right labels over the true and the given ones.
            answers = zip(predictor.classify(texts), labels, strict=True)
            return np.array([[2 * len({*a} & {*b}), len(a) + len(b)] for a, b in answers])
        found, truth = predictor.predict(texts), encode_labels(labels, predictor.labels)
        if predictor.labels:
            return significance.accuracy_statistics(found.argmax(1), truth)
        return significance.pearson_statistics(found, truth)


class Start:
    """A new model and a new tokenizer. The subclasses bring their own.

    Attributes:
        origin: What the recipe needs to know of a trained model, or `None`.
    """

    origin: Origin | None = None

    def digest(self) -> str | None:
        """Returns a hash of the weights that the run starts from."""
        return None

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        """Returns the tokenizer for a run on these training examples."""
        texts = (text for texts, _ in rows for text in texts)
        return data.Tokenizer.train(texts, recipe["data.vocabulary_size"])

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        """Returns the model at its first weights."""
        return TransformerClassifier.from_preset(
            recipe["preset"], tokenizer.vocabulary_size, **recipe.section("model"), **arguments
        )


class FromEncoder(Start):
    """A pretrained encoder and its tokenizer, under a new head."""

    def __init__(self, request: Request) -> None:
        self._source = request["pretrained"]
        self._encoder = encoder = PretrainedModel(self._source, "classifier")
        encoder.check_training_fits(bool(request["training.lora"]))
        self.origin = Origin(self._source, _size(request, encoder.arguments), encoder.own_dropouts)

    def digest(self) -> str:
        return self._encoder.digest()

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        return data.PretrainedTokenizer.from_pretrained(self._source)

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        arguments |= _changes(recipe)
        return TransformerClassifier.from_pretrained(self._source, tokenizer, **arguments)


class FromClassifier(Start):
    """Another run's classifier."""

    def __init__(self, request: Request, base: Classifier) -> None:
        self._base = base
        self._tokenizer_file = run_folder.tokenizer_file(Path(request["start_from"]))
        config, own_dropouts = base.model.get_config(), None
        if isinstance(base.tokenizer, data.PretrainedTokenizer):
            own_dropouts = {name: config["unidrop"][name] for name in ("residual", "attention")}
        usual = {f"model.{name}": config[name] for name in _AROUND_THE_ENCODER}
        usual |= {"preset": config["preset"], "data.max_length": base.max_length}
        # A head that has learnt the held-out examples is fitted anew, so that they validate again.
        keeps_head = base.seen_texts is None or not base.seen_texts.head_learnt_held_out
        self.origin = Origin(
            request["start_from"],
            _size(request, config),
            own_dropouts,
            usual,
            frozenset(base.labels or () if keeps_head else ()),
            base.model.multi_label,
        )

    def digest(self) -> str:
        return weights_digest(self._base.model, self._tokenizer_file.read_bytes())

    def new_tokenizer(self, recipe: Recipe, rows: Examples) -> AnyTokenizer:
        return self._base.tokenizer

    def new_model(self, recipe: Recipe, tokenizer: AnyTokenizer, **arguments: Any) -> Any:
        old, new = set(self._base.labels or ()), set(arguments["labels"] or ())
        if lost := sorted(old - new) if old & new else []:
            logger.warning(
                "The data lacks %d of the earlier labels, which the new model will not give: %s.",
                len(lost),
                ", ".join(lost[:20]) + ", ..." * (len(lost) > 20),
            )
        arguments |= _changes(recipe)
        return TransformerClassifier.from_classifier(self._base.model, **arguments)


def _size(request: Request, config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that a model's arguments fix."""
    names = [name for name in request.section("model") if name not in _AROUND_THE_ENCODER]
    size = {f"model.{name}": config[name] for name in names}
    return {**size, "data.vocabulary_size": config["vocabulary_size"]}


def _changes(recipe: Recipe) -> dict[str, Any]:
    return {name: recipe[f"model.{name}"] for name in _AROUND_THE_ENCODER}
