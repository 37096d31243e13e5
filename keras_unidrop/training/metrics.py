"""The metric of a multi-label classifier."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.training.loss import weigh
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MicroF1(keras.metrics.Metric):
    """F1 over all labels of all examples. Unlike Keras's `F1Score`, it takes logits."""

    def __init__(self, name: str = "micro_f1", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.right = self.add_variable((), "zeros", name="right")
        self.true_and_predicted = self.add_variable((), "zeros", name="true_and_predicted")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Any = None) -> None:
        true, predicted = ops.cast(y_true, self.dtype), ops.cast(y_pred > 0, self.dtype)
        self.right.assign_add(ops.sum(weigh(true * predicted, sample_weight)))
        self.true_and_predicted.assign_add(ops.sum(weigh(true + predicted, sample_weight)))

    def result(self) -> Tensor:
        return ops.divide_no_nan(2 * self.right, self.true_and_predicted)
