"""Callbacks for models with `TrainerMixin`. Keras's own callbacks work beside them."""

from keras_unidrop.callbacks.checkpoint import Checkpoint
from keras_unidrop.callbacks.stopping import Budget, EarlyStopping
from keras_unidrop.callbacks.validation_bleu import ValidationBleu

__all__ = ["Budget", "Checkpoint", "EarlyStopping", "ValidationBleu"]
