"""Sharing a batch among replicas, and a few values among workers, through `tf.distribute`."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

_BROADCAST_WORDS = 1 << 24


class Shares(NamedTuple):
    """A batch of a distributed dataset, which is shared out already."""

    values: Any


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes files."""
    if not has_workers(strategy):
        return True
    resolver = strategy.cluster_resolver
    if "chief" in resolver.cluster_spec().jobs:
        return resolver.task_type == "chief"
    return resolver.task_id == 0


def has_workers(strategy: tf.distribute.Strategy) -> bool:
    """Whether other processes train along with this one."""
    return isinstance(
        strategy, tf.distribute.MultiWorkerMirroredStrategy
    ) and strategy.num_replicas_in_sync > len(strategy.extended.worker_devices)


def split(strategy: tf.distribute.Strategy, batch: Any) -> Any:
    """Gives each replica its run of a global batch's rows. The last runs may be empty."""
    if isinstance(batch, Shares):
        return batch.values
    replicas = strategy.num_replicas_in_sync
    if replicas == 1:
        return batch
    rows = keras.ops.shape(next(leaf for leaf in tf.nest.flatten(batch) if leaf is not None))[0]

    def share(leaf: tf.Tensor | None) -> Any:
        def rows_of(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            index = context.replica_id_in_sync_group
            start, end = ((rows * i + replicas - 1) // replicas for i in (index, index + 1))
            return leaf[start:end]  # type: ignore[index]

        if leaf is None:
            return None
        return strategy.experimental_distribute_values_from_function(rows_of)

    return tf.nest.map_structure(share, batch)


def gather(strategy: tf.distribute.Strategy, shares: Any) -> Any:
    """Joins the replicas' rows again."""

    def join(share: Any) -> tf.Tensor:
        if strategy.experimental_local_results(share)[0].dtype != tf.bfloat16:
            return strategy.gather(share, axis=0)
        # `gather` has no kernel for bfloat16. Each of its values is exact in float32.
        widened = strategy.run(lambda rows: tf.cast(rows, tf.float32), (share,))
        return tf.cast(strategy.gather(widened, axis=0), tf.bfloat16)

    return tf.nest.map_structure(join, shares)


def sum_over_workers(strategy: tf.distribute.Strategy, values: np.ndarray) -> np.ndarray:
    """Adds up an int64 array over the workers. All of them must call it."""
    if not has_workers(strategy):
        return values
    local_replicas = len(strategy.extended.worker_devices)
    shares = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(
            values * (context.replica_id_in_sync_group % local_replicas == 0), tf.int64
        )
    )
    return strategy.reduce("SUM", shares, axis=None).numpy()


def from_chief(strategy: tf.distribute.Strategy, data: bytes) -> bytes:
    """Returns the chief's `data` on every worker, so that they need no shared disk."""
    if not has_workers(strategy):
        return data
    data = data if is_chief(strategy) else b""
    size = int(sum_over_workers(strategy, np.array([len(data)]))[0])
    words = np.frombuffer(data.ljust(size + -size % 8, b"\0"), np.int64)
    starts = range(0, len(words), _BROADCAST_WORDS)
    parts = (sum_over_workers(strategy, words[i : i + _BROADCAST_WORDS]) for i in starts)
    return b"".join(part.tobytes() for part in parts)[:size]
