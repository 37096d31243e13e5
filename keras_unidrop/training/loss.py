"""The cross-entropies with label smoothing, a batch's mean loss, and the multi-label metric."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.tokens import PAD_ID
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TokenCrossEntropy(keras.losses.Loss):
    """Cross-entropy of logits, averaged over the labels that are not padding.

    A model with `TrainerMixin`, such as `Transformer`, validates with it unsmoothed, so that
    `exp(val_loss)` is the perplexity.

    Args:
        label_smoothing: The share of the target that is spread over the whole vocabulary.
        padding_id: The label that does not count. A `Transformer` goes by its own.

    Example:

    ```python
    loss = ud.training.TokenCrossEntropy(label_smoothing=0.1)
    loss(keras.ops.array([[4, 3, 0]]), keras.ops.zeros((1, 3, 10)))
    ```
    """

    def __init__(
        self,
        label_smoothing: float = 0.1,
        reduction: str | None = "mean_with_sample_weight",
        name: str = "token_cross_entropy",
        padding_id: int = PAD_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(reduction=reduction, name=name, **kwargs)
        self.padding_id = checks.check_integer("padding_id", padding_id, minimum=0)
        self.label_smoothing = checks.check_rate("label_smoothing", label_smoothing)

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        weights = ops.cast(ops.not_equal(y_true, self.padding_id), self.dtype)
        return super().__call__(y_true, y_pred, weigh(weights, sample_weight))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return token_losses(y_true, y_pred, self.label_smoothing)

    def get_config(self) -> dict[str, Any]:
        own = {"label_smoothing": self.label_smoothing, "padding_id": self.padding_id}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable(package="keras_unidrop")
class ClassCrossEntropy(keras.losses.Loss):
    """Cross-entropy of logits and class numbers or one-hot rows, with label smoothing.

    A model with `TrainerMixin` validates with it unsmoothed.
    """

    def __init__(
        self, label_smoothing: float, name: str = "class_cross_entropy", **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.label_smoothing = checks.check_rate("label_smoothing", label_smoothing)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return class_losses(y_true, y_pred, self.label_smoothing)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "label_smoothing": self.label_smoothing}


def takes_class_ids(loss: Any) -> bool:
    """Whether a loss wants each label as its class's number, rather than as a one-hot row."""
    if isinstance(loss, TokenCrossEntropy | ClassCrossEntropy):
        return True
    return "sparse" in str(getattr(loss, "name", loss)).lower()


def weigh(values: Tensor, weights: Any) -> Tensor:
    """Multiplies `values` by weights that cover their leading axes, if there are any."""
    if weights is None:
        return values
    weights = ops.cast(weights, values.dtype)
    if len(weights.shape) == len(values.shape) + 1:
        weights = ops.squeeze(weights, -1)
    return values * weights[(..., *[None] * (len(values.shape) - len(weights.shape)))]


def class_losses(labels: Tensor, logits: Tensor, smoothing: float) -> Tensor:
    """Returns each example's loss."""
    entropy = keras.losses.sparse_categorical_crossentropy
    if len(labels.shape) == len(logits.shape) and labels.shape[-1] == logits.shape[-1]:
        entropy = keras.losses.categorical_crossentropy
    against_all_classes = ops.logsumexp(logits, axis=-1) - ops.mean(logits, axis=-1)
    return (1 - smoothing) * entropy(labels, logits, True) + smoothing * against_all_classes


def token_losses(labels: Tensor, logits: Tensor, smoothing: float) -> Tensor:
    """Returns each label's loss. No one-hot or log-softmax tensor is made on the way."""
    labels = ops.cast(labels, "int32")
    size = logits.shape[-1]

    @ops.custom_gradient
    def losses(logits: Tensor) -> tuple:
        top = ops.max(logits, axis=-1, keepdims=True)
        exponentials = ops.exp(logits - top)
        total = ops.sum(exponentials, axis=-1, keepdims=True)
        expected = (1 - smoothing) * ops.take_along_axis(logits, labels[..., None], axis=-1)
        if smoothing:
            expected = expected + smoothing * ops.mean(logits, axis=-1, keepdims=True)

        def gradient(*args: Tensor, upstream: Tensor | None = None) -> Tensor:
            upstream = args[0] if upstream is None else upstream
            is_label = ops.arange(size, dtype="int32") == labels[..., None]
            target = ops.cast(is_label, logits.dtype) * (1 - smoothing) + smoothing / size
            return (exponentials * (1 / total) - target) * upstream[..., None]

        return (ops.log(total) + top - expected)[..., 0], gradient

    return losses(logits)


def mean_loss(
    model: keras.Model, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool
) -> tuple[Tensor, Tensor]:
    """Returns a batch's mean loss with its penalties, 0 for no labels, and the label count."""
    return with_penalties(model, *model.compute_loss_sums(x, y, y_pred, sample_weight, training))


def with_penalties(model: keras.Model, total: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the same from the summed loss and the label count."""
    count = ops.cast(count, total.dtype)
    loss = ops.divide_no_nan(total, count) * model._loss_weight
    for penalty in model.losses:
        loss = loss + ops.sum(ops.cast(penalty, loss.dtype))
    return ops.where(count > 0, loss, ops.zeros_like(loss)), count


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
