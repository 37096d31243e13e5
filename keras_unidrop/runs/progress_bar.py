"""A run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import collections
import math
import sys
import time

import keras
from tqdm import tqdm

_DRAW_SECONDS, _LOG_SECONDS = 0.25, 30
_RECENT_DRAWS = 100


class ProgressBar(keras.callbacks.Callback):
    """Shows the step, the loss, its `unit` a second and the time left of the nearer budget."""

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
        if sys.stderr.isatty():
            if self._bar is None:
                layout = "{percentage:3.0f}% |{bar}| {desc}"
                self._bar = tqdm(total=1.0, bar_format=layout, miniters=0, dynamic_ncols=True)
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(share - self._bar.n)
        elif share == 1 or time.monotonic() - self._logged_at >= _LOG_SECONDS:
            print(f"{share:4.0%} {status}", file=sys.stderr, flush=True)
            self._logged_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        scores = ", ".join(f"{name} {value:.3f}" for name, value in (logs or {}).items())
        tqdm.write(f"Step {self.model.progress.step}: {scores}", file=sys.stderr)

    def on_train_end(self, logs: dict | None = None) -> None:
        if self._bar is not None:
            self._bar.close()
