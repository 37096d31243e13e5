"""The functions that start a run, or prepare one for the user's own call of `fit`."""

import importlib.util
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_unidrop.data.tokenization.base import tensorflow_text
from keras_unidrop.errors import InputError, MissingExtraError
from keras_unidrop.inference.classifier import Classifier
from keras_unidrop.inference.translator import Translator
from keras_unidrop.recipe.budget import typical_speed
from keras_unidrop.recipe.stages import has_pool
from keras_unidrop.recipe.values import Earlier, Request
from keras_unidrop.runs.reporting import showing_log
from keras_unidrop.runs.setup import Setup
from keras_unidrop.runs.tasks import TASKS, TASKS_WITH_A_POOL
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.runs.training_run import StagesIn, chiefs, read_earlier, train_in
from keras_unidrop.settings.parse import SettingsSource, from_keywords, parse
from keras_unidrop.training import find_strategy
from keras_unidrop.utils.files import PathLike
from keras_unidrop.utils.machine import usable_cores


def train(
    out: PathLike,
    *settings: SettingsSource,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
    **flags: Any,
) -> Translator:
    """Trains a translator into a run folder, or resumes the run that is there.

    Args:
        out: The run folder.
        *settings: Mappings and YAML files, with later ones on top.
        callbacks: Further callbacks for `fit`.
        verbose: Whether to show the log and a progress bar on standard error.
        **flags: Any flag of `keras-unidrop train`, with `_` for `-`, and `start_from` for `--from`.
            They lie on top of `settings`. In place of a file, `pairs` takes a DataFrame, a list of
            pairs or a dataset, and `source` and `target` take a DataFrame's columns.

    Returns:
        The run's translator. On a worker other than the chief, it has the last step's weights.

    Example:

    ```python
    translator = ud.train("run", source="train.de", target="train.en", minutes=20)
    ```
    """
    return _train(Path(out), _request("translator", settings, flags), callbacks, verbose)


def train_classifier(
    out: PathLike,
    *settings: SettingsSource,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
    **flags: Any,
) -> Classifier:
    """Trains a classifier into a run folder, or resumes the run that is there, as `train` does.

    In place of a file, `train` and `valid` take a DataFrame, a dataset or a list of examples.
    """
    return _train(Path(out), _request("classifier", settings, flags), callbacks, verbose)


def prepare(*settings: SettingsSource, verbose: bool = True, **flags: Any) -> Setup:
    """Does all that `train` does before `fit`, with the same arguments but no run folder.

    With monolingual text, that includes training the models that translate it.
    """
    return _prepare(_request("translator", settings, flags), verbose)


def prepare_classifier(*settings: SettingsSource, verbose: bool = True, **flags: Any) -> Setup:
    """Does all that `train_classifier` does before `fit`, with no run folder.

    With unlabelled texts, that includes training on the labelled examples alone.
    """
    return _prepare(_request("classifier", settings, flags), verbose)


def open_task(
    request: Request, earlier: Earlier | None = None, strategy: Any = None
) -> tuple[Task, tf.distribute.Strategy]:
    """Reads the data and makes the recipe. Returns the task, and the devices to train it on."""
    strategy = strategy or _strategy(request)
    # Workers must make the same recipe, so all go by the chief's machine.
    machine = len(usable_cores()), len(tf.config.get_visible_devices("GPU"))
    speed = json.loads(chiefs(strategy, lambda: json.dumps(typical_speed(*machine)).encode()))
    tasks = TASKS_WITH_A_POOL if has_pool(request) else TASKS
    return tasks[request.kind](request, speed, earlier or Earlier()), strategy


def _request(kind: str, settings: Sequence[SettingsSource], flags: Mapping[str, Any]) -> Request:
    return parse(kind, *settings, *from_keywords(kind, flags))


def _strategy(request: Request) -> tf.distribute.Strategy:
    """Chooses the devices, which has to happen before TensorFlow reads any data."""
    tensorflow_text()  # Where it is missing, say so at once.
    if request["training.tensorboard"] and not importlib.util.find_spec("tensorboard"):
        raise MissingExtraError("Writing TensorBoard logs", "tensorboard")
    return find_strategy(request["training.devices"])


def _train(
    folder: Path, request: Request, callbacks: Sequence[keras.callbacks.Callback], verbose: bool
) -> Any:
    with showing_log(verbose):
        strategy = _strategy(request)
        earlier = read_earlier(folder, request.kind, strategy)
        task, _ = open_task(request, earlier, strategy)
        return train_in(folder, task, strategy, earlier, callbacks, verbose)


def _prepare(request: Request, verbose: bool) -> Setup:
    if request["training.tensorboard"]:
        raise InputError(
            "`tensorboard` writes into a run folder. Pass keras.callbacks.TensorBoard to "
            "`fit_arguments` instead."
        )
    with showing_log(verbose):
        task, strategy = open_task(request)
        tokenizer = task.tokenizer_from(chiefs(strategy, lambda: task.new_tokenizer().proto))
        with tempfile.TemporaryDirectory(prefix="keras-unidrop-") as folder:
            task.run_earlier_stages(StagesIn(Path(folder), strategy, verbose), tokenizer)
        return Setup(task, tokenizer, strategy, verbose)
