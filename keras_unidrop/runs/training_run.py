"""One run, from settings to a run folder, by way of the public pipeline, `fit` and callbacks."""

import contextlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
import yaml

from keras_unidrop import callbacks as our_callbacks
from keras_unidrop.errors import DivergedError, InputError, TrainingInterrupted
from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.recipe.rates import describe_rates
from keras_unidrop.recipe.schedules import SCHEDULES
from keras_unidrop.runs.folder_lock import locked
from keras_unidrop.runs.identity import holds_this_run, identity_of, upgraded
from keras_unidrop.runs.progress_bar import ProgressBar
from keras_unidrop.runs.records import Records
from keras_unidrop.runs.selection import select_weights
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.settings.resolve import flatten
from keras_unidrop.settings.schemas import BUDGETS
from keras_unidrop.storage import run_folder
from keras_unidrop.training import adam
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.trainer import STEP_OPTIONS
from keras_unidrop.utils.files import remove_partial, write_atomically

logger = logging.getLogger(__name__)

# With no budget and no end to its schedule, a run goes on until validation stops improving.
_DEFAULT_PATIENCE = 10
_VALIDATION_STEPS = (100, 1000)


def updates_per_pass(batches: tf.data.Dataset, accumulation_steps: int) -> int:
    """Returns how many updates one pass over the batches makes."""
    return -(-len(batches) // accumulation_steps)


def last_step(steps: int | None, epochs: int | None, per_pass: int) -> int | None:
    """Returns the update at which the nearer of the two budgets ends, if there is either."""
    return min((n for n in (steps, epochs and epochs * per_pass) if n), default=None)


class Run:
    """A run that holds its folder and has its data, tokenizer and model ready."""

    def __init__(
        self,
        folder: Path,
        task: Task,
        strategy: tf.distribute.Strategy,
        stack: contextlib.ExitStack,
    ) -> None:
        self._folder = folder
        self._task = task
        self._options = task.settings["training"]
        self._strategy = strategy
        self._is_chief = replicas.is_chief(strategy)
        self._is_new = True
        self._tokenizer = self._share_tokenizer(stack)
        self._schedule_ends = SCHEDULES[self._options["schedule"]].ends_with_training
        self._model = self._build_model()
        cache = folder / run_folder.CACHE if self._is_chief else None
        self._train, self._valid = task.batches(self._tokenizer, cache)
        if self._is_new:
            task.start_model(self._model, self._train)

    def _share_tokenizer(self, stack: contextlib.ExitStack) -> Any:
        """Lets the chief take the folder. The other workers get its tokenizer, or its refusal."""
        proto, problem = b"", ""
        if self._is_chief:
            try:
                stack.enter_context(locked(self._folder))
                proto = self._open_folder().proto
            except InputError as error:
                problem = str(error)
        if shared := replicas.from_chief(self._strategy, problem.encode(errors="replace")):
            raise InputError(problem or shared.decode())
        # What the recipe chose may depend on the folder and on the chief's cores.
        chosen = {"settings": flatten(self._task.settings), "is_new": self._is_new}
        chosen = json.loads(replicas.from_chief(self._strategy, json.dumps(chosen).encode()))
        self._task.set_automatic(chosen["settings"])
        self._is_new = chosen["is_new"]
        return self._task.tokenizer_from(replicas.from_chief(self._strategy, proto))

    def _open_folder(self) -> Any:
        folder, task = self._folder, self._task
        header = run_folder.header_of(folder) or {}
        if "training" in header and run_folder.has_results(folder):
            task.keep_stored_recipe(
                upgraded(task.kind, header["training"]), header.get("automatic")
            )
        identity = identity_of(task.kind, task.settings, task.input_digests())
        if holds_this_run(folder, task.kind, identity):
            self._is_new = False
            tokenizer = run_folder.open_tokenizer(folder)
        else:
            tokenizer = task.new_tokenizer()
            run_folder.start(
                folder,
                task.kind,
                tokenizer,
                task.predictor_settings(),
                training=identity,
                automatic=sorted(task.automatic),
            )
        remove_partial(folder)
        write_atomically(folder / run_folder.CONFIG, yaml.safe_dump(task.settings, sort_keys=False))
        return tokenizer

    def _build_model(self) -> Any:
        task, options = self._task, self._options
        blanks_words = task.rates.blanks_tokens and task.rates.whole_words
        with self._strategy.scope():
            model = task.new_model(
                self._tokenizer,
                unidrop=task.rates,
                word_start_ids=self._tokenizer.word_start_ids if blanks_words else None,
                seed=task.settings["seed"],
                dtype=options["precision"],
            )
            names = (
                "peak_rate",
                "warmup_steps",
                "schedule",
                "weight_decay",
                "decay_vectors",
                "clip_norm",
            )
            optimizer = adam(**{name: options[name] for name in names})
            step = {name: options[name] for name in STEP_OPTIONS if name in options}
            model.compile(optimizer, task.loss(), **step)
        logger.info(
            "Model: %s, %s parameters, %d subwords, %d replica(s).",
            task.settings.get("pretrained")
            or task.settings["start_from"]
            or task.settings["preset"],
            f"{model.count_params():,}",
            self._tokenizer.vocabulary_size,
            self._strategy.num_replicas_in_sync,
        )
        logger.info(
            "Dropout: %s.%s", describe_rates(task.rates), f" {task.reason}" if task.reason else ""
        )
        return model

    def train(self, callbacks: list[keras.callbacks.Callback], verbose: bool) -> Any:
        """Runs `fit` to the end of the budget and writes the model."""
        options = self._options
        per_pass = updates_per_pass(self._train, options["accumulation_steps"])
        fewest, most = _VALIDATION_STEPS
        interval = options["validate_every"] or min(-(-fewest // per_pass) * per_pass, most)
        checkpoint = our_callbacks.Checkpoint(
            self._folder / run_folder.CHECKPOINTS,
            every_steps=options["checkpoint_steps"],
            every_minutes=options["checkpoint_minutes"],
            keep=options["keep"],
            monitor=options["monitor"],
        )
        try:
            self._model.fit(
                self._train,
                validation_data=self._valid,
                steps_per_epoch=interval,
                epochs=2**31,  # The budget ends the run.
                callbacks=[*self._callbacks(per_pass, verbose), checkpoint, *callbacks],
                verbose=0,
            )
        except TrainingInterrupted:
            self._finish(checkpoint, interrupted=True)
            step = self._model.progress.step
            logger.warning("Stopped at step %d and saved. The same command resumes.", step)
            raise
        except DivergedError:
            if self._is_chief and checkpoint.kept():  # The same command would diverge again.
                self._finish(checkpoint, interrupted=True)
                logger.warning("The best model so far is saved. Other settings need another --out.")
            raise
        return self._finish(checkpoint, interrupted=False)

    def _callbacks(self, steps_per_pass: int, verbose: bool) -> list[keras.callbacks.Callback]:
        options = self._options
        steps = last_step(options["steps"], options["epochs"], steps_per_pass)
        patience = options["patience"]
        if not any(options[name] for name in BUDGETS):
            steps = self._task.default_steps(steps_per_pass)
            patience = patience or (None if self._schedule_ends else _DEFAULT_PATIENCE)
        budget = {"steps": steps, "minutes": options["minutes"]}
        chosen: list[keras.callbacks.Callback] = [our_callbacks.Budget(**budget)]
        chosen += self._task.metric_callbacks(self._model, self._tokenizer)
        if patience:
            chosen.append(our_callbacks.EarlyStopping(options["monitor"], patience=patience))
        if self._is_chief:
            chosen.append(Records(self._folder))
            if verbose:
                chosen.append(ProgressBar(**budget, unit=self._task.unit))
            if options["tensorboard"]:
                log_dir = str(self._folder / run_folder.TENSORBOARD)
                chosen.append(keras.callbacks.TensorBoard(log_dir, write_graph=False))
        return chosen

    def _last_weights_margin(self) -> float | None:
        """Returns by how much a checkpoint must beat the weights that a schedule ended with."""
        if not self._schedule_ends:
            return None
        if self._options["monitor"] != "val_accuracy":
            return 0.0
        # One standard error: on few examples, an earlier checkpoint often leads by luck.
        accuracy = self._model.progress.history[-1]["val_accuracy"]
        return (accuracy * (1 - accuracy) / len(self._task.validation_rows())) ** 0.5

    def _finish(self, checkpoint: our_callbacks.Checkpoint, interrupted: bool) -> Any:
        model, settings = plain_copy(self._model), dict[str, Any]()
        if self._is_chief:
            if checkpoint.kept() and interrupted:  # A scheduler may not wait for more validation.
                model.set_weights(checkpoint.best_weights())
            elif checkpoint.kept():
                metric_callbacks = self._task.metric_callbacks(model, self._tokenizer)
                select_weights(
                    model, checkpoint, self._valid, metric_callbacks, self._last_weights_margin()
                )
                model = plain_copy(model)  # Uncompiled, so that no optimizer is saved.
            if not interrupted:
                model, settings = self._task.finish_model(model, self._tokenizer)
            if self._model.progress.step:
                run_folder.write_model(self._folder, model)
            if settings:
                self._add_to_header(settings)
            if not interrupted:
                shutil.rmtree(self._folder / run_folder.CACHE, ignore_errors=True)
        return self._task.predictor(model, self._tokenizer, **settings)

    def _add_to_header(self, settings: dict[str, Any]) -> None:
        header = run_folder.header_of(self._folder) or {}
        header["settings"] |= settings
        write_atomically(self._folder / run_folder.HEADER, json.dumps(header, indent=2) + "\n")
