"""Trains a plain model and one with UniDrop on stored batches, on any backend of Keras."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import keras_unidrop as ud
from keras_unidrop.recipe.budget import LONGEST_WARMUP
from keras_unidrop.recipe.presets import PRESETS

# Stored rows cannot lose words anew in each pass, so the model blanks them instead.
_RATES = {"plain": ud.UniDropConfig.off(), "paper": ud.UniDropConfig(data_mode="blank")}


def _read(path: Path, split: str) -> tuple[dict[str, np.ndarray], np.ndarray, int]:
    """Returns the rows' inputs and labels, and how many rows a batch has."""
    with np.load(path) as file:
        own = {n.removeprefix(f"{split}/"): file[n] for n in file if n.startswith(f"{split}/")}
    rows = {name: array.reshape(-1, array.shape[-1]) for name, array in own.items()}
    return rows, rows.pop("labels"), own["labels"].shape[1]


def train_both(path: Path, preset: str, epochs: int, minutes: float) -> Iterator[dict[str, Any]]:
    """Yields both validation losses after each pass.

    The two models take turns, so they have had equally many updates whenever the minutes end.
    """
    end = time.monotonic() + 60 * minutes
    (inputs, labels, rows), valid = _read(path, "train"), _read(path, "valid")
    updates, models = len(labels) // rows, {}
    with np.load(path) as file:
        vocabulary_size = int(file["vocabulary_size"])
    for name, rates in _RATES.items():
        model = ud.models.Transformer.from_preset(preset, vocabulary_size, unidrop=rates, seed=1)
        length: dict[str, Any] = {"total_steps": epochs * updates, "warmup_share": LONGEST_WARMUP}
        model.compile(ud.training.adam(**PRESETS[preset].translator_optimizer(), **length))
        models[name] = model
    for epoch in range(1, epochs + 1):
        start, losses = time.monotonic(), {}
        order = np.random.default_rng(epoch).permutation(len(labels))
        for name, model in models.items():
            shuffled = {key: each[order] for key, each in inputs.items()}
            model.fit(shuffled, labels[order], rows, shuffle=False, verbose=0)
            losses[name] = round(model.evaluate(*valid, verbose=0), 4)
        seconds = time.monotonic() - start
        yield {"updates": epoch * updates, "seconds": round(seconds, 1), "val_loss": losses}
        if time.monotonic() + seconds > end:  # Another pass would not fit.
            return
