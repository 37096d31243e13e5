"""Classification that also learns from unlabelled texts."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.data.classification import batches_of
from keras_unidrop.data.holdout import fingerprints, text_key
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.pool import Texts, sample_pool
from keras_unidrop.data.readers.tables import cell_text
from keras_unidrop.data.stratified import example_fingerprints
from keras_unidrop.models import TransformerClassifier
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.recipe import budget, stages
from keras_unidrop.recipe.classifier import classifier_recipe
from keras_unidrop.recipe.values import Earlier, Request
from keras_unidrop.runs.tasks.base import (
    EarlierStages,
    Stage,
    Validate,
    pool_digests,
    shared_weights,
)
from keras_unidrop.runs.tasks.classification import ClassificationTask
from keras_unidrop.runs.tasks.pseudo_labels import PseudoLabels
from keras_unidrop.runs.tasks.sources import unlabelled_texts

logger = logging.getLogger(__name__)


class SelfTrainingTask(ClassificationTask):
    """Trains on the labelled examples alone, and then on those and its own labels for the pool."""

    def __init__(self, request: Request, speed: float, earlier: Earlier) -> None:
        reading = {"data.unlabelled": request["data.unlabelled"]}  # It may be rows of `train`.
        first = ClassificationTask(
            stages.earlier_request(request).changed(reading), speed, Earlier()
        )
        vars(self).update(vars(first))  # Both stages have the same data, split and start.
        self._first = first
        facts, origin, labelled = self._facts, self._start.origin, len(self._train.rows)
        per_step = first.recipe["training.batch_size"] * first.recipe["training.accumulation_steps"]
        usual_steps = stages.first_stage_steps(first.recipe, math.ceil(labelled / per_step))
        first_budget, own = stages.classifier_budgets(request, usual_steps)

        share, has_budget = stages.labelled_share(request), any(own.values())

        def usual_length(pool: int) -> dict[str, Any]:
            steps = stages.self_training_steps(labelled, pool, per_step, share)
            return {**own, "steps": steps}

        tokens = budget.count_tokens(facts.size, facts.text_bytes) / facts.size
        longest = own if has_budget else usual_length(stages.LARGEST_POOL)
        most = request["data.pool_size"] or earlier.chosen.get("data.pool_size")
        most = most or stages.examples_in_budget(first.recipe, longest, tokens, speed)
        self._pool = self._sample(request, most)
        self._mix = stages.mix_of(labelled, len(self._pool), share)

        if own["epochs"]:
            last_steps = own["epochs"] * self._mix.size / per_step
            first_budget = stages.beside_steps(first_budget, last_steps, usual_steps)
        first_request = stages.earlier_request(request, first_budget)
        first.recipe = classifier_recipe(first_request, facts, speed, origin)

        own = own if has_budget else usual_length(len(self._pool))
        noise = stages.classifier_noise(bool(origin and origin.own_dropouts), facts.pairs)
        facts = facts._replace(growth=self._mix.size / labelled)
        last = classifier_recipe(stages.last_request(request, own, noise), facts, speed, origin)
        self.recipe = stages.whole_recipe(last, request, most).continuing(earlier)

    def _sample(self, request: Request, most: int) -> list[Texts]:
        train, valid = (_keys(part.rows) for part in (self._train, self._valid))
        known = set(fingerprints(map("\n".join, train | valid)).tolist())
        texts = unlabelled_texts(request.section("data"), self._data.pairs, self.labels or ())
        # One text of a pair may be in training too, as a topic is that many questions share.
        held_out = {text for row in valid for text in row}.difference(*train)
        return sample_pool(texts, most, "unlabelled", known, held_out)

    def leave_out_of_pool(self, rows: list[tuple]) -> None:
        keys = _keys(rows)
        self._pool = [texts for texts in self._pool if _key(texts) not in keys]
        self._mix = self._mix._replace(pool=len(self._pool))

    def _fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        train, valid = super()._fingerprints()
        return np.append(train, example_fingerprints([(texts, "") for texts in self._pool])), valid

    def input_digests(self) -> dict[str, str | None]:
        return super().input_digests() | pool_digests([self._pool], self.recipe)

    def run_earlier_stages(self, runner: EarlierStages, tokenizer: Any) -> None:
        logger.info("Stage 1 of 2: training on the labelled examples alone.")
        first = runner.train("labelled", self._first, tokenizer)
        self._first_weights = shared_weights(runner, first)
        mix, (steps, epochs, minutes) = self._mix, self.recipe.fit_budget.values()
        per_step = self.recipe["training.batch_size"] * self.recipe["training.accumulation_steps"]
        passes = min(epochs or math.inf, steps * per_step / mix.size if steps else math.inf)
        logger.info(
            "Stage 2 of 2: self-training for %s. A pass has %s unlabelled texts, and the labelled "
            "examples %d time(s), which makes them %.0f%% of it.",
            f"{minutes:.3g} minutes" if minutes else f"{passes:.2g} pass(es)",
            f"{mix.pool:,}",
            mix.repeats,
            100 * (1 - mix.pool / mix.size),
        )

    def start_model(self, model: TransformerClassifier, batches: tf.data.Dataset) -> None:
        model.set_weights(self._first_weights)

    def batches(
        self, tokenizer: Any, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        options, (rows, weights) = self._batch_options(tokenizer, cache), self._train
        valid = self._validation_batches(options)
        if self.metric == "accuracy":  # One metric serves both, so all labels are rows.
            classes = len(self.labels or ())
            valid = valid.map(lambda x, y, *weight: (x, tf.one_hot(y, classes), *weight))

        # Each example's number goes through the pipeline as if it were a score.
        texts = [texts for texts, _ in rows] + self._pool
        numbered = [(each, str(number)) for number, each in enumerate(texts)]
        numbered += numbered[: len(rows)] * (self._mix.repeats - 1)
        options |= {"labels": None, "shuffle": True}
        self._pseudo_labels = PseudoLabels(
            batches_of(numbered, is_logged=False, **options),
            self._true_labels,
            np.ones(len(rows), "float32") if weights is None else weights,
            stages.propagates_labels(self.recipe, self._facts, self._start.origin),
        )
        noisy = batches_of(numbered, unidrop=self.recipe.rates, **options)
        return self._pseudo_labels.labelling(noisy), valid

    def _true_labels(self, numbers: np.ndarray) -> np.ndarray:
        found = encode_labels([self._train.rows[number][1] for number in numbers], self.labels)
        if self.metric != "accuracy":
            return found
        return found[:, None] == np.arange(len(self.labels or ()))

    def training_callbacks(self, checkpoints: Path) -> list[keras.callbacks.Callback]:
        self._pseudo_labels.path = checkpoints / "pseudo_labels.npz"
        return [self._pseudo_labels]

    def later_stages(self, trained: Stage, validate: Validate) -> Iterator[Stage]:
        model = plain_copy(trained.predictor.model)
        model.set_weights(self._first_weights)
        first = self.predictor(model, trained.predictor.tokenizer)
        better = self._first_if_clearly_better(first, trained, validate)
        if better is None:
            yield from super().later_stages(trained, validate)
            return
        yield better
        for later in super().later_stages(better, validate):
            yield later._replace(note=f"{better.note} {later.note}")


def _key(texts: Texts) -> Texts:
    """Returns the texts as the pool compares them. Examples from memory may not be in NFC yet."""
    return tuple(sorted(text_key(cell_text(text)) for text in texts))


def _keys(rows: list[tuple]) -> set[Texts]:
    return {_key(texts) for texts, _ in rows}
