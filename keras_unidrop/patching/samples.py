"""A small batch on which to watch a model: the user's, or one made up from the model's inputs."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.errors import InputError

_ROWS = 2
_LENGTHS = (8, 64, 2)  # For an open axis. Convolutions need more than 8, few positions fewer.
_DTYPES = ("float32", "int32", "bool", "string")
_MOST_GUESSES = len(_DTYPES) ** 3


def usable_sample(model: keras.Model, given: Any) -> tuple:
    """Returns the arguments, as tensors, of a call that has run. It builds a model that is not."""
    failure: Exception | None = None
    for candidate in _made_up(model) if given is None else _shortened(given):
        try:
            sample = keras.tree.map_structure(ops.convert_to_tensor, candidate)
            arguments = tuple(sample) if _count_arguments(model) > 1 else (sample,)
            with keras.StatelessScope():
                model(*arguments)
        except Exception as error:  # Each backend and each layer has errors of its own.
            failure = error
        else:
            return arguments
    if given is not None:
        raise InputError(
            f"'{model.name}' does not run on `sample`, which must be a batch of its inputs, "
            f"without labels. It failed with: {failure}"
        ) from failure
    raise InputError(
        f"'{model.name}' does not run on made-up inputs. Pass a batch of its inputs as `sample=`."
    ) from failure


def _count_arguments(model: keras.Model) -> int:
    """Returns how many inputs its `call` requires."""
    parameters = inspect.signature(model.call).parameters.values()
    named = (each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD)
    return sum(each.default is each.empty and each.name != "training" for each in named)


def _shortened(sample: Any) -> Iterator[Any]:
    parts = keras.tree.flatten(sample)
    if all(len(getattr(part, "shape", ())) for part in parts):
        yield keras.tree.map_structure(lambda part: part[:_ROWS], sample)
    elif isinstance(sample, list) and all(map(np.isscalar, parts)):
        sample = np.array(sample)
    yield sample


def _made_up(model: keras.Model) -> Iterator[Any]:
    for length in _LENGTHS:
        for specs in _input_specs(model):
            yield keras.tree.map_structure(lambda spec, n=length: _filled(spec, n), specs)


def _input_specs(model: keras.Model) -> Iterator[Any]:
    if isinstance(model, keras.Function):
        yield model.input
    elif isinstance(model, keras.Sequential) and getattr(model, "inputs", None):
        yield model.inputs[0]
    elif config := model.get_build_config():
        # A subclassed model remembers the shapes of its first call, but not their types.
        known = (
            [config["input_shape"]]
            if "input_shape" in config
            else [*config["shapes_dict"].values()]
        )
        count = _count_arguments(model)  # Keras may have kept the first one's shape alone.
        shapes = (known + known[:1] * count)[:count] if count > 1 else known[0]
        # That call may have had a single position, at which nothing can be seen of a sequence.
        for is_open in (True, False):
            specs = _specs(shapes, is_open)
            parts = keras.tree.flatten(specs)
            alike = ([dtype] * len(parts) for dtype in _DTYPES)
            mixed = itertools.islice(itertools.product(_DTYPES, repeat=len(parts)), _MOST_GUESSES)
            for dtypes in dict.fromkeys(map(tuple, (*alike, *mixed))):
                typed = map(keras.KerasTensor, (part.shape for part in parts), dtypes)
                yield keras.tree.pack_sequence_as(specs, [*typed])


def _specs(shapes: Any, is_open: bool) -> Any:
    if isinstance(shapes, dict):
        return {name: _specs(each, is_open) for name, each in shapes.items()}
    if not all(size is None or isinstance(size, int) for size in shapes):
        return [_specs(each, is_open) for each in shapes]
    sizes = [None if is_open and size == 1 else size for size in shapes[1:2]]
    return keras.KerasTensor((None, *sizes, *shapes[2:]))


def _filled(spec: keras.KerasTensor, length: int) -> np.ndarray:
    """Returns values that are valid as features, as ids and as a mask: each rounds down to 1."""
    shape = [size or (length if axis else _ROWS) for axis, size in enumerate(spec.shape)]
    if spec.dtype == "string":
        return np.full(shape, "a b c d")
    return np.random.default_rng(0).uniform(1, 1.9, shape).astype(spec.dtype)
