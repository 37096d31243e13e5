"""What a training run needs to know of its task."""

import abc
import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.recipe.rates import Choice
from keras_unidrop.settings.resolve import Settings, SettingsSource, flatten, merge
from keras_unidrop.settings.schemas import Schema
from keras_unidrop.utils.garbage import collection_paused

_FEWEST_DEFAULT_STEPS = 300  # A few epochs of a small file would end inside the warm-up.
_DIGEST_ROWS = 4096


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

    def _use_settings(self, settings: Settings, sources: tuple[SettingsSource, ...]) -> None:
        self.settings = settings
        given = merge(*sources, schema=self.schema)
        self.unidrop_switch = given.unidrop
        self.reason: str | None = None  # Why "auto" chose these rates.
        # The keys that the user left to the recipe. "on" and "off" are a choice of rates.
        self.automatic = {
            key
            for key, setting in self.schema.keys.items()
            if setting.in_recipe
            and key not in given.values
            and (given.unidrop == "auto" or not key.startswith("unidrop."))
        }
        self._named = set(given.values)

    @property
    def rates(self) -> UniDropConfig:
        """The dropout rates."""
        return UniDropConfig(**self.settings["unidrop"])

    def set_automatic(self, values: Mapping[str, Any]) -> None:
        """Takes over values, by keys such as `training.schedule`, that the user left open."""
        for key in self.automatic & values.keys():
            section, name = key.split(".")
            self.settings[section][name] = values[key]

    def keep_stored_recipe(self, identity: Mapping[str, Any], keys: Collection[str] | None) -> None:
        """Goes back to what the recipe chose when a stored run started.

        Args:
            identity: The stored run's settings.
            keys: Those that it left to the recipe. Format 1 does not say, and then all count.
        """
        self.reason = None
        # A run cannot name a setting that is newer than itself.
        newer = {
            k
            for k, s in self.schema.keys.items()
            if s.before_added is not None and identity.get(k) == s.before_added
        }
        self.set_automatic(
            {k: v for k, v in identity.items() if keys is None or k in keys or k in newer}
        )

    def _use_auto_rates(self, choice: Choice) -> None:
        self.reason = choice.reason
        self.set_automatic(flatten({"unidrop": choice.rates.get_config()}))

    def keep_validation_unseen(self) -> None:  # noqa: B027 (optional)
        """Keeps `finish_model` from learning the validation data, which an ablation scores."""

    def plain_rates(self) -> dict[str, float]:
        """Returns the dropouts, besides the residual one, that stay when UniDrop is off."""
        return {}

    def default_steps(self, steps_per_pass: int) -> int:
        """Returns the most updates of a run with no budget."""
        return (
            max(self.default_epochs, -(-_FEWEST_DEFAULT_STEPS // steps_per_pass)) * steps_per_pass
        )

    def start_model(self, model: Any, batches: tf.data.Dataset) -> None:  # noqa: B027 (optional)
        """Does what a new model needs before its first update."""

    def finish_model(self, model: Any, tokenizer: Any) -> tuple[Any, dict[str, Any]]:
        """Returns the model to store after training, and further arguments of `predictor`."""
        return model, {}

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


@collection_paused()
def rows_digest(rows: list[tuple]) -> str:
    """Returns a hash of examples, each one or more texts and an answer. Runs store it.

    What is hashed is a Python literal of plain tuples and strings, whatever class the rows have.
    """
    state = hashlib.sha256(b"[")
    for start in range(0, len(rows), _DIGEST_ROWS):
        plain = [
            (str(texts) if isinstance(texts, str) else tuple(map(str, texts)), str(answer))
            for texts, answer in rows[start : start + _DIGEST_ROWS]
        ]
        state.update(b", " * bool(start) + ascii(plain)[1:-1].encode())
    state.update(b"]")
    return state.hexdigest()
