"""The SavedModel: signatures and what they need, in numbered version folders."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.errors import InputError
from keras_unidrop.files import atomically

FORMAT_VERSION = 1
ASSETS = Path("assets.extra")
SETTINGS_FILE = ASSETS / "keras_unidrop.json"
GRAPH_FILE = "saved_model.pb"


def versions(base: Path) -> list[Path]:
    """Returns the numbered folders in `base`, oldest first."""
    found = base.iterdir() if base.is_dir() else ()
    return sorted((p for p in found if p.name.isdecimal()), key=lambda path: int(path.name))


def write(
    base: Path,
    kind: str,
    signatures: Mapping[str, Callable],
    resources: list[Any],
    settings: dict[str, Any],
    assets: Mapping[str, bytes] | None = None,
) -> Path:
    """Adds a version to `base` and returns its folder.

    Args:
        base: The folder that a server watches.
        kind: "translator" or "classifier".
        signatures: Traced functions with input signatures.
        resources: The variables and tokenizers that they use. Nothing else is saved.
        settings: What they were fixed to.
        assets: Further files for clients.
    """
    if base.is_file() or (base / GRAPH_FILE).exists():
        raise InputError(f"{base} is taken. Export to a folder that holds numbered versions.")
    module = tf.Module()
    module.resources = resources
    earlier = versions(base)
    folder = base / str(int(earlier[-1].name) + 1 if earlier else 1)
    with atomically(folder) as partial:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(partial), signatures=dict(signatures), options=options)
        (partial / ASSETS).mkdir()
        header = {"format_version": FORMAT_VERSION, "kind": kind, "settings": settings}
        (partial / SETTINGS_FILE).write_text(json.dumps(header, indent=2) + "\n")
        for name, content in (assets or {}).items():
            (partial / ASSETS / name).write_bytes(content)
    return folder
