"""Finding equal entries in vectors of numbers or strings, inside a graph."""

import tensorflow as tf


def first_equal(keys: tf.Tensor) -> tf.Tensor:
    """Returns for each key the place of the first one that equals it."""
    different, which = tf.unique(keys)
    places = tf.range(tf.size(keys))
    return tf.gather(tf.math.unsorted_segment_min(places, which, tf.size(different)), which)


def occurrence(keys: tf.Tensor) -> tf.Tensor:
    """Returns how many equal keys come before each key. The keys are numbers."""
    order = tf.argsort(keys, stable=True)
    ordered = tf.gather(keys, order)
    ranks = tf.range(tf.size(keys)) - tf.searchsorted(ordered, ordered)
    return tf.gather(ranks, tf.math.invert_permutation(order))


def match_in_order(keys: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """Returns for the nth of some equal keys the place of the nth such key in `others`.

    Where there is none, it returns the size of `others`.
    """
    size = tf.size(others)
    numbers = tf.unique(tf.concat([others, keys], 0)).idx
    turns = tf.concat([occurrence(numbers[:size]), occurrence(numbers[size:])], 0)
    pairs = tf.cast(numbers, tf.int64) * 2**31 + tf.cast(turns, tf.int64)
    return tf.minimum(first_equal(pairs)[size:], size)
