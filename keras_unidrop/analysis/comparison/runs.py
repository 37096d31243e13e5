"""One training run of a comparison, and the folder that keeps those that have finished."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.patching.api import apply, ensure_built
from keras_unidrop.utils.files import PathLike, read_header, write_atomically

FORMAT_VERSION = 1

History = dict[str, list[float]]


class Training(NamedTuple):
    """What all runs share.

    Attributes:
        fit: The arguments of `model.fit`.
        apply: Those of `apply`, beside the rates and the seed.
        sign: 1 if a higher `monitor` is better, and else -1.
        patience: After so many epochs without a better `monitor`, a run stops.
    """

    build: Callable[[], keras.Model]
    fit: dict[str, Any]
    apply: Mapping[str, Any]
    monitor: str
    sign: int
    patience: int

    def new_model(self, seed: int) -> keras.Model:
        """Returns a model whose first weights depend on the seed alone."""
        keras.utils.set_random_seed(seed)
        model = self.build()
        if not isinstance(model, keras.Model) or not model.compiled:
            raise InputError(f"`build` must return a compiled Keras model. Received: {model!r}")
        if vars(model).get("_unidrop_compared"):
            raise InputError("`build` must make a new model each time: this one has been used.")
        vars(model)["_unidrop_compared"] = True
        ensure_built(model, self.apply.get("sample"))
        return model

    def run(self, rates: Mapping[str, Any] | None, seed: int) -> History:
        """Trains a new model at the rates, or for `None` as it is."""
        model = self.new_model(seed)
        if rates is not None:
            apply(model, rates, seed=seed, **self.apply)
        keras.utils.set_random_seed(seed)  # The order of the batches.
        callbacks = [*self.fit.get("callbacks", ()), _StopWhenHopeless(self)]
        history = model.fit(**{**self.fit, "callbacks": callbacks}).history
        return {name: [float(np.mean(each)) for each in own] for name, own in history.items()}

    def score(self, history: History) -> float:
        """Returns the best `monitor` of a run, or the worst there is if it had no finite one."""
        finite = [self.sign * value for value in history[self.monitor] if math.isfinite(value)]
        return self.sign * max(finite, default=-math.inf)


class _StopWhenHopeless(keras.callbacks.Callback):
    def __init__(self, training: Training) -> None:
        super().__init__()
        self._training = training
        self._values: list[float] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        monitor = self._training.monitor
        if monitor not in logs:
            raise InputError(f"`monitor` must be one of {[*logs]}. Received: monitor={monitor!r}")
        self._values.append(self._training.sign * float(logs[monitor]))
        waited = len(self._values) - 1 - int(np.argmax(self._values))
        if waited >= self._training.patience or not math.isfinite(self._values[-1]):
            self.model.stop_training = True


def identity(training: Training, model: keras.Model, own_rates: set[float]) -> dict[str, Any]:
    """Returns what stored runs must have in common with new ones, by the name for a message."""
    fit = training.fit
    # A dataset may be shuffled anew each time, so it is known only by its length and its types.
    parts = keras.tree.flatten([fit["x"], fit.get("y"), fit["validation_data"]])
    digest = hashlib.sha256()
    for part in parts:
        if hasattr(part, "__array__"):
            own = (
                keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else np.asarray(part)
            )
            digest.update(repr(own.tolist()).encode() if own.dtype == object else own.tobytes())
        elif hasattr(part, "cardinality"):
            digest.update(repr((int(part.cardinality()), part.element_spec)).encode())
    # A user's own schedule often has no `get_config`, so the optimizer is known by a few values.
    optimizer = model.optimizer
    rate = float(keras.ops.convert_to_numpy(optimizer.learning_rate))
    plain = {k: v for k, v in fit.items() if isinstance(v, int | float | str) and k != "verbose"}
    return {
        "model": [list(weight.shape) for weight in model.weights],
        "dropout": sorted(own_rates),
        "optimizer": [type(optimizer).__name__, rate, optimizer.weight_decay],
        "data": digest.hexdigest(),
        "arguments": {**plain, "monitor": training.monitor, "sign": training.sign},
        "patience": training.patience,
    }


class Store:
    """The finished runs. With a folder, they outlast an interruption."""

    def __init__(self, folder: PathLike | None, common: dict[str, Any]) -> None:
        self._path = None if folder is None else Path(folder) / "comparison.json"
        self._common = json.loads(json.dumps(common))
        self._runs: dict[str, History] = {}
        if self._path is None:
            return
        if not self._path.exists():
            if self._path.parent.is_dir() and any(self._path.parent.iterdir()):
                raise InputError(f"{folder} holds other files. Give a new or an empty `folder`.")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._write()
        stored = read_header(self._path, FORMAT_VERSION)
        changed = [name for name, own in self._common.items() if stored["common"].get(name) != own]
        if changed and stored["runs"]:
            raise InputError(
                f"{folder} holds a comparison that differs in its {' and '.join(changed)}. "
                "Give another `folder`."
            )
        self._runs = stored["runs"]

    def get(self, rates: Mapping[str, Any] | None, seed: int, run: Callable) -> History:
        """Returns a run's history. `run(rates, seed)` makes one that is missing."""
        key = json.dumps({"seed": seed, "rates": rates}, sort_keys=True)
        if key not in self._runs:
            self._runs[key] = run(rates, seed)
            self._write()
        return self._runs[key]

    def _write(self) -> None:
        if self._path:
            content = {"format_version": FORMAT_VERSION, "common": self._common, "runs": self._runs}
            write_atomically(self._path, json.dumps(content))
