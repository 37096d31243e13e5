"""What follows the compiled passes: the all-reduce, the division and the optimizer."""

from collections.abc import Callable

import keras
import tensorflow as tf

from keras_unidrop.utils.keras_internals import without_all_reduce

# Gradients cross between devices in packs of this size, so that links overlap with each other.
_PACK_BYTES = 32 << 20


def apply_sums(model: keras.Model, gradient_sums: list[tf.Tensor], count: tf.Tensor) -> None:
    """Updates the weights by the mean gradient over all replicas' labels.

    A gradient that is not finite is skipped. The replicas agree on that, as each holds the sum.
    """
    context = tf.distribute.get_replica_context()
    several = context.num_replicas_in_sync > 1
    if several:
        options = tf.distribute.experimental.CommunicationOptions(bytes_per_pack=_PACK_BYTES)
        *gradient_sums, count = context.all_reduce("SUM", [*gradient_sums, count], options)
    gradients = [total / tf.cast(tf.maximum(count, 1e-9), total.dtype) for total in gradient_sums]
    usable = count > 0
    optimizer = model.optimizer
    # Under loss scaling the optimizer has to see an overflow: it skips and lowers the scale.
    if not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        # 0 × x is NaN exactly where x is not finite, and one sum tells whether there is any.
        zeros = [tf.cast(tf.reduce_sum(gradient * 0), tf.float32) for gradient in gradients]
        usable &= tf.math.is_finite(tf.add_n(zeros))

    def apply(gradients: list[tf.Tensor]) -> None:
        optimizer.apply(gradients, model.trainable_weights)

    if not tf.distribute.has_strategy():
        _when(usable, lambda: apply(gradients))
        return

    def apply_on_all(strategy: tf.distribute.Strategy, usable: tf.Tensor, gradients: list) -> None:
        # The optimizer synchronises the replicas, which it cannot do inside one replica's branch.
        with without_all_reduce(optimizer):
            _when(
                strategy.experimental_local_results(usable)[0],
                lambda: strategy.extended.call_for_each_replica(apply, args=(gradients,)),
            )

    context.merge_call(apply_on_all, args=(usable, gradients))


def _when(condition: tf.Tensor, action: Callable[[], object]) -> None:
    def run() -> None:
        action()

    tf.cond(condition, run, lambda: None)
