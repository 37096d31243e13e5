"""Whole training runs, from settings to a run folder: what `keras-unidrop train` calls."""

from keras_unidrop.runs.training_run import train

__all__ = ["train"]
