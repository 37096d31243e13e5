"""How many passes over the data a run's budget allows, before the data is tokenized."""

import tensorflow as tf

from keras_unidrop.recipe.presets import operations_per_token
from keras_unidrop.settings.resolve import Settings
from keras_unidrop.utils.cores import usable_cores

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
        operations = tokens * operations_per_token(
            settings["model"], settings["data"]["vocabulary_size"]
        )
        passes.append(60 * options["minutes"] * _typical_speed() / operations)
    return min(passes, default=None)


def _typical_speed() -> float:
    if gpus := len(tf.config.get_visible_devices("GPU")):
        return gpus * _GPU_FLOPS
    # Two cores train `tiny` about 1.7 times as fast as one. Each further core is taken to add less.
    return _CORE_FLOPS * (2 * len(usable_cores()) - 1) ** 0.5
