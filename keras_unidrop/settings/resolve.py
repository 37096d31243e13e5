"""A training run's settings: a preset, under YAML files, under flags."""

import difflib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import FIELDS, GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.presets import get_preset
from keras_unidrop.settings.schemas import BUDGETS, TRANSLATION, Schema
from keras_unidrop.settings.yaml_file import read_yaml
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike

Settings = dict[str, Any]
SettingsSource = Mapping[str, Any] | PathLike  # Keys and values, or a YAML file of them.

_SECTIONS = ("data", "model", "unidrop", "training")
_OFF = {f"unidrop.{name}": 0 for names in GROUPS.values() for name in names}
SWITCHES = ("auto", "on", "off")
# A source that names one key of such a group replaces the whole group.
_ALTERNATIVES = (
    [[f"training.{name}"] for name in BUDGETS],
    [["data.source", "data.target"], ["data.tsv"], ["data.pairs"], ["data.train"], ["data.tfds"]],
    [["data.valid_source", "data.valid_target"], ["data.valid_tsv"], ["data.valid_pairs"]],
)


class Given(NamedTuple):
    """What the user asked for.

    Attributes:
        values: The settings that they named, under keys such as `training.steps`.
        unidrop: What the other rates are: "auto", the paper's ("on"), or zero ("off").
    """

    values: dict[str, Any]
    unidrop: str


def merge(*sources: SettingsSource, schema: Schema = TRANSLATION) -> Given:
    """Checks mappings and YAML files, and lays the later ones over the earlier."""
    given: dict[str, Any] = {}
    switch = None
    for source in sources:
        values = _read(source, lambda values: _checked(values, schema))
        for options in _ALTERNATIVES:
            unnamed = [keys for keys in options if all(values.get(key) is None for key in keys)]
            if len(unnamed) < len(options):
                given |= {key: None for keys in unnamed for key in keys}
        if "unidrop" in values:
            switch = values.pop("unidrop")
            given = {k: v for k, v in given.items() if k not in _undone_by(switch, given)}
        given |= values
    # Rates that are named without the switch are changes to the paper's.
    names_rates = any(key.startswith("unidrop.") for key in given)
    return Given(given, switch or ("on" if names_rates else "auto"))


def _undone_by(switch: str, earlier: Mapping[str, Any]) -> Collection[str]:
    """Returns the earlier rates that a switch overrules. "on" leaves tuned ones alone."""
    if switch == "auto":
        return [f"unidrop.{name}" for name in FIELDS]
    rates = {key: earlier.get(key, FIELDS[key.removeprefix("unidrop.")].default) for key in _OFF}
    return _OFF if switch == "off" or rates == _OFF else ()


def resolve(*sources: SettingsSource, schema: Schema = TRANSLATION) -> Settings:
    """Lays the sources over their preset. For "auto", the task then replaces the paper's rates."""
    given, switch = merge(*sources, schema=schema)
    given = {**_OFF, **given} if switch == "off" else given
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
        fields = {f"unidrop.{name}": value for name, value in rates.get_config().items()}
        is_off = rates == UniDropConfig.off()
        named = {key: value for key, value in fields.items() if not (is_off and key in _OFF)}
        return _checked({**named, **source, "unidrop": "off" if is_off else None}, schema)
    if isinstance(rates, bool | str):  # YAML reads a bare on or off as a boolean.
        switch = {True: "on", False: "off"}[rates] if isinstance(rates, bool) else rates
        checks.check_choice("unidrop", switch, SWITCHES)
        return {**_checked({**source, "unidrop": None}, schema), "unidrop": switch}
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
