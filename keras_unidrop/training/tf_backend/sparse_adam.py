"""Adam for a large embedding table, of which a small corpus uses few rows.

The result is that of the usual, dense Adam, and not of "lazy" Adam: a row that was ever looked up
moves in every step. But a row that has never had a gradient has no moments, and Adam leaves it as
it is. So those rows are skipped, and the gradient is never made as large as the table.
"""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

_SMALLEST_TABLE = 16_384  # Rows. A corpus soon uses most rows of a smaller one.
_ROWS_AT_ONCE = 512
# Batches of different shapes mostly round up to one size, so that XLA compiles the update once.
_LOOKUPS_MULTIPLE = 2048


class RowSums(NamedTuple):
    """A table's gradient, which is `tf.gather(values, places)`. The last of `values` is zeros."""

    values: tf.Tensor
    places: tf.Tensor


def is_worthwhile(gradient: tf.Tensor | tf.IndexedSlices, table: tf.Variable) -> bool:
    """Whether it is the gradient of a large table that is only looked up in."""
    is_lookup = isinstance(gradient, tf.IndexedSlices) and table.shape.rank == 2
    return is_lookup and table.shape[0] >= _SMALLEST_TABLE


def row_sums(gradient: tf.IndexedSlices, table: tf.Variable) -> RowSums:
    """Adds up the gradients of each row's lookups, at the place of the first of them.

    XLA must be able to tell their number from the batch's shape.
    """
    ids, (rows, width) = tf.cast(gradient.indices, tf.int32), table.shape
    size = (tf.size(ids) // _LOOKUPS_MULTIPLE + 1) * _LOOKUPS_MULTIPLE
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(ids)), ids, rows)
    places = tf.minimum(firsts, size - 1)
    # As in the dense gradient, an id outside the table counts for no row.
    segments = tf.where((ids >= 0) & (ids < rows), tf.gather(places, ids), -1)
    values = tf.math.unsorted_segment_sum(gradient.values, segments, size)
    return RowSums(tf.ensure_shape(values, [None, width]), places)


def apply(
    variables: tuple[tf.Variable, tf.Variable, tf.Variable],
    gradient: RowSums,
    settings: Mapping[str, tf.Tensor],
) -> None:
    """Updates a table, its mean and its variance. `settings` are those of `ResourceApplyAdam`."""
    table, mean, variance = variables
    is_looked_up = gradient.places < tf.shape(gradient.values)[0] - 1
    is_moving = is_looked_up | (tf.reduce_max(variance, axis=1) > 0)
    blocks, count = _in_blocks(is_moving)
    rate = settings["lr"] * tf.sqrt(1 - settings["beta2_power"]) / (1 - settings["beta1_power"])

    def update_block(index: tf.Tensor) -> tuple[tf.Tensor]:
        rows = blocks[index]
        slope = tf.gather(gradient.values, tf.gather(gradient.places, rows))
        weight, first, second = (tf.gather(variable, rows) for variable in variables)
        first += (slope - first) * (1 - settings["beta1"])
        second += (tf.square(slope) - second) * (1 - settings["beta2"])
        weight -= rate * first / (tf.sqrt(second) + settings["epsilon"])
        for variable, new in ((table, weight), (mean, first), (variance, second)):
            variable.scatter_nd_update(rows[:, None], new)
        return (index + 1,)

    tf.while_loop(lambda index: index * _ROWS_AT_ONCE < count, update_block, (0,))


def _in_blocks(is_chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns all rows' numbers in blocks, with the chosen ones first, and how many those are."""
    size, flags = is_chosen.shape[0], tf.cast(is_chosen, tf.int32)
    count, before = tf.reduce_sum(flags), tf.cumsum(flags, exclusive=True)
    order = tf.math.invert_permutation(tf.where(is_chosen, before, count + tf.range(size) - before))
    # The last block is filled with its own last row, which is then written with one value again.
    order = tf.concat([order, tf.fill([-size % _ROWS_AT_ONCE], order[-1])], 0)
    return tf.reshape(order, [-1, _ROWS_AT_ONCE]), count
