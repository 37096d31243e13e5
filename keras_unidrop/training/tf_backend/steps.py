"""The train, test and predict steps: XLA inside each replica, communication outside."""

import contextlib
import logging
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.layers.embeddings import OUTPUT_LAYERS, OutputLayer
from keras_unidrop.layers.linear import BFLOAT16_MATMUL
from keras_unidrop.training.contract import step_loss
from keras_unidrop.training.tf_backend import (
    bfloat16,
    chunked_loss,
    replicas,
    second_pass,
    sparse_adam,
)
from keras_unidrop.training.tf_backend.shared_trace import sharing_traces
from keras_unidrop.training.tf_backend.update import ReplicatedUpdate, Sums, apply_sums, can_fuse
from keras_unidrop.utils.backend import is_cpu_graph
from keras_unidrop.utils.context import collection_paused, set_within

logger = logging.getLogger(__name__)

_MANY_SHAPES = 8


class MicroBatches(list):
    """What `train_step` gets when several batches make one update."""


def steps_of(model: keras.Model, renew: bool = False) -> "Steps":
    """Returns the model's steps, which are traced once for each call to `compile`."""
    if renew or model._steps is None:
        model._steps = Steps(model)
    return model._steps


class Steps:
    """The traced functions of one compiled model with `TrainerMixin`.

    `train`, `test` and `predict` take global batches. `train_replica` and `test_replica` take
    one replica's share, and are the model's `train_step` and `test_step`.
    """

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._strategy = model.distribute_strategy
        self._shapes: set[tuple] = set()
        xla = model.jit_compile
        self._uses_bfloat16 = model._uses_bfloat16(xla)
        self._gradient_sums = self._trace(self._forward_and_backward, xla)
        self._test_pass = self._trace(self._forward, xla)
        self._predict_pass = self._trace(model.predict_step, xla)
        self._apply_alone = self._trace(lambda sums: apply_sums(model, sums), xla)
        self._update = update = ReplicatedUpdate(model)
        self._flat_sums = self._trace(lambda x: update.flatten(self._forward_and_backward(x)), xla)
        self._train = self._trace(self._train_all)
        self._test = self._trace(self._test_all)
        self._predict = self._trace(self._predict_all)

    def _trace(self, function: Callable, xla: bool = False) -> Callable:
        if self._model.run_eagerly:
            return function
        function = collection_paused()(function)
        # AutoGraph would add a quarter to the tracing time, and Keras hides the layers from it.
        return tf.function(function, jit_compile=xla, reduce_retracing=True, autograph=False)

    def train(self, batches: list) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Makes one update. Returns the metrics, and the labels seen since they were reset."""
        batches = [_as_tensors(batch) for batch in batches]
        for batch in batches:
            self._note_shape(batch)
        self.build(batches[0])
        self.build_optimizer()
        return self._train(batches)

    def test(self, batch: Any) -> dict[str, tf.Tensor]:
        """Adds one batch to the metrics and returns them."""
        batch = _as_tensors(batch)
        self.build(batch)
        return self._test(batch)

    def predict(self, batch: Any) -> Any:
        """Returns the outputs for one batch."""
        batch = _as_tensors(batch)
        self.build(batch, metrics=False)
        return self._predict(batch)

    def build(self, batch: Any, metrics: bool = True) -> None:
        """Builds the model and its metrics under the strategy, which a traced step cannot do."""
        model = self._model
        metrics = metrics and not all(getattr(metric, "built", True) for metric in model.metrics)
        if model.built and not metrics:
            return
        batch = _as_tensors(batch.values if isinstance(batch, replicas.Shares) else batch)
        local = self._strategy.experimental_local_results(batch)[0]
        symbolic = keras.tree.map_structure(
            lambda leaf: None if leaf is None else keras.KerasTensor(tuple(leaf.shape), leaf.dtype),
            local,
        )
        x, y, weights = keras.utils.unpack_x_y_sample_weight(symbolic)
        with self._strategy.scope():
            outputs = model(x)
            if metrics:
                _BuildMetrics(model).compute_output_spec(x, y, outputs, weights)

    def build_optimizer(self) -> None:
        """Creates the optimizer's variables under the strategy."""
        if not self._model.optimizer.built:
            with self._strategy.scope():
                self._model.optimizer.build(self._model.trainable_variables)

    def _note_shape(self, batch: Any) -> None:
        leaves = tf.nest.flatten(batch, expand_composites=True)
        shape = tuple(tuple(leaf.shape) for leaf in leaves if leaf is not None)
        if not self._model.jit_compile or shape in self._shapes:
            return
        self._shapes.add(shape)
        logger.info(
            "XLA is compiling the training step%s, which it does once for each batch shape.",
            " with products in bfloat16" if self._uses_bfloat16 else "",
        )
        if len(self._shapes) == _MANY_SHAPES:
            warnings.warn(
                f"The training data has had {_MANY_SHAPES} batch shapes so far, and XLA compiles "
                "the step anew for each. Use keras_unidrop.data.translation_dataset, pad to a "
                "few fixed shapes, or compile with jit_compile=False.",
                stacklevel=2,
            )

    def _train_all(self, batches: list) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        def step(*shares: Any) -> Any:
            return self._model.train_step(shares[0] if len(shares) == 1 else MicroBatches(shares))

        shares = tuple(replicas.split(self._strategy, batch) for batch in batches)
        logs = self._logs(self._strategy.run(step, shares))
        return logs, keras.ops.convert_to_tensor(self._model.metrics[0].count)

    def _test_all(self, batch: Any) -> dict[str, tf.Tensor]:
        share = replicas.split(self._strategy, batch)
        return self._logs(self._strategy.run(self._model.test_step, (share,)))

    def _predict_all(self, batch: Any) -> Any:
        # Handed a compiled function itself, `run` would compile all the replicas as one.
        share = replicas.split(self._strategy, batch)
        outputs = self._strategy.run(lambda data: self._predict_pass(data), (share,))
        return replicas.gather(self._strategy, outputs)

    def _logs(self, per_replica: Any) -> dict[str, tf.Tensor]:
        # Read from outside the replicas, a metric's variables are the sums over all of them.
        first = self._strategy.experimental_local_results(per_replica)[0]
        logs: dict[str, tf.Tensor] = {}
        for name, value in {**first, **self._model.get_metrics_result()}.items():
            logs |= value if isinstance(value, dict) else {name: value}
        return logs

    def train_replica(self, data: Any) -> dict[str, tf.Tensor]:
        """Runs this replica's passes and takes part in the update."""
        first, *others = data if isinstance(data, MicroBatches) else [data]
        compute, update = self._gradient_sums, self._apply_alone
        if tf.distribute.has_strategy():
            compute, update = self._flat_sums, self._update
        sums = compute(first)
        for batch in others:
            sums = tf.nest.map_structure(tf.add, sums, compute(batch))
        update(sums)
        return self._model.get_metrics_result()

    def test_replica(self, data: Any) -> dict[str, tf.Tensor]:
        """Adds this replica's share to the metrics."""
        self._test_pass(data)
        return self._model.get_metrics_result()

    def _one_pass(self, data: Any, training: bool) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """Returns the outputs, the mean loss and the number of labels."""
        model = self._model
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        is_for_xla = model.jit_compile and not tf.executing_eagerly()
        matmul = bfloat16.matmul if is_for_xla and is_cpu_graph() else tf.matmul
        with (
            sharing_traces(model, training) if is_for_xla else contextlib.nullcontext(),
            set_within(BFLOAT16_MATMUL, matmul if training and self._uses_bfloat16 else None),
        ):
            seen: list[OutputLayer] = []
            with set_within(OUTPUT_LAYERS, seen if is_for_xla and training else None):
                outputs = model(x, training=training)
            if chunked_loss.needs_chunks(model, outputs, seen):
                loss, count = chunked_loss.mean_loss_in_chunks(model, seen[-1], y, weights)
            else:
                loss, count = step_loss(model, x, y, outputs, weights, training)
            if training and model.consistency:
                loss = second_pass.with_second_pass(model, x, y, weights, outputs, loss)
        return outputs, loss, count

    def _forward(self, data: Any, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        model = self._model
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        outputs, loss, count = self._one_pass(data, training)
        model.metrics[0].update_state(loss, sample_weight=count)
        model.compute_metrics(x, y, outputs, weights)
        return loss, count

    def _forward_and_backward(self, data: Any) -> Sums:
        model = self._model
        statistics = [(weight, tf.identity(weight)) for weight in model.non_trainable_weights]
        variables = [weight.value for weight in model.trainable_weights]
        # The mean is differentiated, as a sum over thousands of tokens overflows float16.
        scaled = model.optimizer.scale_loss
        with tf.GradientTape() as tape, second_pass.recording_embeddings(tape) as embeddings:
            loss, count = self._forward(data, training=True)
            loss = scaled(loss)
        sources = [variables, embeddings[:1] if model.adversarial else []]
        gradients, slopes = tape.gradient(loss, sources, unconnected_gradients="zero")
        if model.adversarial:
            with (
                tf.GradientTape() as tape,
                second_pass.shifting(embeddings[0], slopes[0], model.adversarial),
            ):
                loss = scaled(self._one_pass(data, training=True)[1])
            others = tape.gradient(loss, variables, unconnected_gradients="zero")
            pairs = zip(*(map(tf.convert_to_tensor, g) for g in (gradients, others)), strict=True)
            gradients = [(plain + shifted) / 2 for plain, shifted in pairs]
        for weight, before in statistics:  # An empty share has no mean to move them by.
            weight.assign(tf.where(count > 0, weight, before))
        takes_rows = self._update_takes_rows()

        def total(gradient: Any, variable: tf.Variable) -> Any:
            scale = tf.cast(count, gradient.dtype)
            if takes_rows and sparse_adam.is_worthwhile(gradient, variable):
                sums = sparse_adam.row_sums(gradient, variable)
                return sums._replace(values=sums.values * scale)
            return tf.convert_to_tensor(gradient) * scale

        return [*map(total, gradients, variables), count]

    def _update_takes_rows(self) -> bool:
        """Whether one pass's gradients go straight to our Adam, on a CPU. A GPU is slow to loop."""
        model = self._model
        is_alone = model.accumulation_steps == 1 and not tf.distribute.has_strategy()
        is_fused = model.jit_compile and can_fuse(model.optimizer, model.trainable_weights)
        return model._has_static_lookups and is_alone and is_fused and is_cpu_graph()


class _BuildMetrics(keras.Operation):
    """Runs `compute_metrics` on symbolic tensors, which builds the metrics and counts nothing."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self._compute = model.compute_metrics

    def call(self, *arguments: Any) -> None:
        self._compute(*arguments)


def _as_tensors(batch: Any) -> Any:
    """Turns arrays into tensors, float64 ones in Keras's float type, and lists into tuples."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, tf.experimental.Optional):  # How tf.data carries a None.
            return None
        if leaf is None or isinstance(leaf, tf.distribute.DistributedValues) or tf.is_tensor(leaf):
            return leaf
        tensor = tf.convert_to_tensor(leaf)
        return tf.cast(tensor, keras.config.floatx()) if tensor.dtype == tf.float64 else tensor

    return tf.nest.map_structure(convert, tuple(batch) if isinstance(batch, list) else batch)
