"""R-Drop (Liang et al., 2021): two passes with different dropout should agree."""

from typing import Any

import keras
from keras import ops

from keras_unidrop.training.contract import step_loss
from keras_unidrop.training.loss import weigh
from keras_unidrop.utils.typing import Tensor


def with_second_pass(
    model: keras.Model, x: Any, y: Tensor, sample_weight: Any, first: Tensor, loss: Tensor
) -> Tensor:
    """Returns R-Drop's loss, given the first pass's outputs and mean loss.

    It is half of the paper's L₁ + L₂ + α · D, so that it stays comparable with one pass's loss.
    """
    second = model(x, training=True)
    other, _ = step_loss(model, x, y, second, sample_weight, True)
    gaps = disagreement(first, second, getattr(model, "multi_label", False))
    counted = weigh(ops.ones_like(gaps), model.label_mask(y, first))
    gaps = ops.where(counted > 0, weigh(gaps, sample_weight), ops.zeros_like(gaps))
    gap = ops.divide_no_nan(ops.sum(gaps), ops.sum(counted))
    return (loss + other + model.consistency * gap) / 2


def disagreement(first: Tensor, second: Tensor, multi_label: bool = False) -> Tensor:
    """Returns the mean of both KL divergences between logits, or two scores' squared distance."""
    dtype = keras.backend.result_type(first.dtype, "float32")
    first, second = ops.cast(first, dtype), ops.cast(second, dtype)
    if first.shape[-1] == 1:
        return ops.square(first - second)[..., 0]
    if multi_label:  # Each label is a choice between two classes of its own.
        return ops.mean((ops.sigmoid(first) - ops.sigmoid(second)) * (first - second), axis=-1) / 2
    # The normalisers cancel, because the two distributions' difference sums to zero.
    return ops.sum((ops.softmax(first) - ops.softmax(second)) * (first - second), axis=-1) / 2
