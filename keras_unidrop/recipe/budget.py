"""How far a budget goes, estimated before the data is tokenized."""

from typing import NamedTuple

from keras_unidrop.recipe.presets import operations_per_token
from keras_unidrop.recipe.values import FEWEST_DEFAULT_STEPS, Settings

LONGEST_WARMUP = 0.2  # As a share of the run, unless the user names a warm-up.

_BYTES_PER_TOKEN = 3.3  # Of UTF-8 text in a few thousand subwords. It is much the same in Chinese.
_CORE_SPEED, _GPU_SPEED = 45e9, 5e12


class Length(NamedTuple):
    """About how long a run will be."""

    passes: float
    steps: float

    def warmup(self, usual_steps: int) -> int:
        """Returns the usual warm-up, or a shorter one if that would take much of the run."""
        return max(1, min(usual_steps, int(LONGEST_WARMUP * self.steps)))


def typical_speed(cores: int, gpus: int) -> float:
    """Returns the floating-point operations a second that such a machine reaches in training.

    It is not measured, so that a command chooses the same each time. Two cores train `tiny` about
    1.7 times as fast as one, and each further core is taken to add less.
    """
    return gpus * _GPU_SPEED or _CORE_SPEED * (2 * cores - 1) ** 0.5


def count_tokens(examples: int, text_bytes: float) -> float:
    """Returns about how many subwords so much text has."""
    return max(examples, text_bytes / _BYTES_PER_TOKEN)


def expected_length(
    settings: Settings, batches: float, tokens: float, speed: float, default_epochs: int
) -> Length:
    """Returns where the nearest budget ends.

    Args:
        settings: They give the budget and the model's size.
        batches: About how many batches the training data fills.
        tokens: About how many tokens it has on one side.
        speed: The machine's `typical_speed`.
        default_epochs: The passes of a run with no budget.
    """
    steps, epochs, minutes = settings.budget.values()
    steps_per_pass = max(1.0, batches / settings["training.accumulation_steps"])
    limits = [epochs] if epochs else []
    if steps:
        limits.append(steps / steps_per_pass)
    if minutes:
        size, vocabulary_size = settings.section("model"), settings["data.vocabulary_size"]
        limits.append(60 * minutes * speed / tokens / operations_per_token(size, vocabulary_size))
    if not limits:
        return Length(default_epochs, max(default_epochs * steps_per_pass, FEWEST_DEFAULT_STEPS))
    return Length(min(limits), round(min(limits) * steps_per_pass))
