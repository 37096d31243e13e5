"""Whole training runs, from settings to a run folder: what the command line calls."""

from keras_unidrop.runs.api import train, train_classifier

__all__ = ["train", "train_classifier"]
