"""What a training run needs to know of its task."""

import abc
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.config import UniDropConfig
from keras_unidrop.runs.schemas import Schema
from keras_unidrop.runs.settings import Settings


class Task(abc.ABC):
    """A task with its settings resolved and its data read.

    Attributes:
        kind: What the run folder's header calls its product.
        schema: The keys of its settings.
        unit: What the progress bar counts.
        default_epochs: The most epochs of a run with no budget.
    """

    kind: str
    schema: Schema
    unit: str
    default_epochs = 100

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rates = UniDropConfig(**settings["unidrop"])

    @abc.abstractmethod
    def contents(self) -> dict[str, str | None]:
        """Returns hashes of what the run starts from, under names for an error message."""

    @abc.abstractmethod
    def validation_rows(self) -> list[tuple]:
        """Returns each validation example as its input and its answer, in text."""

    @abc.abstractmethod
    def rows_in(self, *files: str) -> list[tuple]:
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
    def product_settings(self) -> dict[str, Any]:
        """Returns the keyword arguments of the translator or classifier."""

    @abc.abstractmethod
    def product(self, model: Any, tokenizer: Any) -> Any:
        """Returns the translator or classifier."""

    def scorers(self, model: Any, tokenizer: Any) -> list[keras.callbacks.Callback]:
        """Returns the callbacks that add the monitored log, if `evaluate` does not give it."""
        return []
