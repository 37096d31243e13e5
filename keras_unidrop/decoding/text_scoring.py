"""The log-probability of given translations, as a graph."""

from collections.abc import Callable

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer, tokenize_start
from keras_unidrop.decoding.chunks import in_chunks
from keras_unidrop.decoding.sentences import cap, with_end
from keras_unidrop.tokens import PAD_ID, START_ID

_CHUNK_PAIRS = 32


def tokenize_pairs(
    tokenizer: Tokenizer, sources: tf.Tensor, targets: tf.Tensor, max_source_length: int
) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.Tensor]:
    """Returns both sides' ids, and which pairs had to be cut."""
    message = "The two sides must have equally many entries."
    tf.debugging.assert_equal(tf.size(sources), tf.size(targets), message)
    source, source_cut = tokenize_start(tokenizer, sources, max_source_length)
    target, target_cut = tokenize_start(tokenizer, targets, cap(max_source_length))
    return source, target, source_cut | target_cut


def score_pairs(
    logits_of: Callable, source: tf.RaggedTensor, target: tf.RaggedTensor, truncated: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Returns each target's `log_probability` and `length`, which both count its end."""
    lengths = tf.cast(target.row_lengths(), tf.int32) + 1

    def work(rows: tf.Tensor) -> tf.Tensor:
        labels = with_end(tf.gather(target, rows))
        previous = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=START_ID)
        logits = logits_of(with_end(tf.gather(source, rows)), previous)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))
        return -tf.reduce_sum(tf.where(labels != PAD_ID, losses, 0.0), 1)

    order = tf.argsort(lengths, stable=True)
    totals = in_chunks(work, order, _CHUNK_PAIRS, tf.zeros_like(lengths, tf.float32))
    return {"log_probability": totals, "length": lengths, "truncated": truncated}
