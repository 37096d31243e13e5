"""The two options of `compile` that pass a batch through the model a second time.

In R-Drop (Liang et al., 2021), two passes with different dropout should agree. In adversarial
training (Miyato et al., 2017), a label should survive a shift of the word embeddings.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_unidrop.layers.embeddings import EMBEDDING_HOOK
from keras_unidrop.training.contract import step_loss
from keras_unidrop.training.loss import weigh
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.typing import Tensor


def with_second_pass(
    model: keras.Model, x: Any, y: Tensor, sample_weight: Any, first: Tensor, loss: Tensor
) -> Tensor:
    """Returns R-Drop's loss, given the first pass's outputs and mean loss.

    It is half of the paper's L₁ + L₂ + α · D, so that it stays comparable with one pass's loss.
    """
    second = model(x, training=True)
    other, _ = step_loss(model, x, y, second, sample_weight, True)
    gaps = disagreement(first, second, getattr(model, "multi_label", False))
    counted = weigh(ops.ones_like(gaps), model.label_mask(y, first))
    gaps = ops.where(counted > 0, weigh(gaps, sample_weight), ops.zeros_like(gaps))
    gap = ops.divide_no_nan(ops.sum(gaps), ops.sum(counted))
    return (loss + other + model.consistency * gap) / 2


def disagreement(first: Tensor, second: Tensor, multi_label: bool = False) -> Tensor:
    """Returns the mean of both KL divergences between logits, or two scores' squared distance."""
    dtype = keras.backend.result_type(first.dtype, "float32")
    first, second = ops.cast(first, dtype), ops.cast(second, dtype)
    if first.shape[-1] == 1:
        return ops.square(first - second)[..., 0]
    if multi_label:  # Each label is a choice between two classes of its own.
        return ops.mean((ops.sigmoid(first) - ops.sigmoid(second)) * (first - second), axis=-1) / 2
    # The normalisers cancel, because the two distributions' difference sums to zero.
    return ops.sum((ops.softmax(first) - ops.softmax(second)) * (first - second), axis=-1) / 2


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
