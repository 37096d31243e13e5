"""What reading a `Transformer` back from any export needs."""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.models import Transformer
from keras_unidrop.recipe.presets import PRESETS


@contextlib.contextmanager
def reading_model(folder: Path) -> Iterator[None]:
    """Turns what an unfit or damaged export raises into a message."""
    try:
        yield
    except (OSError, LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise InputError(
            f"The model cannot be read back from the export in {folder}: {str(error)[:300]}. "
            "Use the run folder that it came from."
        ) from error


def model_of_size(vocabulary_size: int, **size: Any) -> Transformer:
    """Returns a new model with these arguments, and the recipe of the preset that is most alike."""

    def differences(name: str) -> tuple:
        own = PRESETS[name].architecture()
        # The learning rate depends most on where the norms are, and then on the width.
        names = "normalize_first", "hidden_dim", "intermediate_dim", "num_encoder_layers"
        return tuple(abs(own[key] - size[key]) for key in names)

    return Transformer(vocabulary_size, preset=min(PRESETS, key=differences), **size)
