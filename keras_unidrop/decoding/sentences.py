"""A sentence's forms on the way into a search and out of it: text, ragged ids and padded rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer, as_model_reads
from keras_unidrop.tokens import SpecialIds
from keras_unidrop.utils.matching import first_equal

_BREAKS = r"[\s\p{Cc}\x{2028}\x{2029}]+"
_NEVER = float("-inf")
# What an export gives an empty slot in the place of -inf, which JSON cannot hold.
NO_SCORE = -1e9


def longest_translation(source_length: Any) -> Any:
    """Returns the most subwords that a translation of so many subwords may have."""
    return 2 * source_length + 10


def longest_source(arguments: Mapping[str, Any]) -> int:
    """Returns the usual limit, or less where a pretrained model has too few positions."""
    room = arguments["max_positions"] - 2 - longest_translation(0)
    return max(1, min(256, room // 2)) if arguments["learned_positions"] else 256


def with_end(ids: tf.RaggedTensor, special: SpecialIds) -> tf.Tensor:
    """Closes each row with the end id, and pads."""
    closed = tf.concat([ids, tf.fill([ids.nrows(), 1], special.end)], axis=1)
    return closed.to_tensor(special.padding)


def with_start(ids: tf.RaggedTensor, start: Sequence[int]) -> tf.RaggedTensor:
    """Puts these ids before each row."""
    return tf.concat([tf.tile([[*start]], [ids.nrows(), 1]), ids], axis=1) if start else ids


def source_rows(ids: tf.RaggedTensor, tokenizer: EitherTokenizer) -> tf.Tensor:
    """Returns sources as the encoder reads them: with the prompt, closed and padded."""
    rows = with_end(with_start(ids, tokenizer.prompt.source), tokenizer.special_ids)
    return as_model_reads(rows, tokenizer)


def before_end(rows: tf.Tensor, tokenizer: EitherTokenizer) -> tf.RaggedTensor:
    """Reverses `with_end` for rows from a client. An id out of range becomes the unknown id.

    Whatever follows a row's end is ignored, as TF Serving's batching does not pad with zeros.
    """
    special = tokenizer.special_ids
    closes = (rows == special.end) | (rows == special.padding)
    is_open = tf.cumsum(tf.cast(closes, tf.int32), 1) == 0
    for first in set(tokenizer.prompt.source).intersection(tokenizer.blank_ids):
        # Another library's rows may start with the special id that the graph adds itself.
        is_open &= (rows != first) | (tf.range(tf.shape(rows)[1]) > 0)
    lengths = tf.math.count_nonzero(is_open, 1)
    known = tf.where((rows >= 0) & (rows < tokenizer.vocabulary_size), rows, special.unknown)
    return tf.RaggedTensor.from_row_lengths(known[is_open], lengths, validate=False)


def as_line(tokenizer: EitherTokenizer, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    """Returns each row's text, with no line break in it."""
    return tf.strings.strip(tf.strings.regex_replace(tokenizer.detokenize(ids), _BREAKS, " "))


def ranked_texts(
    tokenizer: EitherTokenizer, ids: tf.Tensor, scores: tf.Tensor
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
