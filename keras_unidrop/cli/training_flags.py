"""The flags of the commands that train, made from the settings' declarations.

Each flag's value is stored under its setting's key, and only if the flag was given.
"""

import argparse
from collections.abc import Collection, Mapping
from typing import Any

from keras_unidrop.settings.resolve import SWITCHES
from keras_unidrop.settings.schemas import BUDGETS, SCHEMAS
from keras_unidrop.utils.setting import Setting

_ENDS_A_RUN = {f"training.{name}" for name in (*BUDGETS, "patience")}
# An ablation has seeds of its own, and gives all its runs the same number of updates.
_NOT_FOR_ABLATION = ("seed", "training.minutes", "training.patience")


def add_run_flags(kind: str, parser: argparse.ArgumentParser) -> None:
    """Adds the flags of the command that trains this kind of model."""
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    _add_settings(parser, [kind], "default: until validation stops improving", "auto")


def add_ablation_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of every task that `ablate` takes."""
    _add_settings(parser, SCHEMAS, "one is needed", "on", without=_NOT_FOR_ABLATION)


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the settings among parsed flags."""
    keys = {"unidrop", *(key for schema in SCHEMAS.values() for key in schema.keys)}
    return {key: value for key, value in vars(arguments).items() if key in keys}


def _add_settings(
    parser: argparse.ArgumentParser,
    kinds: Collection[str],
    budget_note: str,
    default_switch: str,
    without: Collection[str] = (),
) -> None:
    parser.add_argument(
        "--config", action="append", metavar="F.yaml", help="settings over the preset, under flags"
    )
    titles = {
        "data": "data",
        "model": "model",
        "unidrop": "dropout",
        "budget": f"budget ({budget_note})",
        "training": "training",
    }
    groups = {section: parser.add_argument_group(title) for section, title in titles.items()}
    groups["unidrop"].add_argument(
        "--unidrop",
        choices=SWITCHES,
        default=argparse.SUPPRESS,
        help="rates to suit the data and the budget, the paper's rates, or the plain Transformer "
        f"(default: {default_switch})",
    )
    by_key: dict[str, dict[str, Setting]] = {}
    for kind in kinds:
        for key, setting in SCHEMAS[kind].keys.items():
            by_key.setdefault(key, {})[kind] = setting
    for key, by_kind in by_key.items():
        if key in without:
            continue
        section, _, name = key.rpartition(".")
        setting, *others = by_kind.values()
        words = f"{section}_{name}" if section == "unidrop" else name
        options = dict(setting.type.flag_options)
        if any(other.type.flag_options != options for other in others):
            options["metavar"] = "NAME"  # Each task has its own choices.
        groups["budget" if key in _ENDS_A_RUN else section or "model"].add_argument(
            setting.flag or "--" + words.replace("_", "-"),
            dest=key,
            default=argparse.SUPPRESS,
            help=_help(by_kind, "with --unidrop on" if section == "unidrop" else "default"),
            **options,
        )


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
