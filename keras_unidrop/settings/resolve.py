"""A training run's settings: a preset, under YAML files, under flags."""

import difflib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from keras_unidrop.config import GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.presets import get_preset
from keras_unidrop.settings.schemas import BUDGETS, TRANSLATION, Schema
from keras_unidrop.settings.yaml_file import read_yaml
from keras_unidrop.utils.files import PathLike

Settings = dict[str, Any]
SettingsSource = Mapping[str, Any] | PathLike  # Keys and values, or a YAML file of them.

_SECTIONS = ("data", "model", "unidrop", "training")
_OFF = {f"unidrop.{name}": 0 for names in GROUPS.values() for name in names}
_SWITCHED_ON = "unidrop on"
# A source that names one key of such a group replaces the whole group.
_ALTERNATIVES = (
    [[f"training.{name}"] for name in BUDGETS],
    [["data.source", "data.target"], ["data.tsv"], ["data.train"], ["data.tfds"]],
    [["data.valid_source", "data.valid_target"], ["data.valid_tsv"]],
)


def resolve(*sources: SettingsSource, schema: Schema = TRANSLATION) -> Settings:
    """Lays mappings and YAML files over their preset, later ones on top, and checks the result."""
    given: dict[str, Any] = {}
    for source in sources:
        values = _read(source, lambda values: _checked(values, schema))
        for options in _ALTERNATIVES:
            unnamed = [keys for keys in options if all(values.get(key) is None for key in keys)]
            if len(unnamed) < len(options):
                given |= {key: None for keys in unnamed for key in keys}
        # `unidrop: on` undoes an earlier `off`. It leaves tuned rates alone.
        if values.pop(_SWITCHED_ON, False) and _OFF.items() <= given.items():
            given = {key: value for key, value in given.items() if key not in _OFF}
        given |= values
    flat = {key: setting.default for key, setting in schema.keys.items()}
    preset = get_preset(given.get("preset", flat["preset"]))
    flat |= {"data.vocabulary_size": preset.vocabulary_size, **schema.from_preset(preset, given)}
    flat |= {key: value for key, value in given.items() if key in schema.keys}
    settings: Settings = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (settings.setdefault(section, {}) if section else settings)[name] = value
    rates = schema.fill_rates(preset, UniDropConfig(**settings["unidrop"]))
    settings["unidrop"] = rates.get_config()
    return settings


def check_inherited(settings: Settings, inherited: Mapping[str, Any], origin: str) -> None:
    """Raises if the settings change what a trained model brings with it."""
    resolved = flatten(settings)
    for key, value in flatten(inherited).items():
        if resolved[key] != value:
            raise InputError(
                f"{origin} has {key}={value}, which fine-tuning cannot change to {resolved[key]}. "
                "Leave that setting out."
            )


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


def named_keys(source: SettingsSource) -> set[str]:
    """Returns the keys that a source sets, other than the rates, whatever its task."""
    return set(_read(source, lambda values: flatten({**values, "unidrop": None})))


def _read(
    source: SettingsSource, parse: Callable[[Mapping[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return parse(source)
    try:
        return parse(read_yaml(Path(source)))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _checked(source: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    rates = source.get("unidrop")
    if isinstance(rates, UniDropConfig):
        source = {**source, "unidrop": rates.get_config()}
    elif rates is True or rates == "on":
        return {**_checked({**source, "unidrop": None}, schema), _SWITCHED_ON: True}
    elif rates is False or rates == "off":
        source = {**_OFF, **source, "unidrop": None}  # A rate that is named beside it stays.
    flat = flatten(source)
    for key in flat:
        if key not in schema.keys:
            raise InputError(f"Unknown setting `{key}`. {_suggestion(key, schema)}")
    return {
        key: schema.keys[key].type.check(key.removeprefix("unidrop."), value)
        for key, value in flat.items()
    }


def _suggestion(key: str, schema: Schema) -> str:
    name = key.rpartition(".")[2]
    known = [*schema.keys, *_SECTIONS]
    names = {candidate.rpartition(".")[2]: candidate for candidate in known}
    names |= dict.fromkeys(("learning_rate", "lr"), "training.peak_rate")
    names["dropout"] = "unidrop.residual"
    names.setdefault("batch_size", "training.batch_tokens")
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean `{names[close[0]]}`?"
    section = key.rpartition(".")[0]
    siblings = [k.rpartition(".")[2] for k in known if k.rpartition(".")[0] == section]
    return f"The keys here are: {', '.join(siblings or _SECTIONS)}."
