"""Traces one TensorFlow function for all the layers of a stack that compute the same thing.

Tracing a step takes time for each operation in the graph. So equal layers call one function, with
their own variables as its arguments. XLA writes the calls out again, and the same step runs.
"""

import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.dropout.layer_drop import calling_through
from keras_unidrop.layers.blocks import TransformerBlock
from keras_unidrop.utils.keras_internals import mask_of, sublayers
from keras_unidrop.utils.typing import Tensor

# Equal layers may differ in these. Keras wraps the last two methods anew for each instance.
_OWN_ATTRIBUTES = {"name", "seed", "build", "quantize"}
_KNOWN_CODE = (
    "keras_unidrop.layers.",
    "keras_unidrop.dropout.",
    "keras.src.layers.",
    "keras.src.activations.",
)
_STATE = keras.layers.Layer, keras.Variable, keras.random.SeedGenerator


class _Stack:
    """Equal layers' traced functions: one for each form of the arguments."""

    def __init__(self, with_gradient: bool) -> None:
        self._with_gradient = with_gradient
        self._functions: dict[str, Callable] = {}

    def call(self, layer: keras.layers.Layer, body: Callable, arguments: Any) -> Tensor:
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


def sharing_traces(model: keras.Model, with_gradient: bool) -> contextlib.AbstractContextManager:
    """Has the model's equal blocks share their traces. Enter it inside a function for XLA."""
    by_signature = collections.defaultdict(list)
    for layer in model.layers:
        if isinstance(getattr(layer, "layer", None), TransformerBlock) and _is_plain(layer):
            by_signature[_signature(layer)].append(id(layer))
    stacks: dict[int, _Stack] = {}
    for equal in by_signature.values():
        if len(equal) > 1:
            stacks |= dict.fromkeys(equal, _Stack(with_gradient))
    return calling_through({key: stack.call for key, stack in stacks.items()})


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


Tensors = list[tf.Tensor]


def trace_with_gradient(
    function: Callable[[Tensors], Tensors], like: Sequence[tf.Tensor]
) -> Callable[[Tensors], Tensors]:
    """Returns `function` for tensors with these shapes. Only its first result has a gradient."""
    floats = [index for index, tensor in enumerate(like) if tensor.dtype.is_floating]
    specs = [tf.TensorSpec.from_tensor(tensor) for tensor in like]
    forward_operations: set[tf.Operation] = set()

    def both(*inputs: tf.Tensor) -> tuple:
        with tf.GradientTape() as tape:
            tape.watch([inputs[index] for index in floats])
            results = function(list(inputs))
        forward_operations.update(results[0].graph.get_operations())
        upstream = tf.compat.v1.placeholder(results[0].dtype, results[0].shape)
        gradients = tape.gradient(
            results[0], [inputs[index] for index in floats], upstream, unconnected_gradients="zero"
        )
        passes.update(inputs=list(inputs), results=results, upstream=upstream)
        passes.update(gradients=[tf.convert_to_tensor(each) for each in gradients])
        return ()

    passes: dict = {}
    whole = tf.compat.v1.wrap_function(both, specs)
    kept = _needed_by(passes["gradients"], forward_operations, passes["inputs"])
    forward = whole.prune(passes["inputs"], [passes["results"], kept])
    backward = whole.prune([passes["upstream"], *kept], passes["gradients"])

    def call(inputs: Tensors) -> Tensors:
        # The tape must not see these calls, or it would trace gradients for them.
        results, values = forward(*map(tf.stop_gradient, inputs))

        @tf.custom_gradient
        def attach(*_: tf.Tensor) -> tuple:
            return tf.identity(results[0]), lambda upstream: backward(upstream, *values)

        return [attach(*(inputs[index] for index in floats)), *results[1:]]

    return call


def _needed_by(gradients: Tensors, forward: set[tf.Operation], inputs: Tensors) -> Tensors:
    """Returns the forward pass's tensors that the backward pass reads.

    Shapes and axes, which are int32, and all other constants are left for it to compute again.
    """
    given = {tensor.op for tensor in inputs}
    kept, seen, waiting = [], set(), list(gradients)
    while waiting:
        tensor = waiting.pop()
        if tensor.name in seen:
            continue
        seen.add(tensor.name)
        is_value = tensor.dtype != tf.int32 and len(tensor.op.inputs) > 0
        if tensor.op in given or (tensor.op in forward and is_value):
            kept.append(tensor)
        else:
            waiting += tensor.op.inputs
            # `prune` follows control edges too, such as those in a norm's mixed-precision gradient.
            waiting += [output for op in tensor.op.control_inputs for output in op.outputs]
    return kept
