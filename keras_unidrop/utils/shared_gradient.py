"""A TensorFlow function whose forward and backward passes are each traced once, for XLA.

The gradient of a `tf.function` does not serve. It has the forward pass hand its constants to the
backward pass, so XLA takes all inputs for constants, and compiles anew whenever one changes.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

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
    return kept
