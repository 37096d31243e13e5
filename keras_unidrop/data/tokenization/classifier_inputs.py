"""One text, or a pair, as the ids that a classifier reads. Training and the export share this."""

from collections.abc import Sequence

import tensorflow as tf

from keras_unidrop.data.tokenization.pretrained_tokenizer import PretrainedTokenizer
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer, tokenize_start
from keras_unidrop.tokens import Framing

AnyTokenizer = Tokenizer | PretrainedTokenizer

SHORTEST_MAX_LENGTH = 8
LONGEST_MAX_LENGTH = 16_384


def encode_texts(
    tokenizer: AnyTokenizer, texts: Sequence[tf.Tensor], max_length: int
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Returns rows of at most `max_length` ids, and which were cut, from their longer side.

    Args:
        tokenizer: Gives the subwords and the special ids around them.
        texts: One vector of strings, or two.
        max_length: The limit, special ids included.
    """
    framing = tokenizer.framing
    sides, cuts = zip(*(tokenize_start(tokenizer, text, max_length) for text in texts), strict=True)
    lengths = [side.row_lengths() for side in sides]
    room = max_length - 2 - (len(sides) - 1) * framing.ends_between
    beside_second = room - (lengths[1] if len(sides) == 2 else 0 * lengths[0])
    first = tf.minimum(lengths[0], tf.maximum(beside_second, (room + 1) // 2))

    def marks(token_id: int, count: int = 1) -> tf.Tensor:
        return tf.fill([tf.size(texts[0]), count], token_id)

    parts = [marks(framing.start), _first(sides[0], first)]
    if len(sides) == 2:
        parts += [marks(framing.end, framing.ends_between), _first(sides[1], room - first)]
    was_cut = tf.reduce_any(cuts, 0) | (sum(lengths) > room)
    return tf.concat([*parts, marks(framing.end)], axis=1), was_cut


def _first(rows: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
    starts = rows.row_starts()
    places = tf.ragged.range(starts, starts + tf.minimum(counts, rows.row_lengths()))
    return places.with_values(tf.gather(rows.values, places.values))


def tidy_rows(rows: tf.Tensor, framing: Framing, vocabulary_size: int) -> tf.Tensor:
    """Turns into padding what a client's rows must not hold, and adds a column of it.

    That is an id out of range, and start ids at a row's end: TF Serving's batching fills short
    rows with the request's first id.
    """
    filler = (rows == framing.start) | (rows == framing.padding)
    trails = tf.cumsum(tf.cast(~filler, tf.int32), axis=1, reverse=True) == 0
    trails &= tf.range(tf.shape(rows)[1]) > 0
    rows = tf.where(trails | (rows < 0) | (rows >= vocabulary_size), framing.padding, rows)
    return tf.pad(rows, [[0, 0], [0, 1]], constant_values=framing.padding)


def sentence_numbers(rows: tf.Tensor, framing: Framing) -> tf.Tensor:
    """Returns 1 in the second sentence of padded pairs, and 0 elsewhere."""
    ends_before = tf.cumsum(tf.cast(rows == framing.end, tf.int32), axis=1, exclusive=True)
    return tf.cast((ends_before > 0) & (rows != framing.padding), tf.int32)


def packed_inputs(
    rows: tf.Tensor, framing: Framing, most_texts: int, pairs: bool
) -> dict[str, tf.Tensor]:
    """Works as `model_inputs` for rows of several examples, and adds which ids are whose."""
    numbers = tf.cumsum(tf.cast(rows == framing.start, tf.int32), axis=1) - 1
    ends_before = tf.cumsum(tf.cast(rows == framing.end, tf.int32), axis=1, exclusive=True)
    is_token = rows != framing.padding
    is_second = is_token & (ends_before > numbers * (1 + pairs * framing.ends_between))
    return {
        "token_ids": rows,
        "type_ids": tf.cast(is_second, tf.int32) * framing.second_type,
        "text_mask": is_token[:, None] & (numbers[:, None] == tf.range(most_texts)[:, None]),
    }


def model_inputs(rows: tf.Tensor, framing: Framing) -> dict[str, tf.Tensor]:
    """Adds to padded rows the type ids that the encoder was pretrained with."""
    return {"token_ids": rows, "type_ids": sentence_numbers(rows, framing) * framing.second_type}
