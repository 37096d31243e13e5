"""What a run tells of itself: its log, its progress bar, its metrics file and its loss curves."""

import collections
import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure
from tqdm import tqdm

from keras_unidrop.runs.tasks.base import Stage
from keras_unidrop.storage import run_folder
from keras_unidrop.utils.context import logging_to
from keras_unidrop.utils.files import atomically, write_atomically

_DRAW_SECONDS, _LOG_SECONDS = 0.25, 30
_RECENT_DRAWS = 100


def describe_scores(scores: Mapping[str, float]) -> str:
    """Lists scores, as in "loss 2.310, val_loss 2.545"."""
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            tqdm.write(record.getMessage(), file=sys.stderr)
        else:  # A warning goes where the program sends its others.
            logging.getLogger().handle(record)


def showing_log(verbose: bool) -> contextlib.AbstractContextManager:
    """Shows what the package logs meanwhile, unless the program has seen to that itself."""
    logger = logging.getLogger("keras_unidrop")
    if not verbose or logger.level != logging.NOTSET or logger.isEnabledFor(logging.INFO):
        return contextlib.nullcontext()
    return logging_to(_AboveTheBar())


class ProgressBar(keras.callbacks.Callback):
    """Shows the step, the loss, its `unit` a second and the time left of the nearer budget.

    It is a bar on a terminal and in a notebook, and a line now and then in a log file.
    """

    def __init__(self, steps: int | None, minutes: float | None, unit: str) -> None:
        super().__init__()
        self._unit = unit
        self._steps = steps
        self._seconds = minutes and 60 * minutes
        self._bar: tqdm | None = None
        self._logged_at = time.monotonic()
        # (seconds, step, tokens) after recent steps, so that compiling does not count.
        self._recent: collections.deque = collections.deque(maxlen=_RECENT_DRAWS)

    def wants_batch_logs(self) -> bool:
        """Tells `fit` whether the bar is drawn after this step."""
        progress = self.model.progress
        is_last = progress.step == self._steps or progress.seconds >= (self._seconds or math.inf)
        if len(self._recent) < 2 or is_last:
            return True
        return progress.seconds >= self._recent[-1][0] + _DRAW_SECONDS

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        if not self.wants_batch_logs():
            return
        progress = self.model.progress
        self._recent.append((progress.seconds, progress.step, progress.token_count))
        if len(self._recent) < 2:
            return
        seconds, steps, tokens = (
            b - a for a, b in zip(self._recent[0], self._recent[-1], strict=True)
        )
        shares, left = [], []
        if self._steps:
            shares.append(progress.step / self._steps)
            left.append((self._steps - progress.step) * seconds / steps)
        if self._seconds:
            shares.append(progress.seconds / self._seconds)
            left.append(self._seconds - progress.seconds)
        rate = tokens / seconds
        status = (
            f"step {progress.step}, loss {progress.epoch_loss:.3f}, "
            f"{rate:,.{0 if rate >= 10 else 1}f} {self._unit}/s, "
            f"{tqdm.format_interval(max(0, min(left)))} left"
        )
        self._show(min(1.0, max(shares)), status)

    def _show(self, share: float, status: str) -> None:
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            if self._bar is None:
                layout = "{percentage:3.0f}% |{bar}| {desc}"
                self._bar = tqdm(total=1.0, bar_format=layout, miniters=0, dynamic_ncols=True)
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(share - self._bar.n)
        elif share == 1 or time.monotonic() - self._logged_at >= _LOG_SECONDS:
            print(f"{share:4.0%} {status}", file=sys.stderr, flush=True)
            self._logged_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        scores = describe_scores(logs or {})
        tqdm.write(f"Step {self.model.progress.step}: {scores}", file=sys.stderr)

    def on_train_end(self, logs: dict | None = None) -> None:
        if self._bar is not None:
            self._bar.close()


class Records(keras.callbacks.Callback):
    """Writes the metrics file and the loss curves into a run folder.

    It rewrites both from `progress.history`, so that a restart neither repeats nor loses a line.
    """

    reads_history = True

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def on_train_begin(self, logs: dict | None = None) -> None:
        if self.model.progress.history:
            self.on_epoch_end(self.model.progress.epoch)

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self._write_metrics(self._history())
        with atomically(self._folder / run_folder.CURVES) as partial:
            _curves(self._history()).savefig(partial, dpi=120)

    def add_final(self, stage: Stage) -> None:
        """Ends the metrics file with the scores of the model that was stored."""
        if stage.scores and (history := self._history()):
            end = {name: history[-1][name] for name in ("step", "seconds", "loss")}
            about = {"final": True, "stored_model": stage.is_scored, "note": stage.note}
            self._write_metrics([*history, {**end, **stage.scores, **about}])

    def _history(self) -> list[dict[str, Any]]:
        # An epoch of `fit` is here the span between two validations, which would only confuse.
        return [
            {name: value for name, value in record.items() if name not in ("epoch", "partial")}
            for record in self.model.progress.history
        ]

    def _write_metrics(self, records: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(record) + "\n" for record in records)
        write_atomically(self._folder / run_folder.METRICS, lines)


def _curves(history: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="updates", ylabel="loss")
    steps = [record["step"] for record in history]
    labels = {"loss": "training (with dropout and any label smoothing)", "val_loss": "validation"}
    for name, label in labels.items():
        axes.plot(steps, [record[name] for record in history], marker=".", label=label)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
