"""Our own `fit`, `evaluate` and `predict`, which run on Keras's TensorFlow backend."""

from keras_unidrop.training.tf_backend.loops import evaluate, fit, predict
from keras_unidrop.training.tf_backend.steps import steps_of

__all__ = ["evaluate", "fit", "predict", "steps_of"]
