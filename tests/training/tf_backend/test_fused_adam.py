"""TensorFlow's operation for Adam makes the updates that Keras's optimizers make."""

import keras
import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop.training.optimizer import adam
from keras_unidrop.training.tf_backend.update import apply_fused, can_fuse

SHAPES = (3, 4), (4,)


def built(optimizer, **options):
    weights = [keras.Variable(np.ones(shape), dtype="float32", **options) for shape in SHAPES]
    optimizer.build(weights)
    return optimizer, weights


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.Adam(0.1, epsilon=0.01),
        lambda: keras.optimizers.AdamW(0.1, weight_decay=0.5, beta_1=0.5),
        lambda: adam(0.1, 2, weight_decay=0.5, decay_vectors=False, clip_norm=1.0),
    ],
)
def test_the_updates_are_those_of_keras_and_unusable_ones_change_nothing(make):
    (ours, weights), (theirs, expected) = built(make()), built(make())
    assert can_fuse(ours, weights)
    update = tf.function(lambda *sums: apply_fused(ours, weights, *sums), jit_compile=True)
    generator = np.random.default_rng(1)
    for scale, count in [(1, 2.0), (np.nan, 2.0), (9, 3.0), (np.inf, 1.0), (1, 0.0), (0.1, 0.5)]:
        totals = [tf.constant(scale * generator.normal(size=s), tf.float32) for s in SHAPES]
        update(totals, tf.constant(count))
        if count and np.isfinite(scale):
            theirs.apply([total / count for total in totals], expected)
        support.assert_all_close(weights + ours.variables, expected + theirs.variables)
    assert int(ours.iterations.numpy()) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"amsgrad": True},
        {"use_ema": True},
        {"clipnorm": 1.0},
        {"clipvalue": 1.0},
        {"loss_scale_factor": 2.0},
        {"gradient_accumulation_steps": 2},
    ],
)
def test_other_options_are_left_to_keras(options):
    assert not can_fuse(*built(keras.optimizers.Adam(**options)))


def test_so_are_subclasses_constraints_and_unknown_weights():
    assert not can_fuse(*built(type("Own", (keras.optimizers.Adam,), {})()))
    optimizer, weights = built(keras.optimizers.Adam())
    assert not can_fuse(optimizer, [*weights, keras.Variable([1.0])])
    weights[0].constraint = keras.constraints.NonNeg()
    assert not can_fuse(optimizer, weights)
