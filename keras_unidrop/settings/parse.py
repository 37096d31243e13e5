"""Reads and checks mappings, YAML files and keywords, and lays them over each other."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from keras_unidrop import migration
from keras_unidrop.dropout.rates import FIELDS, GROUPS, UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.recipe.values import BUDGETS, Request
from keras_unidrop.settings.keys import KEYS, flag_of
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import PathLike
from keras_unidrop.utils.setting import FILES_OR_DATA, FILES_OR_TEXTS

SettingsSource = Mapping[str, Any] | PathLike  # Keys and values, or a YAML file of them.

SWITCHES = ("auto", "on", "off")

_SECTIONS = ("data", "model", "unidrop", "training")
_OFF = {f"unidrop.{name}": 0 for names in GROUPS.values() for name in names}
# For all other settings, naming `None` leaves the choice to the recipe.
_NONE_SWITCHES_OFF = ("training.clip_norm", "model.window", "training.checkpoint_minutes")
# A source that names one key of such a group replaces the whole group.
_ALTERNATIVES = (
    [[f"training.{name}"] for name in BUDGETS],
    [["data.source", "data.target"], ["data.pairs"], ["data.train"], ["data.tfds"]],
    [["data.valid_source", "data.valid_target"], ["data.valid_pairs"]],
)
# What people try, and what we call it.
_OTHER_NAMES = {
    **dict.fromkeys(("learning_rate", "lr"), "training.peak_rate"),
    "dropout": "unidrop.residual",
    "batch_size": "training.batch_tokens",
    "tsv": "data.pairs",
}

_LARGEST_YAML_BYTES = 1 << 20


def parse(kind: str, *sources: SettingsSource) -> Request:
    """Returns what the sources ask of a "translator" or a "classifier". Later ones lie on top."""
    given: dict[str, Any] = {}
    switch = "auto"
    for source in sources:
        values = _read(source, lambda values: _checked(kind, values))
        for options in _ALTERNATIVES:
            unnamed = [keys for keys in options if all(values.get(key) is None for key in keys)]
            if len(unnamed) < len(options):
                given |= {key: None for keys in unnamed for key in keys}
        if "unidrop" in values:
            switch = values.pop("unidrop")
            given = {k: v for k, v in given.items() if k not in _undone_by(switch, given)}
        if values.get("training.ngrams") is False or values.get("data.valid"):
            given.pop("training.refit_ngrams", None)  # It needs n-grams and held-out examples.
        given |= values
    values = {key: given.get(key, setting.default) for key, setting in KEYS[kind].items()}
    named = {key for key, value in given.items() if value is not None or key in _NONE_SWITCHES_OFF}
    return Request(kind, values, frozenset(named), switch)


def from_keywords(kind: str, keywords: Mapping[str, Any]) -> list[SettingsSource]:
    """Returns the sources that flags stand for, given as keywords with `_` for `-`."""
    keys = {flag_of(*item)[2:].replace("-", "_"): item[0] for item in KEYS[kind].items()}
    keys |= {"start_from": "start_from", "from_": "start_from", "unidrop": "unidrop"}
    values: dict[str, Any] = {}
    for name, value in keywords.items():
        if name == "config" or (value is None and keys.get(name, "") not in _NONE_SWITCHES_OFF):
            continue
        if name.startswith("no_") and name[3:] in keys:
            name, value = name[3:], not checks.check_flag(name, value)
        if name not in keys:
            keyword_of = {key: keyword for keyword, key in keys.items()}
            others = {k: keyword_of[key] for k, key in _OTHER_NAMES.items() if key in keyword_of}
            close = _closest(name, others | {keyword: keyword for keyword in keys})
            raise InputError(
                f"Unknown argument `{name}`. {close or 'The command lists the flags.'}"
            )
        if keys[name] in values:
            raise InputError(f"`{name}` is given twice, under two of its names.")
        values[keys[name]] = value
    files = keywords.get("config") or []
    return [*(files if isinstance(files, list | tuple) else [files]), values]


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns nested settings under keys such as `training.steps`."""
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


def _undone_by(switch: str, earlier: Mapping[str, Any]) -> Collection[str]:
    """Returns the earlier rates that a switch overrules. "on" leaves tuned ones alone."""
    if switch == "auto":
        return [f"unidrop.{name}" for name in FIELDS]
    rates = {key: earlier.get(key, FIELDS[key.removeprefix("unidrop.")].default) for key in _OFF}
    return _OFF if switch == "off" or rates == _OFF else ()


def _read(
    source: SettingsSource, check: Callable[[Mapping[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return check(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "Settings are mappings or YAML files. Give data by its keyword, such as `train=` or "
            f"`pairs=`. Received: {type(source).__name__}"
        )
    try:
        return check(migration.lift_config(read_yaml(Path(source))))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _checked(kind: str, source: Mapping[str, Any]) -> dict[str, Any]:
    rates, declared = source.get("unidrop"), KEYS[kind]
    if isinstance(rates, UniDropConfig):
        if rates.structure is not None:
            rates = rates.for_task(has_decoder=kind == "translator")
        is_off = rates == UniDropConfig.off()
        named = {} if is_off else flatten({"unidrop": rates.get_config()})
        return _checked(kind, {**named, **source, "unidrop": "off" if is_off else "on"})
    if isinstance(rates, bool | str):  # YAML reads a bare on or off as a boolean.
        switch = {True: "on", False: "off"}[rates] if isinstance(rates, bool) else rates
        checks.check_choice("unidrop", switch, SWITCHES)
        return {**_checked(kind, {**source, "unidrop": None}), "unidrop": switch}
    flat = flatten(source)
    for key, value in flat.items():
        if key not in declared:
            raise InputError(
                f"Unknown setting `{key}`. {_suggestion(key, [*declared, *_SECTIONS])}"
            )
        if hasattr(value, "tolist") and declared[key].type not in (FILES_OR_DATA, FILES_OR_TEXTS):
            flat[key] = value.tolist()  # NumPy's and pandas' values, which YAML cannot store.
    return {k: declared[k].type.check(k.removeprefix("unidrop."), v) for k, v in flat.items()}


def _suggestion(key: str, known: list[str]) -> str:
    section, _, name = key.rpartition(".")
    siblings = [k.rpartition(".")[2] for k in known if k.rpartition(".")[0] == section]
    close = _closest(name, _OTHER_NAMES | {each.rpartition(".")[2]: each for each in known})
    return close or f"The keys here are: {', '.join(siblings or _SECTIONS)}."


def _closest(name: str, meanings: Mapping[str, str]) -> str | None:
    close = difflib.get_close_matches(name, meanings, n=1)
    return f"Did you mean `{meanings[close[0]]}`?" if close else None


class _Loader(yaml.SafeLoader):
    """Safe YAML that reads 5e-4 as a number, and refuses aliases and a repeated key."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # Nested ones grow without bound when printed.
            raise InputError(f"line {self.line + 1}: aliases such as *name are not supported.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: `{key.value}` is set twice.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> Mapping[str, Any]:
    """Returns the file's keys and values. Errors leave naming the file to the caller."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_YAML_BYTES + 1)
        if len(content) > _LARGEST_YAML_BYTES:
            raise InputError("the file is over the limit of 1 MiB for settings.")
        values = yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError("the file is not YAML in UTF-8.") from None
    if not isinstance(values or {}, Mapping):
        raise InputError("the file must hold keys and values, such as `preset: mini`.")
    return values or {}
