"""The callback that makes `fit` resumable and keeps its best weights."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_unidrop.callbacks import checkpoint_files, checkpoint_identity
from keras_unidrop.callbacks.checkpoint_files import (
    NamedArrays,
    NamedVariables,
    state_by_name,
    weights_by_name,
)
from keras_unidrop.errors import DivergedError, InputError
from keras_unidrop.training.progress import Progress, ranked, require_log
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike, remove_partial

logger = logging.getLogger(__name__)

_CHECK_STEPS = 20  # A loss that is no longer finite is noticed within so many steps.


class Checkpoint(keras.callbacks.Callback):
    """Saves the whole state of `fit`, and resumes from it when the same program runs again.

    `latest.npz` holds the weights, the optimizer, the noise counters and `model.progress`. It is
    replaced atomically at each epoch's end and in between as set here. Ctrl-C and SIGTERM save
    it and raise `TrainingInterrupted`. A loss that is not finite raises `DivergedError` and
    leaves it as it was. Only the chief reads and writes the folder.

    At each epoch's end the weights also go to `step-N.npz`, of which the best `keep` stay.

    Args:
        directory: The folder. One that holds a run on other data or settings is refused. Only
            with other `epochs`, or another `Budget`, may the dropouts and the warm-up change too.
        every_steps: Also save after each so many updates.
        every_minutes: Also save when this long has passed since the last save.
        keep: How many epochs' weights to keep.
        monitor: The log that ranks them, such as `"val_loss"`. With `None`, newer is better.
        mode: `"min"`, `"max"` or `"auto"`, which minimises losses and errors only.

    Example:

    ```python
    checkpoint = ud.callbacks.Checkpoint("checkpoints", monitor="val_loss", keep=3)
    model.fit(train, validation_data=valid, epochs=20, callbacks=[checkpoint])
    model.set_weights(checkpoint.average_weights())
    ```
    """

    reads_history = True
    restores_state = True

    def __init__(
        self,
        directory: PathLike,
        *,
        every_steps: int | None = None,
        every_minutes: float | None = 5.0,
        keep: int = 5,
        monitor: str | None = None,
        mode: str = "auto",
    ) -> None:
        super().__init__()
        self.directory = Path(directory)
        self.every_steps = every_steps
        self.every_minutes = every_minutes
        if every_steps is not None:
            checks.check_integer("every_steps", every_steps)
        if every_minutes is not None:
            checks.check_number("every_minutes", every_minutes)
        self.keep = checks.check_integer("keep", keep)
        self.monitor = monitor
        self.mode = checks.check_choice("mode", mode, ("auto", "min", "max"))
        self._latest = self.directory / "latest.npz"
        self._identity: dict[str, Any] | None = None

    def kept(self) -> list[dict[str, Any]]:
        """Returns the history records of the kept weights, best first."""
        history = self.model.progress.history
        return ranked(history, self.monitor, self.mode)[: self.keep]

    def has_weights(self) -> bool:
        """Whether a call of `fit` with this callback has kept any weights."""
        return self._identity is not None and bool(self.kept())

    def best_weights(self) -> list[np.ndarray]:
        """Returns the best kept weights, for `model.set_weights`."""
        return self.average_weights(1)

    def average_weights(self, count: int | None = None) -> list[np.ndarray]:
        """Returns the mean of the best `count` kept weights, or of all. Call it on the chief."""
        paths = [self._weights_path(record) for record in self.kept()[:count]]
        paths = [path for path in paths if path.exists()]  # `keep` may have been lower before.
        if not paths:
            raise InputError(f"{self.directory} holds no weights yet: no epoch has ended.")
        best = self._read_weights(paths[0])
        totals = [array.astype("float64") for array in best]
        for path in paths[1:]:
            for total, array in zip(totals, self._read_weights(path), strict=True):
                total += array
        return [
            (total / len(paths)).astype(array.dtype) if array.dtype.kind == "f" else array
            for total, array in zip(totals, best, strict=True)
        ]

    def _read_weights(self, path: Path) -> list[np.ndarray]:
        weights = weights_by_name(self.model)
        arrays = self._match(weights, checkpoint_files.read(path))
        return [arrays[name] for name in weights]

    @contextlib.contextmanager
    def resume(
        self, data_fingerprint: Any, steps_per_epoch: int | None, budget: list[Any]
    ) -> Iterator[None]:
        """Restores the saved state, and listens for signals. `fit` calls it around its loop."""
        from keras_unidrop.training.tf_backend import replicas  # It needs TensorFlow.

        strategy = self.model.distribute_strategy
        self._writes = replicas.is_chief(strategy)
        found = self._writes and self._latest.exists()
        content = replicas.from_chief(strategy, self._latest.read_bytes() if found else b"")
        stored = checkpoint_files.read(self._latest, content) if content else None
        self._identity = checkpoint_identity.identify_fit(
            self.model, data_fingerprint, steps_per_epoch
        )
        self._budget = budget
        self._state = state_by_name(self.model)
        if stored:
            self._restore(stored)
        del content, stored
        if self._writes:
            self.directory.mkdir(parents=True, exist_ok=True)
            remove_partial(self.directory)
        self._saved_at = self.model.progress.seconds
        self._saved_step = self.model.progress.step
        with _noting_signals(self.model.progress):
            yield

    def _restore(self, stored: checkpoint_files.Stored) -> None:
        may_differ = [*stored.header.get("may_differ", ())]
        if stored.header.get("budget") != self._budget:
            may_differ += checkpoint_identity.FOLLOW_THE_BUDGET
        found = checkpoint_identity.differences(self._identity or {}, stored.header["identity"])
        if "data" in found and "data" in may_differ:  # A run counts its epochs in batches.
            may_differ.append("steps_per_epoch")
        if refused := [name for name in found if name not in may_differ]:
            raise self._another_run(refused[0])
        compiled_rate = _plain_rate(self.model)
        for name, array in self._match(self._state, stored).items():
            self._state[name].assign(array)
        if (rate := _plain_rate(self.model)) != compiled_rate:
            logger.warning("Going on at the checkpoint's learning rate, %g.", rate)
        vars(self.model.progress).update(stored.header["progress"], stop_signal=0)
        if "data" in found:  # The place in the earlier batches means nothing in these.
            self.model.progress.data_position = 0
        if "steps_per_epoch" in found:  # The epoch starts again, as it may be shorter now.
            vars(self.model.progress).update(epoch_step=0, epoch_labels=0.0, epoch_loss=0.0)
        logger.info("Resuming from step %d.", self.model.progress.step)
        if found:
            logger.warning("From here on, the run differs in its %s.", ", ".join(found))

    def _match(self, variables: NamedVariables, stored: checkpoint_files.Stored) -> NamedArrays:
        arrays = checkpoint_files.match(variables, stored)
        if arrays is None:
            raise self._another_run("variables")
        return arrays

    def _another_run(self, difference: str) -> InputError:
        return InputError(
            f"{self.directory} holds another run: it differs in its {difference}. "
            "Use another folder, or delete this one to start afresh."
        )

    def on_train_begin(self, logs: dict | None = None) -> None:
        if keras.config.backend() != "tensorflow":
            raise ValueError(
                "Checkpoint needs Keras's TensorFlow backend. On this one, use "
                "keras.callbacks.BackupAndRestore."
            )
        if self._identity is None:
            raise ValueError("Checkpoint needs a model with keras_unidrop.training.TrainerMixin.")

    def wants_batch_logs(self) -> bool:
        """Tells `fit` to bring the progress up to date, to check its loss or to save it."""
        return self._is_check_step() or self._is_time_to_save()

    def _is_save_step(self) -> bool:
        return bool(self.every_steps and self.model.progress.step % self.every_steps == 0)

    def _is_check_step(self) -> bool:
        """All workers must raise at the same step, so this goes by no clock."""
        return self._is_save_step() or self.model.progress.step % _CHECK_STEPS == 0

    def _is_time_to_save(self) -> bool:
        """It goes by the progress's clock, which stands still from `wants_batch_logs` on."""
        minutes = (self.model.progress.seconds - self._saved_at) / 60
        return bool(self.every_minutes and minutes >= self.every_minutes)

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        loss = self.model.progress.epoch_loss
        if self._is_check_step():
            self._check_loss(loss)
        if math.isfinite(loss) and (self._is_save_step() or self._is_time_to_save()):
            self._save()

    def _check_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._diverged("loss is")

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self._check_loss((logs or {}).get("loss", 0.0))
        history = self.model.progress.history
        require_log(history, self.monitor, "Checkpoint")
        if not self._writes:
            return
        # An epoch that was cut short may be taken up again, so it pushes no other one out.
        whole = [record for record in history if not record.get("partial")]
        wanted = self.kept() + ranked(whole, self.monitor, self.mode)[: self.keep]
        if history[-1] in wanted:
            weights = _values(weights_by_name(self.model))
            checkpoint_files.write(self._weights_path(history[-1]), weights, {})
        self._save()
        for path in set(self.directory.glob("step-*.npz")) - set(map(self._weights_path, wanted)):
            path.unlink()

    def on_train_end(self, logs: dict | None = None) -> None:
        if self.model.progress.step != self._saved_step:
            self._check_loss(self.model.progress.epoch_loss)
            self._save()

    def _save(self) -> None:
        if self._writes:
            arrays = _values(self._state)
            if not all(np.isfinite(a).all() for a in arrays.values() if a.dtype.kind == "f"):
                raise self._diverged("weights are")
            header = {
                "identity": self._identity,
                "budget": self._budget,
                "progress": dataclasses.asdict(self.model.progress),
            }
            checkpoint_files.write(self._latest, arrays, header)
        self._saved_at = self.model.progress.seconds
        self._saved_step = self.model.progress.step

    def _diverged(self, subject: str) -> DivergedError:
        left = f"The checkpoint of step {self._saved_step} in {self.directory} is untouched."
        return DivergedError(
            f"The {subject} not finite at step {self.model.progress.step}. "
            f"{left if self._saved_step else 'Nothing was saved.'} "
            "Try a lower learning rate, a longer warm-up or gradient clipping."
        )

    def _weights_path(self, record: dict[str, Any]) -> Path:
        return self.directory / f"step-{record['step']:08d}.npz"


def _values(variables: NamedVariables) -> NamedArrays:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def _plain_rate(model: keras.Model) -> float | None:
    rate = getattr(model.optimizer, "inner_optimizer", model.optimizer).get_config()[
        "learning_rate"
    ]
    return None if isinstance(rate, dict) else rate


@contextlib.contextmanager
def _noting_signals(progress: Progress) -> Iterator[None]:
    """Turns the first Ctrl-C or SIGTERM into a request to stop. A second Ctrl-C acts at once."""

    def note(number: int, frame: object) -> None:
        if progress.stop_signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        progress.stop_signal = int(number)

    can_listen = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if can_listen else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
