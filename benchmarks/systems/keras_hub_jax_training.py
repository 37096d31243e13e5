"""keras-hub's layers under stock `fit` on JAX, which compiles each of a few batch shapes."""

import itertools
import json
import os
import random
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import keras
import keras_hub_model
import numpy as np
from turns import JOB, Turns

SHAPES = 4


def padded(rows: tuple[list[int], ...]) -> np.ndarray:
    return keras.utils.pad_sequences(rows, padding="post")


stored = json.loads(Path(JOB["corpus"], "batches.json").read_text())
pairs = [
    [np.trim_zeros(ids) for ids in pair] for batch in stored for pair in zip(*batch, strict=True)
]
lengths = np.array([max(map(len, pair)) for pair in pairs])
widths, counts = np.unique(lengths, return_counts=True)


def positions(chosen: tuple[int, ...]) -> int:
    return counts @ np.array(chosen)[np.searchsorted(chosen, widths)]


choices = ((*some, widths[-1]) for some in itertools.combinations(widths[:-1], SHAPES - 1))
shape_of = np.searchsorted(min(choices, key=positions), lengths)
first, others = [], []
for shape in range(SHAPES):
    sides = zip(*itertools.compress(pairs, shape_of == shape), strict=True)
    source, labels = map(padded, sides)
    rows = JOB["batch_tokens"] // max(source.shape[1], labels.shape[1])
    order = np.random.default_rng(1).permutation(len(source))[: len(source) // rows * rows]
    batches = [keras_hub_model.example(source[i], labels[i]) for i in order.reshape(-1, rows)]
    first.append(batches[0])  # So that the warm-up compiles each shape.
    others += batches[1:]
examples = first + random.Random(1).sample(others, len(others))
tokens = itertools.cycle([int(np.count_nonzero(labels)) for _, labels in examples])
model = keras_hub_model.build(jit_compile=True)


class Count(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        float(logs["loss"])  # Waits for the step.
        turns.count(next(tokens))


turns = Turns(warm_up_steps=SHAPES + 2, parameters=model.count_params())
endless = (each for each in itertools.cycle(examples))
model.fit(endless, steps_per_epoch=10**9, callbacks=[Count()], shuffle=False, verbose=0)
