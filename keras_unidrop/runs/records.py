"""A run's metrics log and its picture of the loss curves."""

import json
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure

from keras_unidrop.storage import run_folder
from keras_unidrop.utils.files import atomically, write_atomically


class Records(keras.callbacks.Callback):
    """Rewrites both from `progress.history`, so that a restart neither repeats nor loses a line."""

    reads_history = True

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def on_train_begin(self, logs: dict | None = None) -> None:
        if self.model.progress.history:
            self.on_epoch_end(self.model.progress.epoch)

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        # An epoch of `fit` is here the span between two validations, which would only confuse.
        history = [
            {name: value for name, value in record.items() if name not in ("epoch", "partial")}
            for record in self.model.progress.history
        ]
        lines = "".join(json.dumps(record) + "\n" for record in history)
        write_atomically(self._folder / run_folder.METRICS, lines)
        with atomically(self._folder / run_folder.CURVES) as partial:
            _curves(history).savefig(partial, dpi=120)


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
