"""The flags of the commands that train, made from the settings' declarations.

Each flag's value is stored under its setting's key, and only if the flag was given.
"""

import argparse
from collections.abc import Collection, Mapping
from typing import Any

from keras_unidrop.recipe.values import BUDGETS
from keras_unidrop.settings.keys import KEYS, flag_of
from keras_unidrop.settings.parse import SWITCHES
from keras_unidrop.utils.setting import Setting

_ENDS_A_RUN = {f"training.{name}" for name in (*BUDGETS, "patience")}
# An ablation has seeds of its own, and gives all its runs the same number of updates.
_NOT_FOR_ABLATION = ("seed", "training.minutes", "training.patience")
# With --out, these are the ten flags that `--help` shows first.
_FIRST = {
    "translator": (
        *("data.source", "data.target", "data.pairs", "training.minutes", "training.epochs"),
        *("pretrained", "start_from", "preset", "unidrop"),
    ),
    "classifier": (
        *("data.train", "data.valid", "data.text", "data.label", "pretrained"),
        *("training.minutes", "training.epochs", "start_from", "unidrop"),
    ),
}
_USAGE = {
    "translator": "%(prog)s --out RUN (--source F --target F | --pairs F) [--minutes X] [FLAGS]",
    "classifier": "%(prog)s --out RUN --train F [--pretrained NAME] [--epochs N] [FLAGS]",
}
_TITLES = {
    "data": "data",
    "model": "model",
    "unidrop": "dropout",
    "budget": "budget",
    "training": "training",
}


def add_run_flags(kind: str, parser: argparse.ArgumentParser) -> None:
    """Adds the flags of the command that trains this kind of model."""
    parser.usage = _USAGE[kind]
    first = parser.add_argument_group("the flags that matter most")
    first.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    flags = _flags([kind], "auto")
    for key in _FIRST[kind]:
        flag, options = flags.pop(key)
        first.add_argument(flag, **options)
    _add_in_groups(parser, flags)


def add_ablation_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of every task that `ablate` takes."""
    parser.usage = "%(prog)s --out DIR DATA (--steps N | --epochs N) [--study NAME ...] [FLAGS]"
    flags = _flags(KEYS, "on")
    _add_in_groups(parser, {k: v for k, v in flags.items() if k not in _NOT_FOR_ABLATION})


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the settings among parsed flags."""
    keys = {"unidrop", *(key for own in KEYS.values() for key in own)}
    return {key: value for key, value in vars(arguments).items() if key in keys}


_Flags = dict[str, tuple[str, dict[str, Any]]]  # By key: the flag, and `add_argument`'s options.


def _flags(kinds: Collection[str], default_switch: str) -> _Flags:
    switch_help = (
        "rates to suit the data and the budget, the paper's rates, or the plain Transformer "
        f"(default: {default_switch})"
    )
    config_help = "a YAML file of settings, which flags overrule"
    flags: _Flags = {
        "config": ("--config", {"action": "append", "metavar": "F.yaml", "help": config_help}),
        "unidrop": (
            "--unidrop",
            {"choices": SWITCHES, "default": argparse.SUPPRESS, "help": switch_help},
        ),
    }
    by_key: dict[str, dict[str, Setting]] = {}
    for kind in kinds:
        for key, setting in KEYS[kind].items():
            by_key.setdefault(key, {})[kind] = setting
    for key, by_kind in by_key.items():
        setting, *others = by_kind.values()
        options = dict(setting.type.flag_options)
        if any(other.type.flag_options != options for other in others):
            options["metavar"] = "NAME"  # Each task has its own choices.
        when = "with --unidrop on" if key.startswith("unidrop.") else "default"
        options |= {"dest": key, "default": argparse.SUPPRESS, "help": _help(by_kind, when)}
        flags[key] = flag_of(key, setting), options
    return flags


def _add_in_groups(parser: argparse.ArgumentParser, flags: _Flags) -> None:
    groups = {section: parser.add_argument_group(title) for section, title in _TITLES.items()}
    for key, (flag, options) in flags.items():
        section = "budget" if key in _ENDS_A_RUN else key.partition(".")[0]
        groups.get(section, groups["model"]).add_argument(flag, **options)


def _help(by_kind: Mapping[str, Setting], when: str) -> str:
    texts = {
        kind: setting.help + ("" if setting.default is None else f" ({when}: {_shown(setting)})")
        for kind, setting in by_kind.items()
    }
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return "; ".join(f"for a {kind}, {text}" for kind, text in texts.items())


def _shown(setting: Setting) -> str:
    default = setting.default
    if isinstance(default, bool):
        return "yes" if default else "no"
    return " ".join(map(str, default)) if isinstance(default, list) else str(default)
