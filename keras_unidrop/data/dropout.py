"""Two-stage data dropout in `tf.data`: the `delete` form, in graph operations alone."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import tensorflow as tf

from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.tokens import PAD_ID, PROTECTED_IDS


@dataclasses.dataclass(frozen=True)
class TokenDropper:
    """Decides which tokens stay. `word_dropout` documents the attributes."""

    sequence_keep: float
    token: float
    protected_ids: Sequence[int] = PROTECTED_IDS
    protected_tokens: Sequence[str] = ()
    word_start_ids: Sequence[int] | None = None
    padding_id: int = PAD_ID

    @classmethod
    def of(cls, unidrop: UniDropConfig | None, tokenizer: Any) -> Self | None:
        """Returns the word dropout that these rates ask of a pipeline, if any."""
        if unidrop is None or not (rates := as_config(unidrop)).deletes_tokens:
            return None
        starts = tokenizer.word_start_ids if rates.whole_words else None
        special = tokenizer.framing
        return cls(
            rates.sequence_keep,
            rates.token,
            special.protected_ids,
            (),
            starts,
            special.padding,
        )

    def fingerprint(self) -> dict[str, Any]:
        """Returns what a checkpoint stores of a pipeline's word dropout."""
        return {
            "sequence_keep": self.sequence_keep,
            "token": self.token,
            "protected_ids": list(self.protected_ids),
            "word_start_ids": self.word_start_ids,
            "padding_id": self.padding_id,
        }

    def stays(
        self,
        tokens: tf.Tensor,
        sequences: tf.Tensor,
        seed: tf.Tensor,
        is_padding: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Returns a boolean for each of a flat vector's `tokens`.

        `sequences` gives each token's sequence, as a number below the count of tokens.
        """
        count = tf.size(tokens)
        is_text = tokens.dtype == tf.string
        protected = ("", *self.protected_tokens) if is_text else self.protected_ids
        ordinary = ~_is_among(tokens, protected)
        if is_padding is not None:
            ordinary &= ~is_padding
        sequence_draws, word_draws = tf.unstack(tf.random.stateless_uniform([2, count], seed))
        if self.word_start_ids is not None and not is_text:
            opens_sequence = (sequences != tf.roll(sequences, 1, 0)) | (tf.range(count) == 0)
            starts = opens_sequence | _is_among(tokens, self.word_start_ids)
            word_draws = tf.gather(word_draws, tf.cumsum(tf.cast(starts, tf.int32)) - 1)
        # The highest draw survives whenever any does, so keeping it changes no other outcome.
        highest = tf.math.unsorted_segment_max(tf.where(ordinary, word_draws, -1), sequences, count)
        whole = tf.gather(sequence_draws, sequences) < self.sequence_keep
        lucky = (word_draws >= self.token) | (word_draws == tf.gather(highest, sequences))
        return ~ordinary | whole | lucky

    def drop_from_rows(self, rows: tf.Tensor, segments: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Deletes from padded rows, whose sentences `segments` counts from 0, and pads again."""
        shape = tf.shape(rows)
        sequences = segments + tf.range(shape[0])[:, None] * shape[1]
        stays = self.stays(tf.reshape(rows, [-1]), tf.reshape(sequences, [-1]), seed)
        kept = tf.ragged.boolean_mask(rows, tf.reshape(stays, shape))
        return tf.ensure_shape(kept.to_tensor(self.padding_id, shape=shape), rows.shape)


def _is_among(tokens: tf.Tensor, chosen: Sequence[Any]) -> tf.Tensor:
    if tokens.dtype == tf.string or len(chosen) < 16:
        return tf.reduce_any(tokens[:, None] == tf.constant(list(chosen), tokens.dtype), axis=1)
    size = max(chosen) + 2
    table = tf.scatter_nd([[i] for i in chosen], tf.ones(len(chosen)), [size]) > 0
    return tf.gather(table, tf.minimum(tf.cast(tokens, tf.int64), size - 1))
