"""Keeping tf.data's autotuner out of the passes that the package makes."""

import tensorflow as tf


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns the dataset with autotuning off.

    Our pipelines have nothing to tune. When the cores are busy, the tuner's thread can miss that
    its iterator has ended, and TensorFlow then waits up to a minute for it to wake.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
