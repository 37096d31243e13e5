"""The checkpoint format, and finding each variable's array in a checkpoint.

A checkpoint is NumPy's `.npz`, with one JSON header that names its numbered arrays. The names are
the same in every run of a program. Keras's own `variable.path` will not do: it is not unique, and
holds counters such as the 7 of `dense_7`, which depend on what else the process has built.
"""

import collections
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_unidrop import migration
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import atomically
from keras_unidrop.utils.keras_internals import sublayers

FORMAT_VERSION = 5

NamedArrays = dict[str, np.ndarray]

NamedVariables = dict[str, keras.Variable]


class Stored(NamedTuple):
    """A checkpoint's content."""

    arrays: list[np.ndarray]
    header: dict[str, Any]


def write(path: Path, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> None:
    """Writes a checkpoint atomically."""
    layout = {"format_version": FORMAT_VERSION, "arrays": len(arrays), "names": [*arrays]}
    text = json.dumps({**layout, **header})
    # The format has no bfloat16, which NumPy sees as raw bytes. float32 holds it exactly.
    plain = [a.astype("float32") if a.dtype.kind == "V" else a for a in arrays.values()]
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, *plain, header=np.frombuffer(text.encode(), np.uint8))


def read(path: Path, content: bytes | None = None) -> Stored:
    """Reads a checkpoint from `path`, or from its `content`. Nothing in it is unpickled."""
    try:
        with np.load(path if content is None else io.BytesIO(content)) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                arrays = [archive[f"arr_{i}"] for i in range(header["arrays"])]
                return Stored(arrays, migration.lift_checkpoint(header))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a checkpoint ({error}).") from error
    raise InputError(f"{path} was written by a newer keras_unidrop. Upgrade to read it.")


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


def state_by_name(model: keras.Model) -> NamedVariables:
    """Returns the weights, each dropout's seed and counter, and the optimizer's variables."""
    names = _model_names(model)
    names |= _optimizer_names(model, names)
    return {names[id(v)]: v for v in (*model.variables, *model.optimizer.variables)}


def weights_by_name(model: keras.Model) -> NamedVariables:
    """Returns `model.weights`, in their order."""
    names = _model_names(model)
    return {names[id(weight)]: weight for weight in model.weights}


def _model_names(layer: keras.layers.Layer, prefix: str = "") -> dict[int, str]:
    """Maps each variable's `id` to a name such as `encoder_0/encoder_block_0/.../kernel`."""
    names: dict[int, str] = {}
    children = sublayers(layer)
    for child, name in zip(children, _numbered(map(_stable_name, children)), strict=True):
        names = _model_names(child, f"{prefix}{name}/") | names  # A shared layer's first name wins.
    own = [variable for variable in layer.variables if id(variable) not in names]
    numbered = _numbered(map(_stable_name, own))
    return names | {id(v): prefix + name for v, name in zip(own, numbered, strict=True)}


def _optimizer_names(model: keras.Model, weight_names: dict[int, str]) -> dict[int, str]:
    """Names a slot, such as a momentum, after the weight that it belongs to."""
    # Keras names a slot "<the weight's path>_<slot>", and makes them in the order of the weights.
    owners = collections.defaultdict(list)
    for weight in model.trainable_variables:
        owners[weight.path.replace("/", "_")].append(weight_names[id(weight)])
    seen: collections.Counter[str] = collections.Counter()
    names = []
    for variable in model.optimizer.variables:
        name = _stable_name(variable)
        prefixes = [name[:index] for index, letter in enumerate(name) if letter == "_"]
        if path := next((prefix for prefix in reversed(prefixes) if prefix in owners), None):
            candidates = owners[path]
            name = f"{candidates[seen[variable.name] % len(candidates)]}/{name[len(path) + 1 :]}"
            seen[variable.name] += 1
        names.append(f"optimizer/{name}")
    return dict(zip(map(id, model.optimizer.variables), _numbered(names), strict=True))


def _stable_name(thing: keras.layers.Layer | keras.Variable) -> str:
    """Returns its name, less the counter if Keras made the name up from its class."""
    stem = re.sub(r"_\d+$", "", thing.name)
    is_made_up = stem.replace("_", "") == type(thing).__name__.replace("_", "").lower()
    return stem if is_made_up else thing.name


def _numbered(names: Iterable[str]) -> Iterator[str]:
    """Tells equal names apart, as `dense`, `dense#1`, `dense#2`."""
    seen: collections.Counter[str] = collections.Counter()
    for name in names:
        yield f"{name}#{seen[name]}" if seen[name] else name
        seen[name] += 1
