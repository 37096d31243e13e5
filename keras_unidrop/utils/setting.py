"""The declaration of one setting. Its YAML key, flag, check and ablation all follow from it."""

import argparse
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks


class ValueType(NamedTuple):
    """What a setting may hold.

    Attributes:
        check: Takes the setting's name and a value. Returns the value, or raises `InputError`.
        flag_options: How the command line reads it, as arguments of argparse's `add_argument`.
    """

    check: Callable[[str, Any], Any]
    flag_options: Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Setting:
    """One setting of a run, or one field of `UniDropConfig`.

    Attributes:
        default: Its value where neither the user nor the recipe gives one.
        type: What it may hold.
        help: What `--help` says of it.
        flag: The flag, if it is not the setting's name with dashes.
        identifies_run: Whether a run with another value is another run, which cannot be resumed.
        sweep: The values that `ablate --sweep` tries by default. Without any, it cannot be swept.
    """

    default: Any
    type: ValueType
    help: str
    flag: str | None = None
    identifies_run: bool = True
    sweep: tuple[float, ...] = ()


class InMemory(str):
    """Data that a setting holds in place of a path. A stored config has null for it."""

    data: Any


yaml.SafeDumper.add_representer(InMemory, lambda dumper, _: dumper.represent_none(None))

# A free setting may change between two starts of one run.
free_setting = partial(Setting, identifies_run=False)


def optional(value_type: ValueType) -> ValueType:
    """Returns the type that also takes `None`."""
    return value_type._replace(
        check=lambda name, value: None if value is None else value_type.check(name, value)
    )


def integer(minimum: int = 1) -> ValueType:
    """Returns the type of whole numbers from `minimum` up."""
    return ValueType(partial(checks.check_integer, minimum=minimum), {"type": int, "metavar": "N"})


def one_of(*choices: str) -> ValueType:
    """Returns the type of some names."""
    return ValueType(partial(checks.check_choice, choices=choices), {"metavar": "|".join(choices)})


def text(metavar: str) -> ValueType:
    """Returns the type of optional text or paths, which `--help` shows as `metavar`."""
    return optional(ValueType(_check_text, {"metavar": metavar}))


def column(word: str) -> int | str:
    """Reads a column's number or name from the command line."""
    return int(word) if word.isdecimal() else word


def _check_text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"`{name}` must be text. Received: {name}={value!r}")
    return str(os.fspath(value))


def _check_files(name: str, value: Any) -> str | list[str]:
    paths = value if isinstance(value, list | tuple) and value else [value]
    found = [_check_text(name, path) for path in paths]
    return found[0] if len(found) == 1 else found


def _check_data(name: str, value: Any) -> str | list[str]:
    if isinstance(value, InMemory):
        return value
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str | os.PathLike) or not isinstance(value, Iterable):
        return _check_files(name, value)
    return _in_memory(name, value)


def _check_texts(name: str, value: Any) -> str | list[str]:
    """A list of strings holds texts, unless each names a file or ends as a file's name does."""

    def is_path(item: Any) -> bool:
        if not isinstance(item, str):
            return isinstance(item, os.PathLike)
        return bool(re.search(r"\w\.\w{1,8}$", item)) or os.path.exists(item)

    holds_texts = isinstance(value, list | tuple) and not all(map(is_path, value))
    return _in_memory(name, value) if holds_texts else _check_data(name, value)


def _in_memory(name: str, value: Any) -> InMemory:
    if isinstance(value, Iterator):
        raise InputError(f"`{name}` is read more than once. Give a list, not an iterator.")
    held = InMemory("(in memory)")
    held.data = value
    return held


def _check_two(name: str, value: Any) -> list:
    is_two = isinstance(value, list | tuple) and len(value) == 2
    if not is_two or not all(type(item) in (str, int) for item in value):
        raise InputError(f"`{name}` must list a source and a target. Received: {name}={value!r}")
    return list(value)


def _check_column(name: str, value: Any) -> str | int:
    if type(value) not in (str, int):
        raise InputError(f"`{name}` must be a column's name or number. Received: {name}={value!r}")
    return value


def _check_columns(name: str, value: Any) -> list:
    items = value if isinstance(value, list | tuple) else [value]
    return [_check_column(name, item) for item in items]


def _check_column_or_columns(name: str, value: Any) -> str | int | list:
    columns = _check_columns(name, value)
    return columns[0] if len(columns) == 1 else columns


COUNT = integer()
RATE = ValueType(checks.check_rate, {"type": float, "metavar": "P"})
PROBABILITY = ValueType(checks.check_probability, RATE.flag_options)
POSITIVE = ValueType(checks.check_number, {"type": float, "metavar": "X"})
NON_NEGATIVE = ValueType(partial(checks.check_number, allow_zero=True), POSITIVE.flag_options)
BOOLEAN = ValueType(checks.check_flag, {"action": argparse.BooleanOptionalAction})
OFF_AND_ON = (False, True)  # The sweep of a BOOLEAN.
STEP_RANGE = ValueType(checks.check_schedule, {"type": int, "nargs": 2, "metavar": "N"})
COLUMN = ValueType(_check_column, {"type": column, "metavar": "COL"})
COLUMNS = ValueType(_check_columns, {**COLUMN.flag_options, "nargs": "+", "action": "extend"})
COLUMN_OR_COLUMNS = COLUMNS._replace(check=_check_column_or_columns)
FILES = optional(ValueType(_check_files, {"metavar": "F", "nargs": "+", "action": "extend"}))
FILES_OR_DATA = optional(FILES._replace(check=_check_data))
FILES_OR_TEXTS = optional(ValueType(_check_texts, {**FILES.flag_options, "type": Path}))
TWO_COLUMNS = ValueType(_check_two, {**COLUMN.flag_options, "nargs": 2})
TWO_LANGUAGES = ValueType(_check_two, {"nargs": 2, "metavar": "LANG"})
