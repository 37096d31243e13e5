"""How many passes over the data a run's budget allows, before the data is tokenized."""

import os
from typing import Any

import tensorflow as tf

from keras_unidrop.presets import count_weights
from keras_unidrop.settings.resolve import Settings

BYTES_PER_TOKEN = 3.3  # Of UTF-8 text in a few thousand subwords. It is much the same in Chinese.

# Typical rather than measured speeds in training, so that a command chooses the same each time.
_CORE_FLOPS, _GPU_FLOPS = 45e9, 5e12


def expected_passes(settings: Settings, batches_per_pass: float, tokens: float) -> float | None:
    """Returns the passes at which the nearest budget ends, or `None` if there is no budget.

    Args:
        settings: The run's.
        batches_per_pass: About how many batches the training data fills.
        tokens: About how many tokens it has on one side.
    """
    options, passes = settings["training"], []
    if options["epochs"]:
        passes.append(options["epochs"])
    if options["steps"]:
        passes.append(options["steps"] * options["accumulation_steps"] / batches_per_pass)
    if options["minutes"]:
        size: dict[str, Any] = settings["model"]
        output_layer = settings["data"]["vocabulary_size"] if "num_decoder_layers" in size else 0
        operations = 6 * count_weights(size, output_layer) * tokens  # Forwards and backwards.
        passes.append(60 * options["minutes"] * _typical_speed() / operations)
    return min(passes, default=None)


def _typical_speed() -> float:
    if gpus := len(tf.config.get_visible_devices("GPU")):
        return gpus * _GPU_FLOPS
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _CORE_FLOPS * (cores or 1) ** 0.5  # Small models make poor use of further cores.
