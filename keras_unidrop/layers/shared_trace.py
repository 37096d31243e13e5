"""Traces one TensorFlow function for all the layers of a stack that compute the same thing.

Tracing a step takes time for each operation in the graph. So equal layers call one function, with
their own variables as its arguments. XLA writes the calls out again, and the same step runs.
"""

import collections
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_unidrop.layers.block import Block
from keras_unidrop.utils.keras_internals import mask_of, sublayers
from keras_unidrop.utils.typing import Tensor

# Equal layers may differ in these. Keras wraps the last two methods anew for each instance.
_OWN_ATTRIBUTES = {"name", "seed", "build", "quantize"}
_KNOWN_CODE = "keras_unidrop.layers.", "keras.src.layers.", "keras.src.activations."
_STATE = keras.layers.Layer, keras.Variable, keras.random.SeedGenerator


class _Stack:
    """Equal layers' traced functions: one for each form of the arguments."""

    def __init__(self, with_gradient: bool) -> None:
        self._with_gradient = with_gradient
        self._functions: dict[str, Callable] = {}

    def call(self, layer: keras.layers.Layer, body: Callable, arguments: Any) -> Tensor:
        import tensorflow as tf

        tensors = [leaf for leaf in keras.tree.flatten(arguments) if tf.is_tensor(leaf)]
        if any(mask_of(tensor) is not None for tensor in tensors):
            return body(*arguments)  # A Keras mask would not get into the function.
        form = keras.tree.map_structure(
            lambda leaf: (leaf.shape, leaf.dtype) if tf.is_tensor(leaf) else leaf, arguments
        )
        inputs = [*tensors, *(tf.convert_to_tensor(each.value) for each in layer.variables)]
        if repr(form) not in self._functions:
            self._functions[repr(form)] = _traced(
                layer, body, arguments, inputs, self._with_gradient
            )
        return self._functions[repr(form)](layer.variables, inputs)


def _traced(
    layer: keras.layers.Layer, body: Callable, arguments: Any, like: list, with_gradient: bool
) -> Callable:
    """Returns `body` for any equal layer's variables, and for its tensors and their values."""
    import tensorflow as tf

    from keras_unidrop.utils.shared_gradient import trace_with_gradient

    leaves = keras.tree.flatten(arguments)
    changed: list[int] = []  # The variables that a call assigns to: the noise's counters.

    def stateless(inputs: list[Tensor]) -> list[Tensor]:
        given = iter(inputs)
        own = [next(given) if tf.is_tensor(leaf) else leaf for leaf in leaves]
        with keras.StatelessScope(list(zip(layer.variables, given, strict=True))) as scope:
            before = list(map(scope.get_current_value, layer.variables))
            outputs = body(*keras.tree.pack_sequence_as(arguments, own))
        after = list(map(scope.get_current_value, layer.variables))
        changed.extend(index for index, value in enumerate(after) if value is not before[index])
        return [outputs, *(after[index] for index in changed)]

    if with_gradient:
        function = trace_with_gradient(stateless, like)
    else:
        function = tf.function(stateless, autograph=False)

    def call(variables: list[keras.Variable], inputs: list[Tensor]) -> Tensor:
        outputs, *values = function(inputs)
        for index, value in zip(changed, values, strict=True):
            variables[index].assign(value)
        return outputs

    return call


_stacks: contextvars.ContextVar[dict[int, _Stack]] = contextvars.ContextVar("stacks")


@contextlib.contextmanager
def sharing_traces(model: keras.Model, with_gradient: bool) -> Iterator[None]:
    """Has the model's equal blocks share their traces. Enter it inside a function for XLA."""
    by_signature = collections.defaultdict(list)
    for layer in model.layers:
        if isinstance(getattr(layer, "layer", None), Block) and _is_plain(layer):
            by_signature[_signature(layer)].append(id(layer))
    stacks: dict[int, _Stack] = {}
    for equal in by_signature.values():
        if len(equal) > 1:
            stacks |= dict.fromkeys(equal, _Stack(with_gradient))
    token = _stacks.set(stacks)
    try:
        yield
    finally:
        _stacks.reset(token)


def call_shared(layer: keras.layers.Layer, body: Callable, *arguments: Any) -> Tensor:
    """Returns `body(*arguments)`, where `body` is a method of `layer`."""
    stack = _stacks.get({}).get(id(layer))
    return body(*arguments) if stack is None else stack.call(layer, body, arguments)


def _is_plain(layer: keras.layers.Layer) -> bool:
    """Whether a call does nothing but compute. A user's class, say, may add a loss or a metric."""
    code = type(layer), getattr(layer, "activation", None) or type(layer)
    is_known = all(str(getattr(each, "__module__", "")).startswith(_KNOWN_CODE) for each in code)
    is_plain = is_known and layer.built and layer.activity_regularizer is None
    return is_plain and all(map(_is_plain, sublayers(layer)))


def _signature(layer: keras.layers.Layer) -> tuple:
    """Returns all that decides what a layer computes, but for its variables' values.

    An attribute that a user has changed or added, such as a hook, sets the layer apart.
    """
    settings = [
        (name, repr(value))
        for name, value in vars(layer).items()
        if not (name.startswith("_") or name.endswith("_initializer") or name in _OWN_ATTRIBUTES)
        and not isinstance(value, _STATE)
    ]
    variables = [(each.shape, each.dtype, each.trainable) for each in layer.variables]
    parts = map(_signature, sublayers(layer))
    return type(layer), layer.dtype_policy.name, layer.trainable, *settings, *variables, *parts
