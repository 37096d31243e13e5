"""What `ud.apply` costs a tutorial-style model: `python -m benchmarks.applied`."""

import json
import runpy
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import keras_unidrop as ud
from benchmarks.rounds import spread

_EXAMPLE = Path(__file__).parent.parent / "examples" / "apply_to_classifier.py"
_WORDS, _CLASSES, _STEPS, _ROUNDS = 10_000, 2, 20, 30


def _time_ratio(work: Callable, plain: object, applied: object) -> dict:
    """The two take turns, after a first round that compiles."""
    seconds = np.zeros((_ROUNDS + 1, 2))
    for number, row in enumerate(seconds):
        for index in (0, 1)[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            for _ in range(_STEPS):
                work((plain, applied)[index])
            row[index] = time.perf_counter() - start
    return spread((seconds[1:, 1] / seconds[1:, 0]).tolist())


def main() -> None:
    example, generator = runpy.run_path(str(_EXAMPLE)), np.random.default_rng(0)
    ids = generator.integers(1, _WORDS, (32, example["LENGTH"]), "int32")
    labels = generator.integers(_CLASSES, size=32)
    plain, applied = (example["build"](_WORDS, _CLASSES) for _ in range(2))
    ud.apply(applied, ud.UniDropConfig(data_mode="blank"))
    batch = iter(tf.data.Dataset.from_tensors((ids, labels)).repeat())
    for model in (plain, applied):
        model.fit(ids, labels, verbose=0)
    results = {
        "step": _time_ratio(
            lambda model: float(model.train_function(batch)["loss"]), plain, applied
        ),
        "inference": _time_ratio(lambda model: model.predict_on_batch(ids), plain, applied),
    }
    print(json.dumps(results))
    (Path(__file__).parent / "results" / "applied.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
