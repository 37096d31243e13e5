"""Keras's Adam by TensorFlow's own operation for it, which is far quicker to trace and compile.

Keras traces about 40 operations for each weight, and with weight decay the whole schedule too.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf

from keras_unidrop.training.optimizer import MatrixDecayAdam
from keras_unidrop.utils.keras_internals import adam_state

_ADAMS = keras.optimizers.Adam, keras.optimizers.AdamW, MatrixDecayAdam
_OPTIONS_LEFT_TO_KERAS = (
    "amsgrad",
    "use_ema",
    "clipnorm",
    "clipvalue",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


def can_fuse(optimizer: keras.optimizers.Optimizer, weights: Sequence[keras.Variable]) -> bool:
    """Whether `apply_fused` does all that the optimizer would."""
    return (
        type(optimizer) in _ADAMS
        and not any(getattr(optimizer, name) for name in _OPTIONS_LEFT_TO_KERAS)
        and bool(weights)
        and all(
            weight.dtype == "float32"
            and not (weight.constraint or weight.overwrite_with_gradient)
            and adam_state(optimizer, weight)
            for weight in weights
        )
    )


def apply_fused(
    optimizer: keras.optimizers.Adam,
    weights: Sequence[keras.Variable],
    totals: Sequence[tf.Tensor],
    count: tf.Tensor,
) -> None:
    """Makes one update by `totals / count`, unless that is not finite or the count is 0."""
    count = tf.cast(count, tf.float32)
    factor = 1 / tf.maximum(count, 1e-9)
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(total) for total in totals])) * factor
    usable = (count > 0) & tf.math.is_finite(norm)
    if limit := optimizer.global_clipnorm:
        factor *= limit / tf.maximum(norm, limit)
    step = tf.cast(optimizer.iterations + 1, tf.float32)
    # With a rate of 0 and betas of 1, the update changes nothing. That is cheaper than a branch.
    rate = tf.where(usable, tf.cast(optimizer.learning_rate, tf.float32), 0.0)
    shared = {"lr": rate, "epsilon": tf.cast(optimizer.epsilon, tf.float32)}
    for name, beta in (("beta1", optimizer.beta_1), ("beta2", optimizer.beta_2)):
        beta = tf.cast(beta, tf.float32)
        shared |= {name: tf.where(usable, beta, 1.0), f"{name}_power": beta**step}
    decay, zero = rate * tf.cast(optimizer.weight_decay or 0.0, tf.float32), tf.constant(0.0)
    for weight, total in zip(weights, totals, strict=True):
        mean, variance, decays = adam_state(optimizer, weight)
        if optimizer.weight_decay and decays:
            weight.value.assign_sub(weight.value * decay, read_value=False)
        tf.raw_ops.ResourceApplyAdam(
            var=weight.value.handle,
            m=mean.value.handle,
            v=variance.value.handle,
            grad=tf.where(usable, total * factor, zero),
            **shared,
        )
    optimizer.iterations.assign_add(tf.cast(usable, optimizer.iterations.dtype))
