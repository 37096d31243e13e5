"""What follows the compiled passes: the all-reduce, the division and the optimizer."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.training.optimizer import MatrixDecayAdam, span_variable
from keras_unidrop.training.tf_backend import sparse_adam
from keras_unidrop.training.tf_backend.sparse_adam import RowSums
from keras_unidrop.utils.keras_internals import adam_state, as_one_replica

# Summed gradients, and last the number of labels that they are summed over. All are tensors, but
# those for `apply_fused` may be `RowSums`.
Sums = list[Any]

_ADAMS = keras.optimizers.Adam, keras.optimizers.AdamW, MatrixDecayAdam
_OPTIONS_LEFT_TO_KERAS = (
    "amsgrad",
    "use_ema",
    "clipnorm",
    "clipvalue",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


def apply_sums(model: keras.Model, sums: Sums) -> None:
    """Updates one device's weights by the mean gradient. One that is not finite is skipped."""
    *totals, count = sums
    if model.jit_compile and can_fuse(model.optimizer, model.trainable_weights):
        apply_fused(model.optimizer, model.trainable_weights, totals, count)
        return
    gradients = [total / tf.cast(tf.maximum(count, 1e-9), total.dtype) for total in totals]
    usable = count > 0
    # Under loss scaling the optimizer has to see an overflow: it skips and lowers the scale.
    if not isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer):
        # 0 × x is NaN exactly where x is not finite, and one sum tells whether there is any.
        zeros = [tf.cast(tf.reduce_sum(gradient * 0), tf.float32) for gradient in gradients]
        usable &= tf.math.is_finite(tf.add_n(zeros))

    def apply() -> None:
        model.optimizer.apply(gradients, model.trainable_weights)

    tf.cond(usable, apply, lambda: None)


class ReplicatedUpdate:
    """The update under a strategy: one all-reduce of flat buffers, then one function a device.

    Each device holds the same sum afterwards, so all make the same update or all skip it.
    """

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._layout: list[tf.TensorSpec] = []
        self._functions: dict[int, Callable] = {}

    def flatten(self, sums: Sums) -> list[tf.Tensor]:
        """Returns one vector for each dtype. Call it inside the compiled pass."""
        self._layout = [tf.TensorSpec.from_tensor(each) for each in sums]
        return [
            tf.concat([tf.reshape(each, [-1]) for each in sums if each.dtype == dtype], axis=0)
            for dtype in self._dtypes()
        ]

    def _dtypes(self) -> list[tf.DType]:
        return list(dict.fromkeys(spec.dtype for spec in self._layout))

    def _unflatten(self, buffers: Sequence[tf.Tensor]) -> Sums:
        parts = {}
        for dtype, buffer in zip(self._dtypes(), buffers, strict=True):
            sizes = [math.prod(spec.shape) for spec in self._layout if spec.dtype == dtype]
            parts[dtype] = iter(tf.split(buffer, sizes))
        return [tf.reshape(next(parts[spec.dtype]), spec.shape) for spec in self._layout]

    def __call__(self, buffers: list[tf.Tensor]) -> None:
        """Takes part in the update, with this replica's flat sums."""
        context = tf.distribute.get_replica_context()
        # One at a time, as `all_reduce` would concatenate a list, which fails with two dtypes.
        totals = [context.all_reduce("SUM", buffer) for buffer in buffers]
        context.merge_call(self._update_all, args=(totals,))

    def _update_all(self, strategy: tf.distribute.Strategy, buffers: list[Any]) -> None:
        for index, device in enumerate(strategy.extended.worker_devices):
            own = [strategy.experimental_local_results(each) for each in buffers]
            own = [copies[index % len(copies)] for copies in own]
            if index not in self._functions:
                # A strategy's scope cannot be left, but it holds only for its own thread.
                with ThreadPoolExecutor(1) as outside_the_scope:
                    specs = [tf.TensorSpec.from_tensor(each) for each in own]
                    traced = outside_the_scope.submit(self._trace, strategy, index, specs)
                self._functions[index] = traced.result()
            with tf.device(device):
                self._functions[index](own)

    def _trace(self, strategy: tf.distribute.Strategy, index: int, specs: list) -> Callable:
        """Returns the update of one device's copies of the variables."""
        model = self._model
        span = span_variable(model.optimizer)
        variables = [*model.trainable_weights, *model.optimizer.variables]
        variables += [] if span is None else [span]

        def traced(xla: bool) -> Any:
            function = tf.function(
                lambda buffers: apply_sums(model, self._unflatten(buffers)),
                jit_compile=xla,
                autograph=False,
            )
            return function.get_concrete_function(specs)

        with as_one_replica(model.optimizer, variables, strategy, index):
            update = traced(model.jit_compile)
            # XLA cannot read another device's variable, as of a schedule made outside the scope.
            return update if len({each.device for each in update.variables}) == 1 else traced(False)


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
    totals: Sequence[tf.Tensor | RowSums],
    count: tf.Tensor,
) -> None:
    """Makes one update by `totals / count`, unless that is not finite or the count is 0.

    TensorFlow's own operation for Adam is far quicker to trace and compile. Keras traces about 40
    operations for each weight, and with weight decay the whole schedule too.
    """
    count = tf.cast(count, tf.float32)
    factor = 1 / tf.maximum(count, 1e-9)
    values = [total.values if isinstance(total, RowSums) else total for total in totals]
    norm = tf.sqrt(2 * tf.add_n([*map(tf.nn.l2_loss, values)])) * factor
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
    for weight, total, value in zip(weights, totals, values, strict=True):
        mean, variance, decays = adam_state(optimizer, weight)
        if optimizer.weight_decay and decays:
            weight.value.assign_sub(weight.value * decay, read_value=False)
        variables = weight.value, mean.value, variance.value
        gradient = tf.where(usable, value * factor, zero)
        if isinstance(total, RowSums):
            sparse_adam.apply(variables, total._replace(values=gradient), shared)
        else:
            var, m, v = (variable.handle for variable in variables)
            tf.raw_ops.ResourceApplyAdam(var=var, m=m, v=v, grad=gradient, **shared)
    optimizer.iterations.assign_add(tf.cast(usable, optimizer.iterations.dtype))
