"""Traces one TensorFlow function for all the layers of a stack that compute the same thing.

Tracing a step takes time for each operation in the graph. So equal layers call one function, with
their own variables as its arguments. XLA writes the calls out again, and the same step runs.

That saves about a third of the first step's processor time, and 200 to 500 MB. On one Xeon core,
`tiny` took 16 s rather than 26, `iwslt` 36 rather than 55, and a classifier of 12 layers 14 rather
than 23. Later steps take as long as without it.
"""

import collections
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.dropout.layer_drop import CALLERS
from keras_unidrop.layers.blocks import TransformerBlock
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.keras_internals import attached_mask, sublayers
from keras_unidrop.utils.typing import Tensor

Tensors = list[tf.Tensor]

# Equal layers may differ in these. Keras wraps the last two methods anew for each instance.
_OWN_ATTRIBUTES = {"name", "seed", "build", "quantize"}
_KNOWN_CODE = re.compile(r"(keras_unidrop\.(layers|dropout)|keras\.src\.(layers|activations))\.")
_STATE = keras.layers.Layer, keras.Variable, keras.random.SeedGenerator


class _SharedFunctions:
    """Equal layers' traced functions: one for each form of the arguments."""

    def __init__(self, with_gradient: bool) -> None:
        self._with_gradient = with_gradient
        self._functions: dict[str, Callable] = {}

    def call(self, layer: keras.layers.Layer, body: Callable, arguments: Any) -> Tensor:
        tensors = [leaf for leaf in keras.tree.flatten(arguments) if tf.is_tensor(leaf)]
        if any(attached_mask(tensor) is not None for tensor in tensors):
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
        function = _trace_with_gradient(stateless, like)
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
    callers: dict[int, Callable] = {}
    for equal in by_signature.values():
        if len(equal) > 1:
            callers |= dict.fromkeys(equal, _SharedFunctions(with_gradient).call)
    return set_within(CALLERS, callers)


def _is_plain(layer: keras.layers.Layer) -> bool:
    """Whether a call does nothing but compute. A user's class, say, may add a loss or a metric."""
    code = type(layer), getattr(layer, "activation", None) or type(layer)
    is_known = all(_KNOWN_CODE.match(str(getattr(each, "__module__", ""))) for each in code)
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


def _trace_with_gradient(function: Callable[[Tensors], Tensors], like: Tensors) -> Callable:
    """Returns `function` for tensors with these shapes. Only its first result has a gradient.

    The gradient of a `tf.function` does not serve. Its forward pass hands its constants to the
    backward pass, so XLA takes all inputs for constants, and compiles anew whenever one changes.
    So both passes are traced as one graph, which only `tf.compat.v1` can then cut in two.
    """
    floats = [index for index, tensor in enumerate(like) if tensor.dtype.is_floating]
    traced: list = []

    def both_passes(*inputs: tf.Tensor) -> None:
        sources = [inputs[index] for index in floats]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = function(list(inputs))
        forward_operations = set(results[0].graph.get_operations())
        upstream = tf.compat.v1.placeholder(results[0].dtype, results[0].shape)
        gradients = tape.gradient(results[0], sources, upstream, unconnected_gradients="zero")
        gradients = list(map(tf.convert_to_tensor, gradients))
        kept = _needed_by(gradients, forward_operations, inputs)
        traced.extend([(list(inputs), [results, kept]), ([upstream, *kept], gradients)])

    whole = tf.compat.v1.wrap_function(both_passes, list(map(tf.TensorSpec.from_tensor, like)))
    forward, backward = (whole.prune(feeds, fetches) for feeds, fetches in traced)

    def call(inputs: Tensors) -> Tensors:
        # The tape must not see these calls, or it would trace gradients for them.
        results, values = forward(*map(tf.stop_gradient, inputs))

        @tf.custom_gradient
        def attach(*_: tf.Tensor) -> tuple:
            return tf.identity(results[0]), lambda upstream: backward(upstream, *values)

        return [attach(*(inputs[index] for index in floats)), *results[1:]]

    return call


def _needed_by(gradients: Tensors, forward: set[tf.Operation], inputs: Sequence) -> Tensors:
    """Returns the forward pass's tensors that the backward pass reads.

    Shapes and axes, which are int32, and all other constants are left for it to compute again.
    `prune` can replace only whole operations, so one with several outputs hands on all of them.
    """
    given = {tensor.op for tensor in inputs}
    kept, seen, waiting = [], set(), list(gradients)
    while waiting:
        operation = waiting.pop().op
        if operation in seen:
            continue
        seen.add(operation)
        is_value = any(output.dtype != tf.int32 for output in operation.outputs)
        if operation in given or (operation in forward and is_value and operation.inputs):
            kept += operation.outputs
        else:
            waiting += operation.inputs
    return kept
