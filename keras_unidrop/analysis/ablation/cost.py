"""Guessing a run's time and memory before it starts."""

import math
import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.recipe.presets import count_weights, operations_per_token
from keras_unidrop.recipe.values import Settings

OVERHEAD_SECONDS = 60  # Starting, compiling and scoring.
_SHARE_OF_PEAK = 0.4  # What a training step reaches of the rate of large matrix products.
_BASE_BYTES, _BYTES_PER_PARAMETER = 2.5e9, 40
_SAMPLED_BATCHES = 16
_CGROUP = Path("/sys/fs/cgroup")


class Cost(NamedTuple):
    """A run's training time with the whole machine to itself, and how many runs fit at once."""

    seconds: float
    most_at_once: int


def estimate(settings: Settings, batches: tf.data.Dataset, steps: int) -> Cost:
    """Counts six operations for each weight and position, and times the machine."""
    size = settings.section("model")
    weights = count_weights(size, settings["data.vocabulary_size"])
    positions = np.mean(
        [
            np.mean([ids.size for ids in inputs.values()])
            for inputs, *_ in without_autotuning(batches.take(_SAMPLED_BATCHES)).as_numpy_iterator()
        ]
    )
    passes = settings["training.accumulation_steps"] * steps
    operations = operations_per_token(size, settings["data.vocabulary_size"]) * positions * passes
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min(installed, _container_limit("memory.max"))
    needed = _BASE_BYTES + _BYTES_PER_PARAMETER * weights
    fitting = int(min(memory / needed, _container_limit("cpu.max")))
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    return Cost(float(operations / (_SHARE_OF_PEAK * _peak())), 1 if has_gpu else max(1, fitting))


def _container_limit(name: str) -> float:
    """Reads a limit of cgroup v2: bytes, or a quota and its period."""
    try:
        limit, *period = map(float, (_CGROUP / name).read_text().split())
    except (OSError, ValueError):  # No container, or "max".
        return math.inf
    return limit / math.prod(period)


def _peak(side: int = 1024) -> float:
    matrix, times = tf.ones((side, side)), []
    for _ in range(8):
        start = time.perf_counter()
        float(tf.matmul(matrix, matrix)[0, 0])
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)
