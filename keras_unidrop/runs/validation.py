"""Scoring the models that a run chooses among after training."""

from typing import Any

import tensorflow as tf

from keras_unidrop.models.unidrop_model import plain_copy
from keras_unidrop.training.tf_backend import replicas


def validation_scores(trained: Any, batches: tf.data.Dataset, model: Any) -> dict[str, float]:
    """Scores `model` by the loss that `trained` validated with, so that their scores compare.

    Where it can, it lends the weights to `trained`, whose step is compiled already.
    """
    is_alone = not replicas.has_workers(trained.distribute_strategy)  # Only the chief gets here.
    if is_alone and model.get_config() == {**trained.get_config(), "dtype": "float32"}:
        own = trained.get_weights()
        try:
            trained.set_weights(model.get_weights())
            results = trained.evaluate(batches, verbose=0, return_dict=True)
        finally:
            trained.set_weights(own)
    else:
        copy = plain_copy(model)
        # A few passes do not repay XLA's compiling.
        copy.compile(loss=trained.loss, loss_weights=[trained._loss_weight], jit_compile=False)
        results = copy.evaluate(batches, verbose=0, return_dict=True)
    return {f"val_{name}": value for name, value in results.items()}
