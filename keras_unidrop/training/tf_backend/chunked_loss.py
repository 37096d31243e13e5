"""A translator's loss and its gradients, from the logits of a few hundred tokens at a time.

A batch's logits, their exponentials and their gradient take 12 bytes for each token and each id of
the vocabulary: 1.6 GB for 4,096 tokens of T5, and 13 GB for NLLB. Here each chunk's gradients are
taken as soon as its loss is, so no product is computed twice. The model still returns all its
logits, but XLA leaves out what nothing reads.
"""

import keras
import tensorflow as tf

from keras_unidrop.layers.embeddings import OutputLayer
from keras_unidrop.layers.linear import project
from keras_unidrop.training.contract import own_method
from keras_unidrop.training.loss import TokenCrossEntropy, token_losses, weigh, with_penalties

_MOST_LOGITS = 2**25  # In a chunk.
_FEWEST_ROWS = 256  # Each chunk adds to the whole table's gradient, which fewer would not repay.
_USUAL_TOKENS = 4096


def needs_chunks(model: keras.Model, logits: tf.Tensor, seen: list[OutputLayer]) -> bool:
    """Whether the logits are large, and nothing but our loss reads them."""
    is_usual = (
        type(model.loss) is TokenCrossEntropy
        and not (own_method(model, "compute_loss") or own_method(model, "compute_loss_sums"))
        and len(model.metrics) == 1
        and not model.consistency
    )
    if not (is_usual and seen and seen[-1].logits is logits and logits.dtype == tf.float32):
        return False
    # From the second batch shape on, one trace serves all, and does not know the batch's size.
    tokens = logits.shape[:-1].num_elements() or _USUAL_TOKENS
    return tokens > 2 * _most_rows(logits)  # Two chunks would save little, and cost 3% of a step.


def _most_rows(logits: tf.Tensor) -> int:
    return max(_MOST_LOGITS // logits.shape[-1], _FEWEST_ROWS)


def mean_loss_in_chunks(
    model: keras.Model, layer: OutputLayer, y: tf.Tensor, sample_weight: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns what `mean_loss` does in training."""
    counted = tf.cast(model.label_mask(y, layer.logits), tf.float32)
    bias = tf.zeros(layer.table.shape[:1]) if layer.bias is None else layer.bias
    sources = [tf.convert_to_tensor(each) for each in (layer.features, layer.table, bias)]
    features, table, bias = map(tf.stop_gradient, sources)  # The outer tape must not see the loop.

    def add_chunk(before: tuple, chunk: tuple) -> tuple:
        rows, labels, weights = chunk
        with tf.GradientTape() as tape:
            tape.watch([rows, table, bias])
            logits = project(rows, tf.transpose(table)) + bias
            loss = tf.reduce_sum(token_losses(labels, logits, model.loss.label_smoothing) * weights)
        of_rows, of_table, of_bias = tape.gradient(loss, [rows, table, bias])
        total, table_sum, bias_sum, of_all_rows, index = before
        of_all_rows = of_all_rows.write(index, of_rows)
        return total + loss, table_sum + of_table, bias_sum + of_bias, of_all_rows, index + 1

    chunks = -(-tf.size(counted) // _most_rows(layer.logits))
    parts = tuple(_split(each, chunks) for each in (features, y, weigh(counted, sample_weight)))
    of_rows = tf.TensorArray(tf.float32, chunks)
    start = tf.constant(0.0), tf.zeros_like(table), tf.zeros_like(bias), of_rows, tf.constant(0)
    total, of_table, of_bias, of_rows, _ = tf.foldl(add_chunk, parts, start, parallel_iterations=1)
    of_features = tf.reshape(of_rows.stack(), [-1])[: tf.size(features)]
    gradients = tf.reshape(of_features, tf.shape(features)), of_table, of_bias

    @tf.custom_gradient
    def attach(*_: tf.Tensor) -> tuple:
        return tf.identity(total), lambda upstream: [upstream * each for each in gradients]

    return with_penalties(model, attach(*sources), tf.reduce_sum(counted))


def _split(values: tf.Tensor, chunks: tf.Tensor) -> tf.Tensor:
    """Turns `(batch, length, ...)` into `(chunks, rows, ...)`, and fills the last with zeros."""
    rest = values.shape[2:].as_list()
    rows = tf.reshape(values, [-1, *rest])
    padding = [(0, -tf.shape(rows)[0] % chunks)] + [(0, 0)] * len(rest)
    return tf.reshape(tf.pad(rows, padding), [chunks, -1, *rest])
