"""Subword dropout: words are now and then spelt in smaller subwords than the tokenizer's.

It has the aim of BPE-dropout (Provilkov et al., 2020), but splits ids instead of tokenizing the
text again. So it runs in the graph on packed rows, and a pipeline can still seek.
"""

from typing import Any, Self

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer
from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.errors import InputError

_SECOND_SPLIT = 0.3  # The probability that a part of a split subword is split once more.
_ROOM = 1.2  # Rows grow by so many times the rate, which few of them outgrow.


class SubwordSplitter:
    """Replaces each subword, with probability `rate`, by two that spell the same text."""

    def __init__(self, vocabulary: tuple[str, ...], padding: int, rate: float) -> None:
        self.rate = rate
        self._padding = padding
        # Special ids and bytes have names such as "<s>" and "<0x41>", which are not their text.
        ids = {p: i for i, p in enumerate(vocabulary) if not (p[0] == "<" and p[-1] == ">")}
        splits = [
            [
                (ids[piece[:cut]], ids[piece[cut:]])
                for cut in range(1, len(piece))
                if piece in ids and piece[:cut] in ids and piece[cut:] in ids
            ]
            for piece in vocabulary
        ]
        most = max(1, *map(len, splits))
        self._counts = tf.constant(list(map(len, splits)))  # (vocabulary,)
        filled = [own + [(padding, padding)] * (most - len(own)) for own in splits]
        self._parts = tf.constant(filled)  # (vocabulary, most, 2)

    @classmethod
    def of(cls, unidrop: UniDropConfig | None, tokenizer: Any) -> Self | None:
        """Returns the subword dropout that these rates ask of a pipeline, if any."""
        if unidrop is None or not (rate := as_config(unidrop).subword):
            return None
        if not isinstance(tokenizer, Tokenizer):
            raise InputError(
                "A pretrained model has only seen its tokenizer's own subwords: set `subword` "
                f"to 0. Received: subword={rate}"
            )
        return cls(tokenizer.vocabulary, tokenizer.special_ids.padding, rate)

    def split_rows(self, rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Splits subwords in `(batch, length)` rows that end in padding. The rows get wider."""
        length = tf.shape(rows)[1] if rows.shape[1] is None else rows.shape[1]
        added = -(-length * round(1000 * _ROOM * self.rate) // 4000) * 4  # A multiple of 4.
        rows = tf.pad(rows, [[0, 0], [0, added]], constant_values=self._padding)
        draws = tf.random.stateless_uniform([2, 2, *tf.unstack(tf.shape(rows))], seed)
        once, is_part = self._split(rows, self.rate, draws[0])
        twice, _ = self._split(once, tf.cast(is_part, tf.float32) * _SECOND_SPLIT, draws[1])
        return tf.ensure_shape(twice, rows.shape)

    def _split(self, rows: tf.Tensor, rate: Any, draws: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the rows in the same shape, and which of their ids came from a split."""
        counts = tf.gather(self._counts, rows)
        chosen = (draws[0] < rate) & (counts > 0)
        room = tf.reduce_sum(tf.cast(rows == self._padding, tf.int32), axis=1, keepdims=True)
        chosen &= tf.cumsum(tf.cast(chosen, tf.int32), axis=1) <= room
        way = tf.cast(draws[1] * tf.cast(counts, tf.float32), tf.int32)
        parts = tf.gather_nd(self._parts, tf.stack([rows, way], axis=-1))  # (batch, length, 2)
        whole = tf.stack([rows, tf.fill(tf.shape(rows), self._padding)], axis=-1)
        doubled = tf.reshape(tf.where(chosen[..., None], parts, whole), [tf.shape(rows)[0], -1])

        def without_gaps(values: tf.Tensor, fill: Any) -> tf.Tensor:
            kept = tf.ragged.boolean_mask(values, doubled != self._padding)
            return kept.to_tensor(fill, shape=tf.shape(rows))

        is_part = tf.repeat(chosen, 2, axis=1)
        return without_gaps(doubled, self._padding), without_gaps(is_part, False)
