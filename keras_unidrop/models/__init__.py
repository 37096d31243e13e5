"""Functional Keras models with UniDrop."""

from keras_unidrop.models.transformer import Transformer
from keras_unidrop.models.transformer_classifier import TransformerClassifier

__all__ = ["Transformer", "TransformerClassifier"]
