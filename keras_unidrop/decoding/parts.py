"""Cutting a sentence that is too long for the model into parts."""

from collections.abc import Callable

import tensorflow as tf

from keras_unidrop.data.text.literals import GLUE, KINDS

_CLAUSE_ENDS = [ord(character) for character in ",;:.!?–—，、；："]
# How much further from the middle a cut may be, as a share of the sentence, if it is after a
# clause or a word rather than inside a word.
_AFTER_A_CLAUSE, _AFTER_A_WORD = 0.6, 0.35


def cut_into_parts(
    marked: tf.Tensor, is_too_long: Callable[[tf.Tensor], tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Halves marked sentences until they fit. Returns the parts, and the sentence of each."""

    def halve(text: tf.Tensor, rows: tf.Tensor, chosen: tf.Tensor) -> tuple:
        places = tf.where(chosen)
        whole = tf.gather_nd(text, places)
        cuts = _best_cuts(whole)
        first = tf.strings.substr(whole, 0 * cuts, cuts)
        rest = tf.strings.substr(whole, cuts, tf.strings.length(whole))
        halves = [
            tf.tensor_scatter_nd_update(text, places, first),
            tf.tensor_scatter_nd_update(tf.zeros_like(text), places, rest),
        ]
        was_cut = tf.tensor_scatter_nd_update(chosen, places, rest != "")
        exists = tf.stack([tf.ones_like(chosen), was_cut], 1)
        text = tf.strings.strip(tf.stack(halves, 1)[exists])
        rows, was_cut = (tf.stack([each, each], 1)[exists] for each in (rows, was_cut))
        return text, rows, was_cut & is_too_long(tf.where(was_cut, text, ""))

    return tf.while_loop(
        lambda text, rows, chosen: tf.reduce_any(chosen),
        halve,
        (marked, tf.range(tf.size(marked)), is_too_long(marked)),
        shape_invariants=(tf.TensorShape([None]),) * 3,
    )[:2]


def _best_cuts(marked: tf.Tensor) -> tf.Tensor:
    """Returns the byte at which to cut each sentence, or its length if it cannot be cut."""
    codes, offsets = tf.strings.unicode_decode_with_offsets(marked, "UTF-8")
    rows, size = tf.cast(codes.value_rowids(), tf.int32), tf.size(marked)
    codes, offsets = codes.values, tf.cast(offsets.values, tf.int32)

    def is_among(values: tf.Tensor, chosen: list[int]) -> tf.Tensor:
        return tf.reduce_any(values[:, None] == chosen, 1)

    # A literal is never cut, and counts as one character.
    edges = tf.cast(is_among(codes, list(map(ord, KINDS))), tf.int32)
    is_free = tf.cumsum(edges, exclusive=True) % 2 == 0
    weights = tf.cast(is_free, tf.int32)
    totals = tf.math.unsorted_segment_sum(weights, rows, size)
    before = tf.cumsum(weights, exclusive=True) - tf.gather(tf.cumsum(totals, exclusive=True), rows)
    distances = tf.abs(tf.cast(before / tf.gather(totals, rows), tf.float32) - 0.5)

    previous = tf.concat([[0], codes], 0)[:-1]
    is_space = codes == ord(" ")
    ends_clause = is_among(previous, _CLAUSE_ENDS) & (is_space | (previous > 0x3000))
    bonuses = tf.where(ends_clause, _AFTER_A_CLAUSE, tf.where(is_space, _AFTER_A_WORD, 0.0))
    # The space between a tag and its word is ours, and a cut would make it stay.
    is_glued = tf.reduce_any([tf.roll(codes, shift, 0) == ord(GLUE) for shift in (-2, -1, 2, 3)], 0)
    bonuses = tf.where(is_glued, -1.0, bonuses)
    scores = tf.where(is_free & (before > 0), bonuses - distances, float("-inf"))
    best = tf.gather(tf.math.unsorted_segment_max(scores, rows, size), rows)
    lengths = tf.strings.length(marked)
    cuts = tf.where((scores == best) & tf.math.is_finite(scores), offsets, tf.gather(lengths, rows))
    return tf.minimum(tf.math.unsorted_segment_min(cuts, rows, size), lengths)
