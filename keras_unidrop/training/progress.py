"""How far a call to `fit` has come."""

import dataclasses
import math
from typing import Any


@dataclasses.dataclass
class Progress:
    """The state of `fit` that is not in a variable. Callbacks read it as `model.progress`.

    Attributes:
        step: Optimizer updates so far.
        epoch: Finished epochs.
        epoch_step: Updates in the current epoch.
        data_epoch: Finished passes over the data. It differs from `epoch` under
            `steps_per_epoch`.
        data_position: Batches taken from the current pass.
        shuffle_seed: What orders arrays that were passed to `fit`.
        token_count: The target tokens trained on so far, or a classifier's examples.
        epoch_labels: How many were in the current epoch.
        epoch_loss: Their mean loss.
        seconds: Wall time spent in `fit`, over all restarts.
        history: One record for each epoch's end: its logs, and `epoch`, `step` and `seconds`.
            The record of an epoch that was cut short has `partial` set, and goes when that
            epoch is taken up again.
        stop_signal: The number of the signal that asked the run to stop, or 0.
    """

    step: int = 0
    epoch: int = 0
    epoch_step: int = 0
    data_epoch: int = 0
    data_position: int = 0
    shuffle_seed: int = 0
    token_count: float = 0.0
    epoch_labels: float = 0.0
    epoch_loss: float = 0.0
    seconds: float = 0.0
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    stop_signal: int = 0

    @property
    def is_recorded(self) -> bool:
        """Whether `history` reaches the latest step."""
        return self.step == (self.history[-1]["step"] if self.history else 0)

    def forget_partial_epoch(self) -> None:
        """Removes the record of an epoch that was cut short."""
        if self.history and self.history[-1].get("partial"):
            self.history.pop()


def ranked(history: list[dict[str, Any]], monitor: str | None, mode: str) -> list[dict[str, Any]]:
    """Returns the records that hold `monitor`, best first, or newest first with no `monitor`."""
    if monitor is None:
        return history[::-1]
    if mode == "auto":
        mode = "min" if "loss" in monitor or "error" in monitor else "max"
    sign = 1 if mode == "min" else -1
    scored = [record for record in history if math.isfinite(record.get(monitor, math.nan))]
    return sorted(scored, key=lambda record: sign * record[monitor])


def require_log(history: list[dict[str, Any]], monitor: str | None, asker: str) -> None:
    """Raises if `monitor` is not logged, unless validation may simply not have run yet."""
    if monitor is None or any(monitor in record for record in history):
        return
    names = sorted({name for record in history for name in record})
    if not monitor.startswith("val_") or "val_loss" in names:
        raise ValueError(f"{asker} monitors {monitor!r}, which is not among the logs: {names}")
