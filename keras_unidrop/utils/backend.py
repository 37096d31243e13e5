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


def is_cpu_graph() -> bool:
    """Whether this is a TensorFlow graph on CPUs."""
    if keras.config.backend() != "tensorflow":
        return False
    tf = sys.modules["tensorflow"]
    devices = tf.config.get_visible_devices()
    return not tf.executing_eagerly() and all(device.device_type == "CPU" for device in devices)


def has_fused_attention() -> bool:
    """Whether `keras.ops.dot_product_attention` has a fused kernel here that is right and allowed.

    On TensorFlow it has none. On JAX with a TPU its kernel gives other answers: it is causal when
    it gets no mask, multiplies the scores by √d, and takes the first row's mask for every row.
    """
    if keras.config.is_flash_attention_enabled() is False:  # `None` means enabled.
        return False
    if keras.config.backend() == "jax":
        return sys.modules["jax"].default_backend() == "gpu"
    return keras.config.backend() == "torch" and sys.modules["torch"].cuda.is_available()
