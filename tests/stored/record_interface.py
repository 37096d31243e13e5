"""Records the public interface of a release: `python record_interface.py interface_N.json`.

Never write an existing record again. It stands for what users' programs rely on.
"""

import argparse
import dataclasses
import inspect
import json
import sys
from pathlib import Path

import keras_unidrop as ud
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.settings.schemas import SCHEMAS

PACKAGES = ("layers", "data", "models", "training", "callbacks", "runs", "analysis", "patching")


def public_objects():
    """Returns every public name, such as `data.Tokenizer`, with what it stands for."""
    found = {name: getattr(ud, name) for name in ud.__all__}
    for package in PACKAGES:
        module = getattr(ud, package)
        found |= {f"{package}.{name}": getattr(module, name) for name in module.__all__}
    errors = inspect.getmembers(ud.errors, inspect.isclass)
    return found | {f"errors.{name}": error for name, error in errors}


def parameters(function):
    """Returns each parameter as its name, its kind, and its default as text if it has one."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def signatures():
    """Returns the parameters of each public function and method, and `None` for other names."""
    found = {}
    for name, thing in public_objects().items():
        found[name] = parameters(thing) if inspect.isfunction(thing) else None
        if not inspect.isclass(thing):
            continue
        if dataclasses.is_dataclass(thing):
            found |= {f"{name}.{field.name}": None for field in dataclasses.fields(thing)}
        own = [base for base in thing.__mro__ if base.__module__.startswith("keras_unidrop")]
        for member in sorted({member for base in own for member in vars(base)}):
            if member in ("__init__", "__call__") or not member.startswith("_"):
                value = getattr(thing, member)
                is_ours = inspect.isfunction(value) or inspect.ismethod(value)
                found[f"{name}.{member}"] = parameters(value) if is_ours else None
    return found


def flags():
    """Returns how each command parses each of its flags."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{name} {flag}": {
            "dest": action.dest,
            "nargs": action.nargs,
            "action": type(action).__name__,
            "type": getattr(action.type, "__name__", None),
            "choices": action.choices and list(action.choices),
            "required": action.required,
        }
        for name, command in commands.choices.items()
        for action in command._actions
        for flag in action.option_strings or [action.metavar]
    }


def settings():
    """Returns the keys of each task's settings."""
    return {kind: sorted(schema.keys) for kind, schema in SCHEMAS.items()}


def main(path):
    parts = {"signatures": signatures(), "flags": flags(), "settings": settings()}
    blocks = (
        f'"{part}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for part, entries in parts.items()
    )
    with Path(path).open("x") as file:
        file.write("{" + ",\n".join(blocks) + "}\n")


if __name__ == "__main__":
    main(sys.argv[1])
