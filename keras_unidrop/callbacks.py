"""Callbacks for models with `TrainerMixin`. Keras's own callbacks work beside them."""

from keras_unidrop.training.bleu import ValidationBleu
from keras_unidrop.training.checkpoint import Checkpoint
from keras_unidrop.training.stopping import Budget, EarlyStopping

__all__ = ["Budget", "Checkpoint", "EarlyStopping", "ValidationBleu"]
