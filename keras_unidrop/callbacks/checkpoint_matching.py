"""Finding each variable's array in a checkpoint, also after dropout layers were added."""

from typing import Any

import keras
import numpy as np

from keras_unidrop.callbacks.checkpoint_files import Stored
from keras_unidrop.callbacks.variable_names import NamedVariables

NamedArrays = dict[str, np.ndarray]


def match(variables: NamedVariables, stored: Stored) -> NamedArrays | None:
    """Returns the arrays under the variables' names, or `None` if they are another model's.

    A dropout's seed and counter may be missing on either side. A new dropout then starts afresh.
    """
    found = _by_name(variables, stored)
    if found is None:  # A program may have renamed its layers.
        found = _in_order(variables, stored.arrays)
    if found is None or any(a.shape != tuple(variables[name].shape) for name, a in found.items()):
        return None
    return found


def _by_name(variables: NamedVariables, stored: Stored) -> NamedArrays | None:
    arrays = dict(zip(stored.header["names"], stored.arrays, strict=True))
    either = {**arrays, **variables}
    if not all(_is_seed_state(either[name]) for name in arrays.keys() ^ variables.keys()):
        return None
    return {name: arrays[name] for name in variables if name in arrays}


def _in_order(variables: NamedVariables, arrays: list[np.ndarray]) -> NamedArrays | None:
    seed_names = [name for name, variable in variables.items() if _is_seed_state(variable)]
    other_names = [name for name, variable in variables.items() if not _is_seed_state(variable)]
    seed_states = [array for array in arrays if _is_seed_state(array)]
    others = [array for array in arrays if not _is_seed_state(array)]
    if len(others) != len(other_names):
        return None
    found = dict(zip(other_names, others, strict=True))
    if len(seed_states) == len(seed_names):
        return found | dict(zip(seed_names, seed_states, strict=True))
    by_seed = {int(state[0]): state for state in seed_states}
    seeds = {name: int(variables[name].numpy()[0]) for name in seed_names}
    return found | {name: by_seed[seed] for name, seed in seeds.items() if seed in by_seed}


def _is_seed_state(value: Any) -> bool:
    """Whether a variable or an array is a `SeedGenerator`'s two integers: a seed and a counter."""
    return tuple(value.shape) == (2,) and keras.backend.is_int_dtype(value.dtype)
