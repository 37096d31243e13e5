"""A training run's settings: a preset, under YAML files, under flags."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from keras_unidrop import checks
from keras_unidrop.config import GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.files import PathLike
from keras_unidrop.presets import PRESETS, get_preset
from keras_unidrop.runs.yaml_file import read_yaml

Settings = dict[str, Any]
Layer = Mapping[str, Any] | PathLike
Check = Callable[[str, Any], Any]

PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")
MONITORS = ("val_loss", "val_bleu")
BUDGETS = ("steps", "epochs", "minutes")
SOURCES = ("source", "target", "tsv", "tfds")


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


_COUNT, _NUMBER, _FLAG = checks.check_integer, checks.check_number, checks.check_flag
_SIZES = ("num_encoder_layers", "num_decoder_layers", "hidden_dim", "intermediate_dim", "num_heads")
_FILES = (*SOURCES, "valid_source", "valid_target", "valid_tsv", "tfds_dir", "encoding")

# Each key's default and check. Keys that the preset sets have no default here.
_SCHEMA: dict[str, tuple[Any, Check]] = {
    "preset": ("mini", partial(checks.check_choice, choices=PRESETS)),
    "seed": (1, partial(_COUNT, minimum=0)),
    "start_from": (None, _or_none(_text)),
    **{f"data.{name}": (None, _or_none(_text)) for name in _FILES},
    "data.columns": ([0, 1], _two),
    "data.header": (None, _or_none(_FLAG)),
    "data.languages": (None, _or_none(_two)),
    "data.vocabulary_size": (None, _COUNT),
    "data.max_length": (None, _or_none(partial(_COUNT, minimum=2))),
    "data.pack": (True, _FLAG),
    **{f"model.{name}": (None, _COUNT) for name in _SIZES},
    "model.normalize_first": (None, _FLAG),
    "model.activation": ("relu", partial(checks.check_choice, choices=("relu", "gelu", "silu"))),
    "model.learned_positions": (False, _FLAG),
    "model.max_positions": (1024, _COUNT),
    **{f"unidrop.{f.name}": (f.default, _as_given) for f in dataclasses.fields(UniDropConfig)},
    "training.steps": (None, _or_none(_COUNT)),
    "training.epochs": (None, _or_none(_COUNT)),
    "training.minutes": (None, _or_none(_NUMBER)),
    "training.batch_tokens": (None, _COUNT),
    "training.accumulation_steps": (1, _COUNT),
    "training.peak_rate": (None, _NUMBER),
    "training.warmup_steps": (None, _COUNT),
    "training.label_smoothing": (0.1, checks.check_rate),
    "training.weight_decay": (0.0, partial(_NUMBER, allow_zero=True)),
    "training.clip_norm": (None, _or_none(_NUMBER)),
    "training.precision": ("float32", partial(checks.check_choice, choices=PRECISIONS)),
    "training.devices": ("auto", lambda name, value: str(value)),
    "training.validate_every": (None, _or_none(_COUNT)),
    "training.monitor": ("val_loss", partial(checks.check_choice, choices=MONITORS)),
    "training.patience": (None, _or_none(_COUNT)),
    "training.keep": (5, _COUNT),
    "training.checkpoint_steps": (None, _or_none(_COUNT)),
    "training.checkpoint_minutes": (5.0, _or_none(_NUMBER)),
    "training.tensorboard": (False, _FLAG),
}
_SECTIONS = ("data", "model", "unidrop", "training")
_OFF = {f"unidrop.{name}": 0 for names in GROUPS.values() for name in names}
_SWITCHED_ON = "unidrop on"
# A layer that names one key of such a group replaces the whole group.
_ALTERNATIVES = (
    [[f"training.{name}"] for name in BUDGETS],
    [["data.source", "data.target"], ["data.tsv"], ["data.tfds"]],
    [["data.valid_source", "data.valid_target"], ["data.valid_tsv"]],
)


def resolve(*layers: Layer) -> Settings:
    """Lays mappings and YAML files over their preset, later ones on top, and checks the result."""
    given: dict[str, Any] = {}
    for layer in layers:
        values = _read_layer(layer)
        for options in _ALTERNATIVES:
            unnamed = [keys for keys in options if all(values.get(key) is None for key in keys)]
            if len(unnamed) < len(options):
                given |= {key: None for keys in unnamed for key in keys}
        # `unidrop: on` undoes an earlier `off`. It leaves tuned rates alone.
        if values.pop(_SWITCHED_ON, False) and _OFF.items() <= given.items():
            given = {key: value for key, value in given.items() if key not in _OFF}
        given |= values
    preset = get_preset(given.get("preset", _SCHEMA["preset"][0]))
    flat = {key: default for key, (default, _) in _SCHEMA.items()}
    flat |= {f"model.{name}": value for name, value in preset.architecture().items()}
    flat |= {
        f"training.{n}": getattr(preset, n) for n in ("batch_tokens", "peak_rate", "warmup_steps")
    }
    flat |= {"data.vocabulary_size": preset.vocabulary_size, **given}
    settings: Settings = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (settings.setdefault(section, {}) if section else settings)[name] = value
    settings["unidrop"] = preset.complete(UniDropConfig(**settings["unidrop"])).get_config()
    return settings


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings under keys such as `training.steps`."""
    flat = {}
    for name, value in settings.items():
        if name not in _SECTIONS:
            flat[str(name)] = value
        elif isinstance(value, Mapping):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        elif value is not None:
            raise InputError(f"`{name}` must hold keys and values. Received: {name}={value!r}")
    return flat


def _read_layer(layer: Layer) -> dict[str, Any]:
    if isinstance(layer, Mapping):
        return _checked(layer)
    try:
        return _checked(read_yaml(Path(layer)))
    except InputError as error:
        raise InputError(f"{layer}: {error}") from None


def _checked(layer: Mapping[str, Any]) -> dict[str, Any]:
    rates = layer.get("unidrop")
    if isinstance(rates, UniDropConfig):
        layer = {**layer, "unidrop": rates.get_config()}
    elif rates is True or rates == "on":
        return {**_checked({**layer, "unidrop": None}), _SWITCHED_ON: True}
    elif rates is False or rates == "off":
        layer = {**layer, "unidrop": None, **_OFF}
    flat = flatten(layer)
    for key in flat:
        if key not in _SCHEMA:
            raise InputError(f"Unknown setting `{key}`. {_suggestion(key)}")
    rates = {key.removeprefix("unidrop."): v for key, v in flat.items() if "unidrop." in key}
    UniDropConfig(**{"data_mode": "blank", **rates})  # A later layer may still set the mode.
    return {key: _SCHEMA[key][1](key, value) for key, value in flat.items()}


def _suggestion(key: str) -> str:
    name = key.rpartition(".")[2]
    known = [*_SCHEMA, *_SECTIONS]
    names = {candidate.rpartition(".")[2]: candidate for candidate in known}
    names |= dict.fromkeys(("learning_rate", "lr"), "training.peak_rate")
    names |= {"dropout": "unidrop.residual", "batch_size": "training.batch_tokens"}
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean `{names[close[0]]}`?"
    section = key.rpartition(".")[0]
    siblings = [k.rpartition(".")[2] for k in known if k.rpartition(".")[0] == section]
    return f"The keys here are: {', '.join(siblings or _SECTIONS)}."
