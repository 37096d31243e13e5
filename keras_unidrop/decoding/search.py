"""Batched beam search and sampling, each in one graph loop.

A search step takes a sentence's best continuations, as many as it has hypotheses still to finish.
Those that end are set aside, so the beam narrows, and a sentence whose beam is empty leaves the
batch. A beam of 1 is therefore greedy search, and a wide enough one is exhaustive.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop.tokens import OUR_IDS, SpecialIds

# (newest ids (sentences, beams), position, beam state, sentence state)
#   -> (logits (sentences, beams, vocabulary), beam state)
Step = Callable[[tf.Tensor, tf.Tensor, Any, Any], tuple[tf.Tensor, Any]]

_NEVER = float("-inf")
# A forced end costs at most this, so that a model that cannot end still gets ranked hypotheses.
_LOWEST_END = -100.0
_GROUP_SIZE = 16


class Beams(NamedTuple):
    """Each sentence's hypotheses, best first. One that does not exist has a score of -inf."""

    ids: tf.Tensor  # (batch, beams, length), closed by the end id and padded
    scores: tf.Tensor  # (batch, beams)


class _Open(NamedTuple):
    """The sentences that are still being searched."""

    rows: tf.Tensor  # (sentences,), their places in the batch
    finished: tf.Tensor  # (sentences,), how many hypotheses have ended
    ids: tf.Tensor  # (sentences, beams, position + 1), after the start id
    log_probabilities: tf.Tensor  # (sentences, beams), -inf for an empty slot
    has_text: tf.Tensor  # (sentences, beams)
    beam_state: Any
    sentence_state: Any


def beam_search(
    step: Step,
    beam_state: Any,
    sentence_state: Any,
    max_lengths: tf.Tensor,
    beam_size: int | tf.Tensor,
    length_penalty: float | tf.Tensor = 1.0,
    blank_ids: Sequence[int] = (),
    special: SpecialIds = OUR_IDS,
    banned_ids: Sequence[int] = (),
) -> Beams:
    """Finds the sequences with the highest log-probability / length ** `length_penalty`.

    The length counts the end id. A hypothesis never holds a padding, unknown or start id.

    Args:
        step: The model.
        beam_state: Tensors with one row a sentence. `step` gets them with one row a hypothesis,
            and may change any axis but the first and the last.
        sentence_state: Tensors with one row a sentence, which its hypotheses share.
        max_lengths: For each sentence, the most ids before the end id.
        beam_size: The hypotheses for each sentence.
        length_penalty: 0 ranks by log-probability, 1 by its mean over the tokens.
        blank_ids: Ids that show no text. A hypothesis does not end while it has only these.
        special: The tokenizer's special ids.
        banned_ids: Further ids that no hypothesis holds.
    """
    batch = tf.size(max_lengths)
    width = tf.reduce_max(tf.concat([max_lengths, [0]], 0)) + 1
    blank = tf.constant(list(blank_ids), tf.int32)

    def advance(position: tf.Tensor, now: _Open, results: Beams) -> tuple:
        logits, beam_state = step(now.ids[:, :, -1], position, now.beam_state, now.sentence_state)
        at_limit = position >= tf.gather(max_lengths, now.rows)
        every = _without(tf.nn.log_softmax(tf.cast(logits, tf.float32)), banned_ids)
        totals, parents, tokens = _best_continuations(every, now, at_limit, beam_size, special)
        ids = tf.concat([tf.gather(now.ids, parents, batch_dims=1), tokens[..., None]], 2)
        shows_text = tf.reduce_all(tokens[..., None] != blank, -1)

        ends = (tokens == special.end) & (totals > _NEVER)
        slots = now.finished[:, None] + tf.cumsum(tf.cast(ends, tf.int32), 1, exclusive=True)
        places = tf.stack([tf.broadcast_to(now.rows[:, None], tf.shape(slots)), slots], -1)[ends]
        gap = [[0, 0], [0, width - position - 1]]
        ended = tf.pad(ids[ends][:, 1:], gap, constant_values=special.padding)
        scores = totals[ends] / tf.cast(position + 1, tf.float32) ** length_penalty
        results = Beams(
            tf.tensor_scatter_nd_update(results.ids, places, ended),
            tf.tensor_scatter_nd_update(results.scores, places, scores),
        )
        following = _Open(
            now.rows,
            now.finished + tf.reduce_sum(tf.cast(ends, tf.int32), 1),
            ids,
            tf.where(ends, _NEVER, totals),
            tf.gather(now.has_text, parents, batch_dims=1) | shows_text,
            beam_state,
            now.sentence_state,
        )
        return position + 1, _follow(following, parents), results

    start = _Open(
        tf.range(batch),
        tf.zeros([batch], tf.int32),
        tf.fill([batch, beam_size, 1], special.start),
        tf.one_hot(tf.zeros([batch], tf.int32), beam_size, 0.0, _NEVER),
        tf.zeros([batch, beam_size], tf.bool),
        tf.nest.map_structure(lambda rows: tf.repeat(rows, beam_size, 0), beam_state),
        sentence_state,
    )
    empty = Beams(
        tf.fill([batch, beam_size, width], special.padding), tf.fill([batch, beam_size], _NEVER)
    )
    initial = (tf.constant(0), start, empty)
    _, _, results = tf.while_loop(
        lambda position, now, results: tf.size(now.rows) > 0,
        advance,
        initial,
        shape_invariants=_invariants(initial),
    )
    order = tf.argsort(results.scores, direction="DESCENDING", stable=True)
    return Beams(*(tf.gather(part, order, batch_dims=1) for part in results))


def _without(scores: tf.Tensor, banned_ids: Sequence[int]) -> tf.Tensor:
    """Gives those ids, along the last axis, a score of -inf."""
    if not banned_ids:
        return scores
    return scores + np.where(np.isin(np.arange(scores.shape[-1]), banned_ids), _NEVER, 0.0)


def _best_continuations(
    every: tf.Tensor,
    now: _Open,
    at_limit: tf.Tensor,
    beam_size: int | tf.Tensor,
    special: SpecialIds,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Takes every token's log-probability. Returns the best totals, their beams and tokens."""
    # The rules are applied to each beam's few best tokens rather than to the whole vocabulary.
    # The special ids may be among them, and the end id is put back as the first.
    count = tf.minimum(beam_size + len(special), tf.shape(every)[-1])
    best, tokens = _top_k(every, count)
    is_special = tf.reduce_any(tokens[..., None] == list(special), -1)
    best = tf.where(is_special | at_limit[:, None, None], _NEVER, best)
    end = every[..., special.end]
    end = tf.where(
        at_limit[:, None], tf.maximum(end, _LOWEST_END), tf.where(now.has_text, end, _NEVER)
    )
    best = tf.concat([end[..., None], best], -1) + now.log_probabilities[..., None]
    tokens = tf.pad(tokens, [[0, 0], [0, 0], [1, 0]], constant_values=special.end)

    flat = [tf.size(now.rows), beam_size * (count + 1)]
    totals, chosen = tf.math.top_k(tf.reshape(best, flat), beam_size)
    totals = tf.where(tf.range(beam_size) < beam_size - now.finished[:, None], totals, _NEVER)
    return totals, chosen // (count + 1), tf.gather(tf.reshape(tokens, flat), chosen, batch_dims=1)


def _top_k(values: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`tf.math.top_k`, which is slow on long rows, of `(sentences, beams, vocabulary)`.

    The best values lie in the groups with the best maxima, so only those are searched.
    """
    size = values.shape[-1]
    if size is None or size < _GROUP_SIZE**2:
        return tf.math.top_k(values, count)
    groups = -(-size // _GROUP_SIZE)
    if spare := -size % _GROUP_SIZE:
        values = tf.pad(values, [[0, 0], [0, 0], [0, spare]], constant_values=_NEVER)
    leading = tf.shape(values)[:2]
    grouped = tf.reshape(values, [-1, groups, _GROUP_SIZE])
    chosen = tf.math.top_k(tf.reduce_max(grouped, -1), tf.minimum(count, groups)).indices
    found = tf.gather(grouped, chosen, batch_dims=1)
    best, places = tf.math.top_k(tf.reshape(found, [tf.shape(found)[0], -1]), count)
    tokens = tf.gather(chosen, places // _GROUP_SIZE, batch_dims=1) * _GROUP_SIZE
    tokens = tf.minimum(tokens + places % _GROUP_SIZE, size - 1)  # A spare place ties with -inf.
    shape = tf.concat([leading, [count]], 0)
    return tf.reshape(best, shape), tf.reshape(tokens, shape)


def _follow(now: _Open, parents: tf.Tensor) -> _Open:
    """Gives each hypothesis its parent's state, and retires the sentences that are done."""
    is_open = tf.reduce_any(now.log_probabilities > _NEVER, 1)
    staying = tf.cast(tf.where(is_open)[:, 0], tf.int32)
    sources = tf.reshape(
        tf.gather(parents, staying) + staying[:, None] * tf.shape(parents)[1], [-1]
    )

    def take(rows: tf.Tensor, state: Any) -> Any:
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), state)

    shared = tf.cond(
        tf.reduce_all(is_open),
        lambda: now.sentence_state,
        lambda: take(staying, now.sentence_state),
    )
    small = take(staying, now._replace(beam_state=(), sentence_state=()))
    return small._replace(beam_state=take(sources, now.beam_state), sentence_state=shared)


def state_invariant(tensor: tf.Tensor) -> tf.TensorShape:
    """Returns the shape of a model's state in a loop: every axis may change but a last one."""
    return _loose(tensor)[:-1] + tensor.shape[-1:] if tensor.shape.rank > 1 else _loose(tensor)


def _loose(tensor: tf.Tensor) -> tf.TensorShape:
    return tf.TensorShape([None] * tensor.shape.rank)


def _invariants(initial: tuple[tf.Tensor, _Open, Beams]) -> Any:
    position, start, results = tf.nest.map_structure(_loose, initial)
    beam, sentence = tf.nest.map_structure(state_invariant, initial[1][-2:])
    return position, start._replace(beam_state=beam, sentence_state=sentence), results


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
    banned_ids: Sequence[int] = (),
) -> Beams:
    """Returns one hypothesis for each sentence, with a score of 0. The rules are `beam_search`'s.

    `uniform` has a row for each sentence, with a number in [0, 1) for each possible position.
    As the random numbers come from outside, a sentence's draw does not depend on its batch.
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
        banned = tf.reduce_any(every[:, None] == sorted({*special} - {special.end}), 1)
        banned |= (every == special.end) & ~has_text[:, None]
        logits = tf.where(banned, _NEVER, _without(tf.cast(logits[:, 0], tf.float32), banned_ids))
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
