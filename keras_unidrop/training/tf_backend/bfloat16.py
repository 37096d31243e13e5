"""A matrix product in bfloat16 whose gradient XLA also computes in bfloat16 on a CPU.

XLA's fast CPU kernel cannot take a transposed left operand, which a weight's gradient has. That
third of all products would fall back to float32. So the transposed matrix is stored first.

XLA can use oneDNN instead, which has no such limit. But in TensorFlow 2.22 its option
`xla_cpu_experimental_onednn_fusion_type=dot` gives wrong gradients, with no error.
"""

import tensorflow as tf

# The public API has no optimization barrier.
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier


@tf.custom_gradient
def matmul(rows: tf.Tensor, kernel: tf.Tensor) -> tuple:
    """Works as `tf.matmul` of two matrices, under XLA only."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if rows.shape[1] <= upstream.shape[1]:  # The narrower one is quicker to transpose.
            of_kernel = _transposed_times(rows, upstream)
        else:
            of_kernel = tf.transpose(_transposed_times(upstream, rows))
        return tf.matmul(upstream, kernel, transpose_b=True), of_kernel

    return tf.matmul(rows, kernel), gradient


def _transposed_times(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return _stored(tf.matmul(_stored(tf.transpose(left), left.shape[1]), right), left.shape[1])


def _stored(matrix: tf.Tensor, rows: int) -> tf.Tensor:
    """Returns the matrix by way of a vector, so that XLA cannot move a transposition past it."""
    (flat,) = optimization_barrier(tf.reshape(matrix, [-1]))
    return tf.reshape(flat, (rows, -1))
