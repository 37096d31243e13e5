"""A sentence's forms on the way into a search and out of it: text, ragged ids and padded rows."""

from typing import Any

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.tokens import SpecialIds
from keras_unidrop.utils.matching import first_equal

_BREAKS = r"[\s\p{Cc}\x{2028}\x{2029}]+"
_NEVER = float("-inf")
# What an export gives an empty slot in the place of -inf, which JSON cannot hold.
NO_SCORE = -1e9


def longest_translation(source_length: Any) -> Any:
    """Returns the most subwords that a translation of so many subwords may have."""
    return 2 * source_length + 10


def with_end(ids: tf.RaggedTensor, special: SpecialIds) -> tf.Tensor:
    """Closes each row with the end id, and pads."""
    closed = tf.concat([ids, tf.fill([ids.nrows(), 1], special.end)], axis=1)
    return closed.to_tensor(special.padding)


def before_end(rows: tf.Tensor, tokenizer: Tokenizer) -> tf.RaggedTensor:
    """Reverses `with_end` for rows from a client. An id out of range becomes the unknown id.

    Whatever follows a row's end is ignored, as TF Serving's batching does not pad with zeros.
    """
    special = tokenizer.special_ids
    closes = (rows == special.end) | (rows == special.padding)
    is_open = tf.cumsum(tf.cast(closes, tf.int32), 1) == 0
    lengths = tf.math.count_nonzero(is_open, 1)
    known = tf.where((rows >= 0) & (rows < tokenizer.vocabulary_size), rows, special.unknown)
    return tf.RaggedTensor.from_row_lengths(known[is_open], lengths, validate=False)


def as_line(tokenizer: Tokenizer, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    """Returns each row's text, with no line break in it."""
    return tf.strings.strip(tf.strings.regex_replace(tokenizer.detokenize(ids), _BREAKS, " "))


def ranked_texts(
    tokenizer: Tokenizer, ids: tf.Tensor, scores: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Turns `(batch, beams, length)` ids into texts. Of equal texts, the best one stays."""
    texts = as_line(tokenizer, tf.reshape(ids, [-1, tf.shape(ids)[2]]))
    return distinct(tf.reshape(texts, tf.shape(scores)), scores)


def distinct(texts: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Empties the slots that repeat an earlier text of their row, and ranks each row again."""
    rows = tf.strings.as_string(tf.range(tf.shape(texts)[0]))[:, None]
    keys = tf.where(tf.greater(scores, _NEVER), rows + " " + texts, "")
    is_first = first_equal(tf.reshape(keys, [-1])) == tf.range(tf.size(texts))
    scores = tf.where(tf.reshape(is_first, tf.shape(scores)), scores, _NEVER)
    texts = tf.where(scores > _NEVER, texts, "")
    order = tf.argsort(scores, direction="DESCENDING", stable=True)
    return tf.gather(texts, order, batch_dims=1), tf.gather(scores, order, batch_dims=1)
