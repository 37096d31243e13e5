"""What makes two commands the same run, so that the second may resume the first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_unidrop.errors import InputError
from keras_unidrop.settings.resolve import Settings, flatten
from keras_unidrop.settings.schemas import SCHEMAS
from keras_unidrop.storage import run_folder

# Settings under their keys, and hashes of the input under names such as "training data".
Identity = dict[str, Any]


def identity_of(kind: str, settings: Settings, digests: Mapping[str, str | None]) -> Identity:
    """Returns what two commands must share to be the same run."""
    declared = SCHEMAS[kind].keys
    flat = flatten(settings)
    return {**{key: flat[key] for key in declared if declared[key].identifies_run}, **digests}


def upgraded(kind: str, stored: Identity) -> Identity:
    """Adds the settings that did not exist yet when an identity was stored."""
    declared = SCHEMAS[kind].keys.items()
    return {key: each.when_not_stored for key, each in declared if each.identifies_run} | stored


def holds_this_run(folder: Path, kind: str, identity: Identity) -> bool:
    """Whether to resume. Raises if starting afresh would overwrite anything of worth."""
    if run_folder.is_unused(folder):
        return False
    stored = (run_folder.header_of(folder) or {}).get("training")
    if stored is None:
        raise InputError(f"{folder} exists and is not a training run. Choose another --out.")
    if not run_folder.has_results(folder):
        return False
    check_same(folder, "run", upgraded(kind, stored), identity)
    if not (folder / run_folder.LATEST_CHECKPOINT).exists():
        raise InputError(
            f"{folder} has a model but no checkpoint to go on from. To train it further, pass it "
            "to --from and choose another --out."
        )
    return True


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
