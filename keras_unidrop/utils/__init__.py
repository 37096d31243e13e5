"""Helpers that know nothing of Transformers. None of them imports Keras or TensorFlow."""
