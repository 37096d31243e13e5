"""What makes two commands the same run, so that the second may resume the first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.recipe.values import Earlier, Recipe, Settings
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.storage import run_folder

# Settings under their keys, and hashes of the input under names such as "training data".
Identity = dict[str, Any]


def identity_of(settings: Settings, digests: Mapping[str, str | None]) -> Identity:
    """Returns what two commands must share to be the same run."""
    keys = [key for key, setting in KEYS[settings.kind].items() if setting.identifies_run]
    return {**{key: settings[key] for key in keys}, **digests}


def with_defaults(kind: str, stored: Identity) -> Identity:
    """Adds the settings that a stored identity does not mention, at their declared defaults."""
    return {key: each.default for key, each in KEYS[kind].items() if each.identifies_run} | stored


def earlier_choices(header: Mapping[str, Any], stored: Identity) -> Earlier:
    """Returns what the run or ablation with this header and identity has settled."""
    # A setting that may change between two starts is chosen anew each time.
    fixed = {key for keys in KEYS.values() for key, each in keys.items() if each.identifies_run}
    chosen = {key: stored[key] for key in fixed & stored.keys() & {*header["automatic"]}}
    return Earlier(chosen, header.get("budget"), header["held_out_by"])


def stored_run(folder: Path, recipe: Recipe, identity: Identity) -> dict[str, Any] | None:
    """Returns the header of the run to resume. Raises if a new one would overwrite anything."""
    if run_folder.is_unused(folder):
        return None
    header = run_folder.header_of(folder) or {}
    if "training" not in header:
        raise InputError(f"{folder} exists and is not a training run. Choose another --out.")
    if not run_folder.has_results(folder):
        return None
    # What both commands left to the recipe is as it was, or has followed a new budget.
    left_open = recipe.automatic & {*header["automatic"]}
    compared = {key: value for key, value in identity.items() if key not in left_open}
    check_same(folder, "run", with_defaults(recipe.kind, header["training"]), compared)
    if not (folder / run_folder.LATEST_CHECKPOINT).exists():
        raise InputError(
            f"{folder} has a model but no checkpoint to go on from. To train it further, pass it "
            "to --from and choose another --out."
        )
    return header


def check_same(folder: Path, noun: str, stored: Identity, identity: Identity) -> None:
    """Raises, naming the differences, unless the folder's identity is this one."""
    differences = [
        f"the {key}" if " " in key else f"{key} (was {stored.get(key)}, now {value})"
        for key, value in identity.items()
        if stored.get(key) != value
    ]
    if differences:
        raise InputError(
            f"{folder} holds another {noun}, which differs in {', '.join(differences)}. "
            "Nothing was changed. Choose another --out."
        )
