"""The keys of a run's settings, each with its default and its check."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from keras_unidrop import checks
from keras_unidrop.config import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.presets import PRESETS, Preset, classifier_recipe

Check = Callable[[str, Any], Any]

PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")
BUDGETS = ("steps", "epochs", "minutes")


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"`{name}` must be text. Received: {name}={value!r}")
    return os.fspath(value)


def _two(name: str, value: Any) -> list:
    is_two = isinstance(value, list | tuple) and len(value) == 2
    if not is_two or not all(type(item) in (str, int) for item in value):
        raise InputError(f"`{name}` must list a source and a target. Received: {name}={value!r}")
    return list(value)


def _or_none(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _as_given(name: str, value: Any) -> Any:
    return value


def _column(name: str, value: Any) -> str | int:
    if type(value) not in (str, int):
        raise InputError(f"`{name}` must be a column's name or number. Received: {name}={value!r}")
    return value


def _columns(name: str, value: Any) -> list:
    return [_column(name, item) for item in (value if isinstance(value, list | tuple) else [value])]


def _one_of(*choices: str) -> Check:
    return partial(checks.check_choice, choices=choices)


class Schema(NamedTuple):
    """One task's settings.

    Attributes:
        keys: Each key's default and check.
        from_preset: Returns the defaults that depend on the preset and on the given settings.
        complete: Fills in the dropout rates that were left to the preset and the task.
    """

    keys: dict[str, tuple[Any, Check]]
    from_preset: Callable[[Preset, Mapping[str, Any]], dict[str, Any]]
    complete: Callable[[Preset, UniDropConfig], UniDropConfig]


_COUNT, _NUMBER, _FLAG = checks.check_integer, checks.check_number, checks.check_flag
_OPTIONAL_TEXT = None, _or_none(_text)
_SIZES = ("num_encoder_layers", "hidden_dim", "intermediate_dim", "num_heads")

_SHARED: dict[str, tuple[Any, Check]] = {
    "preset": ("mini", _one_of(*PRESETS)),
    "seed": (1, partial(_COUNT, minimum=0)),
    **{f"data.{name}": _OPTIONAL_TEXT for name in ("tfds", "tfds_dir", "encoding")},
    "data.vocabulary_size": (None, _COUNT),
    **{f"model.{name}": (None, _COUNT) for name in _SIZES},
    "model.normalize_first": (None, _FLAG),
    "model.activation": ("relu", _one_of("relu", "gelu", "silu")),
    **{f"unidrop.{f.name}": (f.default, _as_given) for f in dataclasses.fields(UniDropConfig)},
    "training.steps": (None, _or_none(_COUNT)),
    "training.epochs": (None, _or_none(_COUNT)),
    "training.minutes": (None, _or_none(_NUMBER)),
    "training.accumulation_steps": (1, _COUNT),
    "training.peak_rate": (None, _NUMBER),
    "training.warmup_steps": (None, _COUNT),
    "training.weight_decay": (0.0, partial(_NUMBER, allow_zero=True)),
    "training.consistency": (0.0, partial(_NUMBER, allow_zero=True)),
    "training.clip_norm": (None, _or_none(_NUMBER)),
    "training.precision": ("float32", _one_of(*PRECISIONS)),
    "training.devices": ("auto", lambda name, value: str(value)),
    "training.validate_every": (None, _or_none(_COUNT)),
    "training.patience": (None, _or_none(_COUNT)),
    "training.keep": (5, _COUNT),
    "training.checkpoint_steps": (None, _or_none(_COUNT)),
    "training.checkpoint_minutes": (5.0, _or_none(_NUMBER)),
    "training.tensorboard": (False, _FLAG),
}


def _under(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": value for name, value in values.items()}


def _translation_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    recipe = {name: getattr(preset, name) for name in ("batch_tokens", "peak_rate", "warmup_steps")}
    return _under("model", preset.architecture()) | _under("training", recipe)


def _classification_defaults(preset: Preset, given: Mapping[str, Any]) -> dict[str, Any]:
    size = _under("model", preset.classifier_architecture())
    width, layers = ({**size, **given}[f"model.{n}"] for n in ("hidden_dim", "num_encoder_layers"))
    return size | _under(
        "training", classifier_recipe(width, layers, bool(given.get("pretrained")))
    )


TRANSLATION = Schema(
    {
        **_SHARED,
        "start_from": _OPTIONAL_TEXT,
        **{f"data.{name}": _OPTIONAL_TEXT for name in ("source", "target", "tsv")},
        **{f"data.valid_{name}": _OPTIONAL_TEXT for name in ("source", "target", "tsv")},
        "data.columns": ([0, 1], _two),
        "data.header": (None, _or_none(_FLAG)),
        "data.languages": (None, _or_none(_two)),
        "data.max_length": (None, _or_none(partial(_COUNT, minimum=2))),
        "data.pack": (True, _FLAG),
        "model.num_decoder_layers": (None, _COUNT),
        "model.learned_positions": (False, _FLAG),
        "model.max_positions": (1024, _COUNT),
        "training.batch_tokens": (None, _COUNT),
        "training.label_smoothing": (0.1, checks.check_rate),
        "training.monitor": ("val_loss", _one_of("val_loss", "val_bleu")),
    },
    _translation_defaults,
    Preset.complete,
)

CLASSIFICATION = Schema(
    {
        **_SHARED,
        "pretrained": _OPTIONAL_TEXT,
        "data.train": _OPTIONAL_TEXT,
        "data.valid": _OPTIONAL_TEXT,
        "data.text": (None, _or_none(_columns)),
        "data.label": (None, _or_none(_column)),
        "data.regression": (None, _or_none(_FLAG)),
        "data.max_length": (128, partial(_COUNT, minimum=8)),
        "model.max_positions": (512, _COUNT),
        "training.batch_size": (32, _COUNT),
        "training.monitor": (None, _or_none(_one_of("val_loss", "val_accuracy"))),
    },
    _classification_defaults,
    Preset.complete_for_classifier,
)
