"""What we ask of a backend directly: which replica is running, and on what."""

import sys

import keras

from keras_unidrop.utils.typing import Tensor


def replica_id() -> Tensor | None:
    """Returns the running replica's index under `tf.distribute`, and `None` if it is alone.

    JAX shards one global array, whose elements already draw different noise.
    """
    if keras.config.backend() != "tensorflow":
        return None
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return None
    return context.replica_id_in_sync_group


def branches_are_cheap() -> bool:
    """Whether this is a TensorFlow graph on CPUs.

    A GPU would wait for the host at every branch. Outside a graph, the weights in a branch that is
    not taken would get gradients of `None`.
    """
    if keras.config.backend() != "tensorflow":
        return False
    return not sys.modules["tensorflow"].executing_eagerly() and _has_only_cpus()


def _has_only_cpus() -> bool:
    import tensorflow as tf

    return all(device.device_type == "CPU" for device in tf.config.get_visible_devices())


def on_accelerator() -> bool:
    """Whether the backend computes on a GPU or a TPU."""
    backend = keras.config.backend()
    if backend == "tensorflow":
        return not _has_only_cpus()
    if backend == "jax":
        return sys.modules["jax"].default_backend() != "cpu"
    return backend == "torch" and sys.modules["torch"].cuda.is_available()
