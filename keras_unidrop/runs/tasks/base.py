"""What a training run needs to know of its task."""

import abc
import hashlib
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.config import UniDropConfig
from keras_unidrop.settings.resolve import Settings, SettingsSource
from keras_unidrop.settings.schemas import Schema


class Task(abc.ABC):
    """A task with its settings resolved and its data read.

    Attributes:
        kind: What the run folder's header calls its model.
        name: What `ablate` calls the task.
        metric: What an ablation scores: a key of `significance.NAMES`.
        most_test_files: How many files one set of test data may be.
        schema: The keys of its settings.
        unit: What the progress bar counts.
        default_epochs: The most epochs of a run with no budget.
    """

    kind: str
    name: str
    metric: str
    most_test_files: int
    schema: Schema
    unit: str
    default_epochs = 100

    @abc.abstractmethod
    def __init__(self, sources: tuple[SettingsSource, ...]) -> None:
        """Resolves the settings, passes them to `_use_settings`, and reads the data."""

    def _use_settings(self, settings: Settings) -> None:
        self.settings = settings
        self.rates = UniDropConfig(**settings["unidrop"])

    @abc.abstractmethod
    def input_digests(self) -> dict[str, str | None]:
        """Returns hashes of what the run starts from, under names for an error message."""

    @abc.abstractmethod
    def validation_rows(self) -> list[tuple]:
        """Returns each validation example as its input and its answer, in text."""

    @abc.abstractmethod
    def read_rows(self, *files: str) -> list[tuple]:
        """Returns those of further files, which are read as the training files are."""

    @abc.abstractmethod
    def new_tokenizer(self) -> Any:
        """Returns the tokenizer for a fresh run."""

    @abc.abstractmethod
    def tokenizer_from(self, proto: bytes) -> Any:
        """Returns the tokenizer that the chief sent."""

    @abc.abstractmethod
    def new_model(self, tokenizer: Any, **arguments: Any) -> Any:
        """Returns the model at its first weights. `arguments` are those that all tasks share."""

    def loss(self) -> Any:
        """Returns the loss to compile it with."""
        return "auto"

    @abc.abstractmethod
    def batches(
        self, tokenizer: Any, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        """Returns the training and the validation batches."""

    @abc.abstractmethod
    def predictor_settings(self) -> dict[str, Any]:
        """Returns the keyword arguments of the translator or classifier."""

    @abc.abstractmethod
    def predictor(self, model: Any, tokenizer: Any) -> Any:
        """Returns the translator or classifier."""

    @abc.abstractmethod
    def example_statistics(self, predictor: Any, rows: list[tuple]) -> np.ndarray:
        """Returns a row for each example. `significance.score` makes `metric` of their sum."""

    def metric_callbacks(self, model: Any, tokenizer: Any) -> list[keras.callbacks.Callback]:
        """Returns the callbacks that add the monitored log, if `evaluate` does not give it."""
        return []


def rows_digest(rows: list[tuple]) -> str:
    """Returns a hash of examples, each one or more texts and an answer. Runs store it.

    What is hashed is a Python literal of plain tuples and strings, whatever class the rows have.
    """
    plain = [
        (str(texts) if isinstance(texts, str) else tuple(map(str, texts)), str(answer))
        for texts, answer in rows
    ]
    return hashlib.sha256(ascii(plain).encode()).hexdigest()
