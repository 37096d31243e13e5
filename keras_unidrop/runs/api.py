"""The functions that start a run."""

import contextlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_unidrop.errors import MissingExtraError
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.inference.translator import Translator
from keras_unidrop.runs.tasks import TASKS
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.runs.training_run import Run
from keras_unidrop.settings.resolve import SettingsSource, resolve
from keras_unidrop.training import find_strategy
from keras_unidrop.utils.files import PathLike
from keras_unidrop.utils.text_operations import tensorflow_text


def train(
    out: PathLike,
    *settings: SettingsSource,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Translator:
    """Trains a translator into a run folder, or resumes the run that is there.

    Args:
        out: The run folder.
        *settings: Mappings and YAML files, laid over their preset with later ones on top.
        callbacks: Further callbacks for `fit`.
        verbose: Whether to show progress on standard error.

    Returns:
        The run's translator. On a worker other than the chief, it has the last step's weights.

    Example:

    ```python
    data = {"source": "train.de", "target": "train.en"}
    translator = ud.runs.train("run", {"data": data, "training": {"minutes": 20}})
    ```
    """
    return start(out, *prepare("translator", settings), callbacks, verbose)


def train_classifier(
    out: PathLike,
    *settings: SettingsSource,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Classifier:
    """Trains a classifier into a run folder, or resumes the run that is there, as `train` does."""
    return start(out, *prepare("classifier", settings), callbacks, verbose)


def prepare(kind: str, sources: tuple[SettingsSource, ...]) -> tuple[Task, Any]:
    """Returns the task and its strategy. The devices are chosen before TensorFlow reads data."""
    tensorflow_text()  # Where it is missing, say so before any data is read.
    options = resolve(*sources, schema=TASKS[kind].schema)["training"]
    if options["tensorboard"] and not importlib.util.find_spec("tensorboard"):
        raise MissingExtraError("Writing TensorBoard logs", "tensorboard")
    strategy = find_strategy(options["devices"])
    return TASKS[kind](sources), strategy


def start(
    out: PathLike,
    task: Task,
    strategy: Any,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Any:
    """Trains what `prepare` returned into a run folder."""
    with contextlib.ExitStack() as stack:
        return Run(Path(out), task, strategy, stack).train([*callbacks], verbose)
