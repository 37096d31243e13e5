"""What a call to `fit` must share with a checkpoint to go on from it."""

import json
from typing import Any

import keras

from keras_unidrop.dropout.rates import UniDropConfig

Identity = dict[str, Any]  # Its keys are words for an error message, and its values are JSON.

# The recipe chooses these for the budget, so they may change when the budget does.
FOLLOW_THE_BUDGET = ("dropout rates", "data dropout", "warm-up and decay")

_DATA_DROPOUTS = ("word_dropout", "subword_dropout")
# An entry that a checkpoint lacks counts as `None`, and a rate as its default. So a new option
# leaves stored checkpoints valid if it is `None`, or its default, when it is off.
_WHEN_NOT_STORED: Identity = {"dropout rates": UniDropConfig().get_config()}


def identify_fit(model: keras.Model, data: Any, steps_per_epoch: int | None) -> Identity:
    """Describes a compiled model, and the data's fingerprint."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    rate = optimizer.get_config()["learning_rate"]
    # A plain rate is not part of the identity: it is state, which callbacks may change.
    schedule, decay = rate["config"] if isinstance(rate, dict) else None, None
    if schedule and "peak_rate" in schedule:
        schedule, decay = {"peak_rate": schedule["peak_rate"]}, {**schedule, "peak_rate": None}
    dropout = None
    if isinstance(data, dict):  # One of our pipelines.
        dropout = {name: data[name] for name in _DATA_DROPOUTS}
        data = {name: value for name, value in data.items() if name not in _DATA_DROPOUTS}
    identity = {
        "data": data,
        "architecture": _architecture(model),
        "dropout rates": _rates(model),
        "data dropout": dropout,
        "optimizer": type(optimizer).__name__,
        "learning-rate schedule": schedule,
        "warm-up and decay": decay,
        "accumulation_steps": model.accumulation_steps,
        "consistency": model.consistency,
        "adversarial": model.adversarial or None,
        "steps_per_epoch": steps_per_epoch,
    }
    return json.loads(json.dumps(identity, default=str))


def differences(identity: Identity, stored: Identity) -> list[str]:
    """Returns the names of the entries in which a checkpoint's run differs."""
    return [
        name
        for name, value in identity.items()
        if not _is_same(value, stored.get(name), _WHEN_NOT_STORED.get(name))
    ]


def _is_same(first: Any, second: Any, assumed: Any) -> bool:
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return first == second
    first, second = ({**(assumed or {}), **side} for side in (first, second))
    return all(_is_same(first.get(key), second.get(key), None) for key in first | second)


def _rates(model: keras.Model) -> dict[str, Any] | None:
    """Returns the rates of one of our models, or those that `apply` gave to the user's."""
    if (holder := _holder_of_rates(model)) is None:
        return None
    rates = holder.unidrop if hasattr(holder, "unidrop") else holder._data_dropout_check.rates
    return rates.get_config()


def _holder_of_rates(model: keras.Model) -> Any:
    """Returns the model that has UniDrop. `with_trainer` holds it as a layer."""
    if hasattr(model, "unidrop"):
        return model
    return next((m for m in (model, *model.layers) if vars(m).get("_data_dropout_check")), None)


def _architecture(model: keras.Model) -> dict[str, Any] | None:
    """What our own models' shapes do not show."""
    config = model.get_config() if hasattr(model, "unidrop") else {}
    names = ("num_heads", "activation", "normalize_first", "labels", "window")
    pooling = None if config.get("pooling") == "mean" else config.get("pooling")  # The default.
    return {**{name: config.get(name) for name in names}, "pooling": pooling} if config else None
