"""All that a run does before and after `fit`. Python and the command line both go through it."""

import dataclasses
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.callbacks import Budget, Checkpoint, EarlyStopping
from keras_unidrop.errors import InputError
from keras_unidrop.models.layer_changes import linear_map_names, merged
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.recipe.rates import describe_rates
from keras_unidrop.recipe.values import Recipe
from keras_unidrop.runs.reporting import ProgressBar, describe_scores, showing_log
from keras_unidrop.runs.tasks.base import Stage, Task
from keras_unidrop.runs.validation import validation_scores
from keras_unidrop.training import adam
from keras_unidrop.training.progress import ranked
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.trainer import STEP_OPTIONS
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

# Unlike bfloat16, it needs loss scaling, which Keras adds to a model with this dtype policy.
_FLOAT16 = "mixed_float16"


def updates_per_pass(batches: tf.data.Dataset, accumulation_steps: int) -> int:
    """Returns how many updates one pass over the batches makes."""
    return -(-len(batches) // accumulation_steps)


def _precision(recipe: Recipe) -> str:
    """Returns the argument of `compile`. float16 is the model's dtype policy instead."""
    return "auto" if recipe["training.precision"] == _FLOAT16 else recipe["training.precision"]


class Setup:
    """A model and its data, ready for `fit`. `ud.prepare` and `ud.prepare_classifier` make one.

    Attributes:
        model: The Keras model, compiled by the recipe.
        train: The training batches, with the recipe's data dropout.
        valid: The validation batches.
        tokenizer: The tokenizer that made them.
        recipe: Every setting, by keys such as `recipe["training.peak_rate"]`.

    Example:

    ```python
    setup = ud.prepare(source="train.de", target="train.en", steps=2)
    setup.model.fit(setup.train, **setup.fit_arguments())
    translator = setup.finish()
    ```
    """

    def __init__(
        self,
        task: Task,
        tokenizer: Any,
        strategy: tf.distribute.Strategy,
        verbose: bool,
        cache: Path | None = None,
        is_new: bool = True,
    ) -> None:
        self.recipe = recipe = task.recipe
        self.tokenizer = tokenizer
        self._task = task
        self._strategy = strategy
        self._is_chief = replicas.is_chief(strategy)
        self._verbose = verbose
        self._checkpoint: Checkpoint | None = None
        self._seen_texts = task.seen_texts()
        is_float16 = recipe["training.precision"] == _FLOAT16
        blanks_words = recipe.rates.blanks_tokens and recipe.rates.whole_words
        with strategy.scope():
            self.model = task.new_model(
                tokenizer,
                unidrop=recipe.rates,
                word_start_ids=tokenizer.word_start_ids if blanks_words else None,
                seed=recipe["seed"],
                dtype=_FLOAT16 if is_float16 else "float32",
            )
        # It is set before `compile`, as fitting a head goes by it too.
        self.model.precision = _precision(recipe)
        logger.info(
            "Model: %s, %s parameters, %d subwords, %d replica(s).",
            recipe["pretrained"] or recipe["start_from"] or recipe["preset"],
            f"{self.model.count_params():,}",
            tokenizer.vocabulary_size,
            strategy.num_replicas_in_sync,
        )
        logger.info("%s", f"Dropout: {describe_rates(recipe.rates)}. {recipe.reason}".strip())
        self.train, self.valid = task.batches(tokenizer, cache)
        if is_new:
            task.start_model(self.model, self.train)
        if rank := recipe["training.lora"]:
            with strategy.scope():
                self.model.enable_lora(rank, linear_map_names(self.model))
        self.compile()

    def compile(self, **changes: Any) -> None:
        """Compiles the model anew: by the recipe, except for these arguments of its `compile`."""
        options = self.recipe.section("training")
        if changes.get("adversarial") and self.recipe["data.pack"]:  # It needs a row for each text.
            values = {**self.recipe.values, "data.pack": False}
            self.recipe = self._task.recipe = dataclasses.replace(self.recipe, values=values)
            self.train, self.valid = self._task.batches(self.tokenizer, None)
        with self._strategy.scope():
            arguments = {"optimizer": adam(**self.recipe.optimizer), "loss": self._task.loss()}
            arguments |= {name: options[name] for name in STEP_OPTIONS if name in options}
            arguments["precision"] = _precision(self.recipe)
            self.model.compile(**{**arguments, **changes})

    def fit_arguments(
        self,
        *,
        checkpoints: PathLike | None = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> dict[str, Any]:
        """Returns the arguments with which `fit` validates, keeps the best weights, and stops.

        Args:
            checkpoints: A folder from which the same program resumes. By default a temporary one.
            callbacks: Further callbacks.
        """
        recipe = self.recipe
        if checkpoints is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="keras-unidrop-")
        self._checkpoint = Checkpoint(
            self._temporary.name if checkpoints is None else checkpoints,
            every_steps=recipe["training.checkpoint_steps"],
            every_minutes=recipe["training.checkpoint_minutes"],
            keep=recipe["training.keep"],
            monitor=recipe["training.monitor"],
        )
        per_pass = updates_per_pass(self.train, recipe["training.accumulation_steps"])
        budget = Budget(steps=recipe.last_step(per_pass), minutes=recipe.fit_budget["minutes"])
        budget.limits = recipe.budget  # The recipe followed these, rather than the last step.
        ours = [budget, *self._task.metric_callbacks(self.model, self.tokenizer)]
        ours += self._task.training_callbacks(self._checkpoint.directory)
        if recipe.patience:
            ours.append(EarlyStopping(recipe["training.monitor"], patience=recipe.patience))
        if self._is_chief and self._verbose:
            ours.append(ProgressBar(budget.steps, budget.minutes, self._task.unit))
        return {
            "validation_data": self.valid,
            "steps_per_epoch": recipe.validation_interval(per_pass),
            "epochs": 2**31,  # The budget ends the run.
            "callbacks": [*ours, self._checkpoint, *callbacks],
            "verbose": 0,
        }

    def finish(self) -> Any:
        """Returns the `Translator` or `Classifier`, with a float32 copy of the model.

        It has the weights that validate best. A classifier then gets its refitted head, its
        n-grams and its thresholds, where the recipe has them. A worker other than the chief just
        gets the last step's weights.
        """
        if self.model.progress is None:
            raise InputError("The model is not trained yet. Call `setup.model.fit` first.")
        with showing_log(self._verbose):
            *_, last = self.stages()
        return last.predictor

    def stages(self, interrupted: bool = False) -> Iterator[Stage]:
        """Yields the trained model, and then the result of each step after it that succeeds."""
        stage = self._trained(interrupted)
        yield self._announced(stage)
        if interrupted or not self._is_chief:
            return
        try:
            for later in self._task.later_stages(stage, self._validate):
                stage = self._announced(later)
                yield stage
        except Exception as error:  # Whatever it is, it must not cost the user what was trained.
            cause = f"{type(error).__name__}: {error}"
            logger.warning("A step after training failed, and is left out (%s).", cause)
            logger.debug("It failed here:", exc_info=True)

    def _validate(self, model: Any) -> dict[str, float]:
        return validation_scores(self.model, self.valid, model)

    def _announced(self, stage: Stage) -> Stage:
        stage.predictor.seen_texts = self._seen_texts
        if self._is_chief and stage.scores:
            logger.info("%s %s.", stage.note, describe_scores(stage.scores))
        return stage

    def _trained(self, interrupted: bool) -> Stage:
        model, progress, checkpoint = plain_copy(self.model), self.model.progress, self._checkpoint
        record = progress.history[-1] if progress.history and progress.is_recorded else {}
        note = "The model is that of the last step."
        if self._is_chief and checkpoint and checkpoint.has_weights():
            # A scheduler that has sent a signal may not wait for more validation.
            best = {**checkpoint.kept()[0], "count": 1} if interrupted else self._best(checkpoint)
            if interrupted or not self._is_as_good(record, best):
                model.set_weights(checkpoint.average_weights(best["count"]))
                steps = sorted(kept["step"] for kept in checkpoint.kept()[: best["count"]])
                which = "mean of the checkpoints of steps" if steps[1:] else "checkpoint of step"
                record, note = best, f"The model is the {which} {', '.join(map(str, steps))}."
        scores = {name: value for name, value in record.items() if name.startswith("val_")}
        model = merged(model) if self.recipe["training.lora"] else model
        return Stage(self._task.predictor(model, self.tokenizer), scores, note)

    def _best(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Returns the scores and the `count` of the best mean of the best 1, 2, 3, 5 or all."""
        kept = checkpoint.kept()
        trials = [{**kept[0], "count": 1}]
        if counts := sorted({min(n, len(kept)) for n in (2, 3, 5, len(kept))} - {1}):
            model = plain_copy(self.model)
            metric_callbacks = self._task.metric_callbacks(model, self.tokenizer)
        for count in counts:
            model.set_weights(checkpoint.average_weights(count))
            trials.append({"count": count, **self._validate(model)})
            for callback in metric_callbacks:
                callback.on_epoch_end(0, trials[-1])
        return ranked(trials, checkpoint.monitor, checkpoint.mode)[0]

    def _is_as_good(self, last: dict[str, Any], best: dict[str, Any]) -> bool:
        """Whether to stay with the weights that the learning rate's fall to zero ended in."""
        monitor, margin = self.recipe["training.monitor"], 0.0
        if not self.recipe.ends_at_zero or monitor not in last:
            return False
        if monitor == "val_accuracy":
            # One standard error: on few examples, an earlier checkpoint often leads by luck.
            examples = len(self._task.validation_rows())
            margin = (last[monitor] * (1 - last[monitor]) / examples) ** 0.5
        return abs(best[monitor] - last[monitor]) <= margin
