"""A small batch on which to watch a model: the user's, or one made up from the model's inputs."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.errors import InputError

_ROWS = 2
_LENGTHS = (8, 64, 2)  # For an open axis. Convolutions need more than 8, few positions fewer.


def usable_sample(model: keras.Model, given: Any) -> Any:
    """Returns inputs, as tensors, on which the model has run."""
    failure: Exception | None = None
    for candidate in _made_up(model) if given is None else _shortened(given):
        try:
            sample = keras.tree.map_structure(ops.convert_to_tensor, candidate)
            model(sample)
        except Exception as error:  # Each backend and each layer has errors of its own.
            failure = error
        else:
            return sample
    if given is not None:
        raise InputError(
            f"'{model.name}' does not run on `sample`, which must be a batch of its inputs, "
            f"without labels. It failed with: {failure}"
        ) from failure
    raise InputError(
        f"'{model.name}' does not run on made-up inputs. Pass a batch of its inputs as `sample=`."
    ) from failure


def _shortened(sample: Any) -> Iterator[Any]:
    parts = keras.tree.flatten(sample)
    if all(len(getattr(part, "shape", ())) for part in parts):
        yield keras.tree.map_structure(lambda part: part[:_ROWS], sample)
    yield sample


def _made_up(model: keras.Model) -> Iterator[Any]:
    for length in _LENGTHS:
        for specs in _input_specs(model):
            yield keras.tree.map_structure(lambda spec, n=length: _filled(spec, n), specs)


def _input_specs(model: keras.Model) -> list[Any]:
    if isinstance(model, keras.Function):
        return [model.input]
    if isinstance(model, keras.Sequential) and getattr(model, "inputs", None):
        return [model.inputs[0]]
    # A subclassed model remembers the shapes of its first call, but not their types.
    shapes = (model.get_build_config() or {}).get("input_shape")
    return [_specs(shapes, dtype) for dtype in ("float32", "int32") if shapes is not None]


def _specs(shapes: Any, dtype: str) -> Any:
    if isinstance(shapes, dict):
        return {name: _specs(each, dtype) for name, each in shapes.items()}
    if all(size is None or isinstance(size, int) for size in shapes):
        return keras.KerasTensor((None, *shapes[1:]), dtype)
    return [_specs(each, dtype) for each in shapes]


def _filled(spec: keras.KerasTensor, length: int) -> np.ndarray:
    """Returns values that are valid as features, as ids and as a mask: each rounds down to 1."""
    shape = [size or (length if axis else _ROWS) for axis, size in enumerate(spec.shape)]
    if spec.dtype == "string":
        return np.full(shape, "a b c d")
    return np.random.default_rng(0).uniform(1, 1.9, shape).astype(spec.dtype)
