"""Working through a request a few rows at a time, so that its size does not set the memory."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def in_chunks(work: Callable[[tf.Tensor], Any], rows: tf.Tensor, size: int, results: Any) -> Any:
    """Returns `results` with the given rows replaced, in one graph loop.

    Args:
        work: Takes at most `size` row numbers. Returns their part of each of the results.
        rows: The row numbers, ordered so that neighbours have like lengths.
        size: The most rows in a chunk.
        results: Tensors with one row for each of the request's.
    """

    def advance(start: tf.Tensor, so_far: Any) -> tuple:
        chosen = rows[start : start + size]

        def place(whole: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_update(whole, chosen[:, None], part)

        return start + size, tf.nest.map_structure(place, so_far, work(chosen))

    initial = tf.constant(0), results
    return tf.while_loop(
        lambda start, _: start < tf.size(rows),
        advance,
        initial,
        shape_invariants=tf.nest.map_structure(
            lambda tensor: tf.TensorShape([None] * tensor.shape.rank), initial
        ),
        parallel_iterations=1,
    )[1]
