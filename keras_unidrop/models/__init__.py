"""Functional Keras models with UniDrop."""

from keras_unidrop.models.transformer import Transformer

__all__ = ["Transformer"]
