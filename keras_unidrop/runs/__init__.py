"""Whole training runs, from settings to a trained model, for Python and the command line."""

from keras_unidrop.runs.api import prepare, prepare_classifier, train, train_classifier
from keras_unidrop.runs.setup import Setup

__all__ = ["Setup", "prepare", "prepare_classifier", "train", "train_classifier"]
