"""Drawing a translation token by token, in one graph loop.

The random numbers come from outside, so a sentence's draw does not depend on its batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from keras_unidrop.decoding.beam_search import Beams, Step, state_invariant
from keras_unidrop.tokens import SpecialIds

_NEVER = float("-inf")


class Sampling(NamedTuple):
    """How the model's distribution is sharpened, in this order. The fields may be tensors.

    Attributes:
        temperature: It divides the logits.
        top_k: Only so many of the likeliest tokens stay.
        top_p: Of those, only the fewest stay that have this share of their probability.
    """

    temperature: Any
    top_k: Any
    top_p: Any


def draw(logits: tf.Tensor, uniform: tf.Tensor, how: Sampling) -> tf.Tensor:
    """Returns a token for each row of logits, given a number in [0, 1) for each."""
    best, tokens = tf.math.top_k(logits, tf.minimum(how.top_k, tf.shape(logits)[1]))
    probabilities = tf.nn.softmax((best - best[:, :1]) / how.temperature)
    stays = (tf.cumsum(probabilities, 1, exclusive=True) < how.top_p) & (probabilities > 0)
    sums = tf.cumsum(tf.where(stays, probabilities, 0.0), 1)
    ranks = tf.math.count_nonzero(sums <= uniform[:, None] * sums[:, -1:], 1)
    return tf.gather(tokens, tf.minimum(ranks, tf.math.count_nonzero(stays, 1) - 1), batch_dims=1)


def sample(
    step: Step,
    beam_state: Any,
    sentence_state: Any,
    max_lengths: tf.Tensor,
    uniform: tf.Tensor,
    how: Sampling,
    blank_ids: Sequence[int],
    special: SpecialIds,
) -> Beams:
    """Returns one hypothesis for each sentence, with a score of 0. The rules are `beam_search`'s.

    `uniform` has a row for each sentence, with a number in [0, 1) for each possible position.
    """
    batch = tf.size(max_lengths)
    width = tf.reduce_max(max_lengths) + 1
    blank = tf.constant(list(blank_ids), tf.int32)

    def advance(
        position: tf.Tensor,
        rows: tf.Tensor,
        newest: tf.Tensor,
        has_text: tf.Tensor,
        states: tuple,
        ids: tf.Tensor,
    ) -> tuple:
        logits, state = step(newest[:, None], position, *states)
        every = tf.range(tf.shape(logits)[-1])
        banned = tf.reduce_any(
            every[:, None] == [special.padding, special.unknown, special.start], 1
        )
        banned |= (every == special.end) & ~has_text[:, None]
        logits = tf.where(banned, _NEVER, tf.cast(logits[:, 0], tf.float32))
        tokens = draw(logits, tf.gather(uniform[:, position], rows), how)
        tokens = tf.where(position >= tf.gather(max_lengths, rows), special.end, tokens)
        places = tf.stack([rows, tf.fill(tf.shape(rows), position)], 1)
        has_text |= tf.reduce_all(tokens[:, None] != blank, 1)
        staying = tf.where(tokens != special.end)[:, 0]
        going_on = tf.nest.map_structure(
            lambda tensor: tf.gather(tensor, staying), (rows, tokens, has_text, (state, states[1]))
        )
        return position + 1, *going_on, tf.tensor_scatter_nd_update(ids, places, tokens)

    initial = (
        tf.constant(0),
        tf.range(batch),
        tf.fill([batch], special.start),
        tf.zeros([batch], tf.bool),
        (beam_state, sentence_state),
        tf.fill([batch, width], special.padding),
    )
    invariants = tf.nest.map_structure(state_invariant, initial)
    ids = tf.while_loop(
        lambda position, rows, *_: tf.size(rows) > 0, advance, initial, shape_invariants=invariants
    )[-1]
    return Beams(ids[:, None], tf.zeros([batch, 1]))
