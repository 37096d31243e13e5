"""Adversarial training (Miyato et al., 2017): a label should survive a shift of the embeddings."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from keras_unidrop.layers.embeddings import EMBEDDING_HOOK
from keras_unidrop.utils.context import set_within


@contextlib.contextmanager
def recording_embeddings(tape: tf.GradientTape) -> Iterator[list[tf.Tensor]]:
    """Yields a list that gets each pass's word embeddings, which `tape` can differentiate by."""
    seen: list[tf.Tensor] = []

    def record(embeddings: tf.Tensor) -> tf.Tensor:
        tape.watch(embeddings)  # The table may be frozen.
        seen.append(embeddings)
        return embeddings

    with set_within(EMBEDDING_HOOK, record):
        yield seen


def shifting(
    embeddings: tf.Tensor, slope: tf.Tensor, size: float
) -> contextlib.AbstractContextManager:
    """Returns a context in which the model's embeddings get `worst_shift` added."""
    shift = tf.stop_gradient(worst_shift(embeddings, slope, size))
    return set_within(EMBEDDING_HOOK, lambda each: each + shift)


def worst_shift(embeddings: tf.Tensor, slope: tf.Tensor, size: float) -> tf.Tensor:
    """Returns for each row a step up the loss's slope, `size` times as long as a mean embedding.

    Both tensors are `(batch, length, width)`. No row depends on another, or on its padding, so
    the result is the same however a batch is split between devices.
    """
    values, slope = tf.cast(embeddings, tf.float32), tf.cast(slope, tf.float32)
    # A well-learnt example's slope is so small that its squares would round to zero.
    slope = tf.math.divide_no_nan(slope, tf.reduce_max(tf.abs(slope), (1, 2), keepdims=True))
    is_token = tf.cast(tf.reduce_any(slope != 0, axis=2), tf.float32)  # Padding has no slope.
    lengths = tf.reduce_sum(tf.norm(values, axis=2) * is_token, axis=1)
    mean_length = tf.math.divide_no_nan(lengths, tf.reduce_sum(is_token, axis=1))
    steepness = tf.sqrt(tf.reduce_sum(tf.square(slope), axis=(1, 2)))
    factor = tf.math.divide_no_nan(size * mean_length, steepness)
    return tf.cast(slope * factor[:, None, None], embeddings.dtype)
