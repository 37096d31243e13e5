"""What a call to `fit` must share with a checkpoint to go on from it."""

import hashlib
import json
from typing import Any

import keras

from keras_unidrop.callbacks.checkpoint_files import Stored
from keras_unidrop.dropout.rates import UniDropConfig

Identity = dict[str, Any]  # Its keys are words for an error message, and its values are JSON.

# What to assume where a checkpoint is older than an entry. For all other entries that is `None`,
# so a new option needs no line here if it is `None` when it is off.
_WHEN_NOT_STORED: Identity = {
    "consistency": 0.0,
    "dropout rates": UniDropConfig().get_config(),
    "learning-rate schedule": {"schedule": "inverse_sqrt"},
}


def identity_of(model: keras.Model, data: Any, steps_per_epoch: int | None) -> Identity:
    """Describes a compiled model, and the data's fingerprint."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    schedule = optimizer.get_config()["learning_rate"]
    identity = {
        "data": data,
        "architecture": _architecture(model),
        "dropout rates": _rates(model),
        "optimizer": type(optimizer).__name__,
        # A plain rate is not here: it is state, which callbacks may change.
        "learning-rate schedule": schedule["config"] if isinstance(schedule, dict) else None,
        "accumulation_steps": model.accumulation_steps,
        "consistency": model.consistency,
        "adversarial": model.adversarial or None,
        "steps_per_epoch": steps_per_epoch,
    }
    return json.loads(json.dumps(identity, default=str))


def first_difference(identity: Identity, stored: Stored) -> str | None:
    """Returns the name of an entry in which the checkpoint's run differs, if there is one."""
    if stored.header["format_version"] == 1:
        identity = {**identity, "data": _format_1_fingerprint(identity["data"])}
    for name, value in identity.items():
        assumed = _WHEN_NOT_STORED.get(name)
        if not _is_same(value, stored.header["identity"].get(name, assumed), assumed):
            return name
    return None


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
    # Checkpoints that do not mention the pooling have the mean.
    pooling = None if config.get("pooling") == "mean" else config.get("pooling")
    return {**{name: config.get(name) for name in names}, "pooling": pooling} if config else None


def _format_1_fingerprint(fingerprint: Any) -> Any:
    """Format 1 knows one of our pipelines by the hash of a text, which is spelt out here."""
    if not isinstance(fingerprint, dict):
        return fingerprint
    newer = dict(fingerprint)
    corpus, draw, shuffle, seed = map(newer.pop, ("corpus", "word_dropout", "shuffle", "seed"))
    if any(value is not None for value in newer.values()):
        return fingerprint  # It uses something that format 1 did not have.
    draw_text = draw and (
        f"TokenDraw(sequence_keep={draw['sequence_keep']}, token={draw['token']}, "
        f"protected_ids={tuple(draw['protected_ids'])}, protected_tokens=(), "
        f"word_start_ids={draw['word_start_ids']}, padding_id={draw['padding_id']})"
    )
    text = f"('{corpus}', ({draw_text}, {shuffle}, {seed}))"
    return hashlib.sha256(text.encode()).hexdigest()[:32]
