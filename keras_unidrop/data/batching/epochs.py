"""Reading a corpus's folder in the order of a (seed, epoch), from any position, in the graph."""

from pathlib import Path

import tensorflow as tf

from keras_unidrop.data.batching.row_store import Bucket

# So many blocks, from anywhere in the corpus, are in memory at once and have their rows mixed.
_WINDOW_BLOCKS = 32

fold_in = tf.random.experimental.stateless_fold_in


def read_epoch(
    folder: Path, buckets: list[Bucket], seed: tf.Tensor | None, position: tf.Tensor
) -> tf.data.Dataset:
    """Returns the `(source, target)` batches from `position` on. No seed means no shuffling."""
    if len(buckets) == 1:
        return _read_bucket(folder, buckets[0], seed, position)
    turns = tf.repeat(tf.range(len(buckets), dtype=tf.int64), [b.batches for b in buckets])
    turns = _shuffled(turns, seed, 0)
    streams = [
        _read_bucket(
            folder,
            bucket,
            None if seed is None else fold_in(seed, 1 + index),
            tf.math.count_nonzero(turns[:position] == index),
        ).map(_forget_shape)
        for index, bucket in enumerate(buckets)
    ]
    choices = tf.data.Dataset.from_tensor_slices(turns[position:])
    return tf.data.Dataset.choose_from_datasets(streams, choices)


def _read_bucket(
    folder: Path, bucket: Bucket, seed: tf.Tensor | None, position: tf.Tensor
) -> tf.data.Dataset:
    rows, source_width, target_width = bucket.shape
    blocks = -(-bucket.batches // bucket.block_batches)
    order = _shuffled(tf.range(blocks, dtype=tf.int64), seed, 0)
    sizes = tf.minimum(bucket.batches - order * bucket.block_batches, bucket.block_batches)
    window_starts = tf.cumsum(sizes, exclusive=True)[::_WINDOW_BLOCKS]
    first = tf.math.count_nonzero(window_starts <= position) - 1

    def read_window(window: tf.Tensor) -> tf.data.Dataset:
        numbers = order[window * _WINDOW_BLOCKS : (window + 1) * _WINDOW_BLOCKS]
        paths = str(folder / bucket.prefix) + tf.strings.as_string(numbers)
        content = tf.strings.reduce_join(tf.map_fn(tf.io.read_file, paths))
        table = tf.reshape(tf.io.decode_raw(content, tf.int32), [-1, source_width + target_width])
        table = tf.reshape(_shuffled(table, seed, 1 + window), [-1, rows, table.shape[1]])
        return tf.data.Dataset.from_tensor_slices(
            (table[..., :source_width], table[..., source_width:])
        )

    windows = tf.data.Dataset.range(first, tf.size(window_starts, tf.int64))
    return windows.flat_map(read_window).skip(position - window_starts[first])


def _shuffled(values: tf.Tensor, seed: tf.Tensor | None, purpose: tf.Tensor | int) -> tf.Tensor:
    if seed is None:
        return values
    return tf.random.experimental.stateless_shuffle(values, fold_in(seed, purpose))


def _forget_shape(*sides: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return tuple(tf.compat.v1.placeholder_with_default(side, [None, None]) for side in sides)
