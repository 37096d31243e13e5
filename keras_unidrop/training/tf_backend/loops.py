"""`fit`, `evaluate` and `predict` on TensorFlow, with Keras's arguments and callbacks.

Keras's own loops do not run on several workers, cap every epoch at the first one's length, and
cannot start inside an epoch.
"""

import contextlib
import itertools
import logging
import random
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_unidrop.errors import TrainingInterrupted
from keras_unidrop.training.progress import (
    EpochLogs,
    Logs,
    Progress,
    RecordEpoch,
    listed_callbacks,
    with_epoch_records,
)
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.training.tf_backend.batches import (
    Batches,
    Feed,
    as_batches,
    check_workers_agree,
    split_arrays,
)
from keras_unidrop.training.tf_backend.ending import Agreement, Horizon
from keras_unidrop.training.tf_backend.steps import steps_of
from keras_unidrop.utils.keras_internals import backed_up_epoch

logger = logging.getLogger(__name__)


def fit(
    model: keras.Model,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool = True,
    class_weight: Mapping[int, float] | None = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | Collection[int] = 1,
) -> keras.callbacks.History:
    """See `keras.Model.fit`."""
    _require_compiled(model, "fit")
    if validation_split and validation_data is None:
        kept, validation_data = split_arrays(x, y, sample_weight, validation_split)
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(kept)
    listed = listed_callbacks(callbacks)
    checkpoints = list(filter(_restores_state, listed))
    batches = as_batches(x, y, sample_weight, batch_size, shuffle)
    validation = None
    if validation_data is not None:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
        validation = as_batches(inputs, labels, weights, validation_batch_size or batch_size)

    epochs = _capped("epochs", epochs, keras.config.max_epochs())
    steps_per_epoch = _capped_steps(steps_per_epoch, batches)
    run = _Fit(model, Feed(model, batches, class_weight), steps_per_epoch, initial_epoch)
    ordered = with_epoch_records(listed)
    hooks = _callback_list(model, ordered, verbose, run.epoch_steps, epochs=epochs)

    model.stop_training = False
    model.progress = run.progress
    with contextlib.ExitStack() as stack:
        if not model.built:
            steps_of(model).build(batches.peek(), metrics=False)
        steps_of(model).build_optimizer()
        budget = [int(epochs), *(each.limits for each in listed if hasattr(each, "limits"))]
        for checkpoint in checkpoints:
            stack.enter_context(checkpoint.resume(batches.fingerprint(), steps_per_epoch, budget))
        hooks.on_train_begin()
        horizon = Horizon(model, epochs, run.epoch_steps, listed)
        stack.callback(horizon.clear)
        logs = None
        for epoch in run.epochs(epochs, Agreement(model, horizon, listed)):
            hooks.on_epoch_begin(epoch)
            logs = run.train_epoch(hooks)
            if logs is None:
                break
            if validation is not None and _is_due(epoch + 1, validation_freq):
                results = _evaluate(model, validation, validation_steps, hooks)
                logs.update({f"val_{name}": value for name, value in results.items()})
            run.close_epoch()
            hooks.on_epoch_end(epoch, logs)
        if not run.progress.stop_signal:  # A checkpoint needs the weights, not their average.
            with model.distribute_strategy.scope():
                model.optimizer.finalize_variable_values(model.trainable_weights)
        hooks.on_train_end(logs)
    if run.progress.stop_signal:
        raise TrainingInterrupted(run.progress.stop_signal)
    return model.history


def _restores_state(callback: keras.callbacks.Callback) -> bool:
    """Whether it is a `Checkpoint`. That class imports this package, so it is not named here."""
    return getattr(callback, "restores_state", False)


class _Fit:
    """Moves a model and its `Progress` through the epochs of one call to `fit`."""

    def __init__(
        self, model: keras.Model, feed: Feed, steps_per_epoch: int | None, initial_epoch: int
    ) -> None:
        self._model = model
        self._feed = feed
        self._wrap = steps_per_epoch is not None
        self._complete = False
        self._clock = time.monotonic()
        self.epoch_steps = steps_per_epoch or feed.steps_per_pass
        seed = replicas.from_chief(model.distribute_strategy, random.randbytes(4))
        self.progress = Progress(shuffle_seed=int.from_bytes(seed))
        if model.progress is not None:  # A second `fit` must not repeat the first one's noise.
            is_in_a_pass = model.progress.data_position > 0
            self.progress.data_epoch = model.progress.data_epoch + is_in_a_pass
        self._skip_to(initial_epoch)

    def _skip_to(self, epoch: int) -> None:
        if epoch > self.progress.epoch:
            self.progress.epoch = epoch
            self.progress.data_epoch = max(self.progress.data_epoch, epoch)

    def epochs(self, end: int, agreement: Agreement) -> Iterator[int]:
        """Yields the epochs that are left. One that was cut short is validated even at a stop."""
        self._agreement = agreement
        self._skip_to(backed_up_epoch(self._model))
        while self.progress.epoch < end:
            stops = agreement.should_stop(self.progress)
            if stops and (self.progress.is_recorded or agreement.signalled):
                return
            yield self.progress.epoch

    def train_epoch(self, hooks: keras.callbacks.CallbackList) -> Logs | None:
        """Trains to the epoch's end or a stop. Returns its logs, or `None` to end at once."""
        model, progress = self._model, self.progress
        model.reset_metrics()
        running = EpochLogs(progress)
        stopping = model.stop_training
        behind = self._steps_without_update()
        ran_out = False
        while not stopping and progress.epoch_step != self.epoch_steps:
            group = self._feed.take(progress, wrap=self._wrap)
            if not group:
                ran_out = True
                break
            progress.forget_partial_epoch()
            hooks.on_train_batch_begin(progress.epoch_step)
            results = steps_of(model).train(group)
            progress.step += 1
            progress.epoch_step += 1
            self._tick()
            running.update(*results, hooks.callbacks)
            hooks.on_train_batch_end(progress.epoch_step - 1, running.values)
            stopping = self._agreement.is_due(progress) and self._agreement.should_stop(progress)
        running.read()
        logs = running.values
        if (ran_out and self._wrap) or (not stopping and progress.epoch_step == 0):
            if progress.step == 0:
                raise ValueError("The training data has no batches.")
            warnings.warn("The training data ran out, so training stops here.", stacklevel=5)
            model.stop_training = True
        self._complete = ran_out or progress.epoch_step == self.epoch_steps
        if self._agreement.signalled or progress.epoch_step == 0:
            return None
        if skipped := self._steps_without_update() - behind:
            logs["skipped_updates"] = skipped
            # Loss scaling finds its scale by overflowing now and then.
            is_usual = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
            message = "Skipped %d update(s), which had no labels or a gradient that is not finite."
            logger.log(logging.INFO if is_usual else logging.WARNING, message, skipped)
        return {**logs, "loss": progress.epoch_loss}

    def _steps_without_update(self) -> int:
        """The optimizer does not count a skipped update. Only differences of this have meaning."""
        return self.progress.step - int(self._model.optimizer.iterations.numpy())

    def close_epoch(self) -> None:
        """Moves the progress past an epoch that was trained to its end."""
        progress = self.progress
        self._tick()
        if not self._complete:
            return
        if not self._wrap and progress.data_position:
            self._feed.end_pass(progress)
        progress.epoch += 1
        progress.epoch_step = 0
        progress.epoch_labels = progress.epoch_loss = 0.0

    def _tick(self) -> None:
        now = time.monotonic()
        self.progress.seconds += now - self._clock
        self._clock = now


def evaluate(
    model: keras.Model,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: int | str = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    return_dict: bool = False,
) -> Any:
    """See `keras.Model.evaluate`."""
    _require_compiled(model, "evaluate")
    batches = as_batches(x, y, sample_weight, batch_size)
    hooks = _callback_list(model, callbacks, verbose, steps or batches.length)
    logs = _evaluate(model, batches, steps, hooks)
    if return_dict:
        return logs
    values = [logs[name] for name in dict.fromkeys([*model.get_metrics_result(), *logs])]
    return values[0] if len(values) == 1 else values


def _evaluate(
    model: keras.Model, batches: Batches, steps: int | None, hooks: keras.callbacks.CallbackList
) -> Logs:
    model.stop_evaluating = False
    hooks.on_test_begin()
    model.reset_metrics()
    logs = None
    for index, batch in _numbered(model, batches, steps):
        hooks.on_test_batch_begin(index)
        logs = steps_of(model).test(batch)
        hooks.on_test_batch_end(index, logs)
        if model.stop_evaluating:
            break
    if logs is None:
        raise ValueError("The data to evaluate has no batches.")
    logs = {name: float(v) if np.ndim(v) == 0 else np.asarray(v) for name, v in logs.items()}
    hooks.on_test_end(logs)
    return logs


def predict(
    model: keras.Model,
    x: Any,
    batch_size: int | None = None,
    verbose: int | str = "auto",
    steps: int | None = None,
    callbacks: Any = None,
) -> Any:
    """See `keras.Model.predict`."""
    batches = as_batches(x, batch_size=batch_size)
    hooks = _callback_list(model, callbacks, verbose, steps or batches.length)
    model.stop_predicting = False
    hooks.on_predict_begin()
    outputs = []
    for index, batch in _numbered(model, batches, steps):
        hooks.on_predict_batch_begin(index)
        outputs.append(keras.tree.map_structure(np.asarray, steps_of(model).predict(batch)))
        hooks.on_predict_batch_end(index, {"outputs": outputs[-1]})
        if model.stop_predicting:
            break
    hooks.on_predict_end()
    if not outputs:
        raise ValueError("The data to predict on has no batches.")
    return keras.tree.map_structure(lambda *parts: _join(parts), *outputs)


def _join(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    """Concatenates batches. Those padded to a shorter length than others are filled with zeros."""
    widest = np.max([part.shape for part in parts], axis=0)
    widest[0] = 0
    gaps = (np.maximum(widest - part.shape, 0) for part in parts)
    return np.concatenate(
        [np.pad(part, [(0, n) for n in gap]) for part, gap in zip(parts, gaps, strict=True)]
    )


def _numbered(model: keras.Model, batches: Batches, steps: int | None) -> Iterator[tuple[int, Any]]:
    for index, batch in enumerate(itertools.islice(batches.read(), _capped_steps(steps, batches))):
        if index == 0:
            check_workers_agree(model.distribute_strategy, batch)
        yield index, batch


def _callback_list(
    model: keras.Model, callbacks: Any, verbose: int | str, steps: int | None, epochs: int = 0
) -> keras.callbacks.CallbackList:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks
    listed = listed_callbacks(callbacks)
    return keras.callbacks.CallbackList(
        listed,
        add_history=any(isinstance(callback, RecordEpoch) for callback in listed),
        add_progbar=verbose != 0 and replicas.is_chief(model.distribute_strategy),
        model=model,
        verbose=verbose,
        epochs=epochs or 1,
        steps=steps,
    )


def _capped(name: str, value: Any, limit: int | None) -> Any:
    """Applies one of the limits in `keras.config`, which are for trying a program out."""
    if limit and (value is None or value > limit):
        warnings.warn(f"Limiting {name} to {limit}", stacklevel=2)
        return limit
    return value


def _capped_steps(steps: int | None, batches: Batches) -> int | None:
    whole = steps or batches.length
    capped = _capped("steps_per_epoch", whole, keras.config.max_steps_per_epoch())
    return steps if capped == whole else capped


def _is_due(epoch: int, frequency: int | Collection[int]) -> bool:
    return epoch % frequency == 0 if isinstance(frequency, int) else epoch in frequency


def _require_compiled(model: keras.Model, method: str) -> None:
    if not model.compiled:
        raise ValueError(f"Call `compile()` before `{method}()`.")
