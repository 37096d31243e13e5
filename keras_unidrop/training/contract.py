"""Where our step meets Keras's contract: overridden methods, masks, and unusable arguments."""

import inspect
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_unidrop.layers.embeddings import PositionEmbedding
from keras_unidrop.training.loss import mean_loss
from keras_unidrop.utils import checks
from keras_unidrop.utils.keras_internals import attached_mask, learning_rate_of, sublayers
from keras_unidrop.utils.typing import Tensor

_SETS_THE_RATE = (keras.callbacks.ReduceLROnPlateau, keras.callbacks.LearningRateScheduler)


def own_method(model: keras.Model, name: str) -> Any:
    """Returns the user's override of a method, whether it is listed before or after the mixin."""
    libraries = ("keras.", "keras_hub.", "keras_unidrop.")
    owners = (kind for kind in type(model).__mro__ if not kind.__module__.startswith(libraries))
    return next((vars(kind)[name] for kind in owners if name in vars(kind)), None)


def step_loss(
    model: keras.Model, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool
) -> tuple[Tensor, Tensor]:
    """Returns what `mean_loss` does, but through the user's `compute_loss` if there is one."""
    compute = own_method(model, "compute_loss")
    if compute is None:
        return mean_loss(model, x, y, y_pred, sample_weight, training)
    mode = {"training": training} if "training" in inspect.signature(compute).parameters else {}
    loss = compute(model, x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, **mode)
    if model.loss is None:
        count = ops.shape(next(leaf for leaf in keras.tree.flatten(x) if leaf is not None))[0]
    else:
        _, count = model.compute_loss_sums(x, y, y_pred, sample_weight, training)
    count = ops.cast(count, loss.dtype)
    return ops.where(count > 0, loss, ops.zeros_like(loss)), count


def refuse_hidden_steps(model: keras.Model, mixin: type) -> None:
    """Raises if the mixin stands in front of a base class that has a step of its own."""
    for name in ("train_step", "test_step"):
        if own_method(model, name) and getattr(type(model), name) is getattr(mixin, name):
            raise ValueError(
                f"A base of {type(model).__name__} has its own `{name}`, which TrainerMixin would "
                "replace. Override `compute_loss` or `compute_loss_sums` instead."
            )


def only_loss_weight(loss_weights: Any) -> float:
    """Returns `compile`'s `loss_weights` as the one number that a model with one loss has."""
    weights = [1.0] if loss_weights is None else keras.tree.flatten(loss_weights)
    if len(weights) != 1:
        raise ValueError(f"There is one loss, but loss_weights={loss_weights!r}.")
    return checks.check_number("loss_weights", weights[0], allow_zero=True)


def supports_xla(layer: keras.layers.Layer) -> bool:
    """Whether XLA can compile the layer and all that is inside it."""
    return layer.supports_jit and all(map(supports_xla, sublayers(layer)))


def check_embeddings(model: keras.Model) -> None:
    """Raises unless there is one place at which adversarial training can shift the embeddings."""

    def count(layer: keras.layers.Layer) -> int:
        return isinstance(layer, PositionEmbedding) + sum(map(count, sublayers(layer)))

    if count(model) != 1:
        raise ValueError(
            "`adversarial` is for a classifier, whose word embeddings go into one "
            f"ud.layers.PositionEmbedding. This model has {count(model)} of them."
        )


def check_rate_callbacks(model: keras.Model, callbacks: Sequence[Any]) -> None:
    """Refuses, before the first step, a callback that would fail after the first epoch."""
    for callback in callbacks:
        if isinstance(callback, _SETS_THE_RATE) and callable(learning_rate_of(model.optimizer)):
            raise ValueError(
                f"{type(callback).__name__} sets the learning rate, but this optimizer follows a "
                "schedule. Compile with a plain rate: model.compile(keras.optimizers.Adam(1e-3))."
            )


class _MaskReader(keras.layers.Layer):
    """Keras hands a layer its input's mask, wherever the backend keeps it."""

    def call(self, inputs: Tensor, mask: Any = None) -> Any:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Any = None) -> None:
        return None


def mask_of(tensor: Tensor) -> Tensor | None:
    """Returns the Keras mask that a tensor carries, on any backend, or `None`."""
    if keras.config.backend() == "jax":  # Its arrays take no attributes.
        return _MaskReader(name="mask_reader", autocast=False)(tensor)
    return attached_mask(tensor)
