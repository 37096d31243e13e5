"""The SavedModel: signatures and what they need, in numbered version folders."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from keras_unidrop.errors import InputError
from keras_unidrop.storage.saved_model import inspection, self_check, serving_files
from keras_unidrop.storage.saved_model.inspection import GRAPH_FILE
from keras_unidrop.storage.saved_model.serving_files import ASSETS
from keras_unidrop.utils.files import draft_of
from keras_unidrop.utils.text_operations import tensorflow_text

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
HEADER = "keras_unidrop.json"
SETTINGS_FILE = ASSETS / HEADER

# The warm-up and the check send these. Any language will do, as any text can be tokenized.
SAMPLE_TEXTS = ("Hello.", "", "The 2 trains to Köln are late, so we wait.")


def versions(base: Path) -> list[Path]:
    """Returns the numbered folders in `base`, oldest first."""
    found = base.iterdir() if base.is_dir() else ()
    return sorted((p for p in found if p.name.isdecimal()), key=lambda path: int(path.name))


def write_header(
    path: Path, version: int, kind: str, settings: dict[str, Any], **more: Any
) -> None:
    """Writes what `load` needs to know of an export."""
    header = {"format_version": version, "kind": kind, "settings": settings, **more}
    path.write_text(json.dumps(header, indent=2) + "\n")


class Signatures:
    """A SavedModel's functions, each with a sample request."""

    def __init__(self) -> None:
        self.functions: dict[str, Callable] = {}
        self.requests: dict[str, dict[str, tf.Tensor]] = {}

    def add(self, name: str, function: Callable, **request: tf.Tensor) -> Callable:
        """Adds a signature that takes inputs like the request's, of any size, and returns it."""
        inputs = [tf.TensorSpec([None] * t.shape.rank, t.dtype, key) for key, t in request.items()]
        self.functions[name] = tf.function(function, input_signature=inputs, autograph=False)
        self.requests[name] = request
        return self.functions[name]


class Contents(NamedTuple):
    """What goes into a SavedModel.

    Attributes:
        kind: "translator" or "classifier".
        signatures: What the server offers.
        resources: The variables and tokenizers that they use. Nothing else is saved.
        settings: What they were fixed to.
        assets: Further files for clients.
        model: The model's config, if it can be read back from the export.
    """

    kind: str
    signatures: Signatures
    resources: list[Any]
    settings: dict[str, Any]
    assets: Mapping[str, bytes] | None = None
    model: dict[str, Any] | None = None


def write(base: Path, contents: Contents, *, check: bool) -> Path:
    """Adds a version to `base` and returns its folder.

    Args:
        base: The folder that a server watches.
        contents: What the version holds.
        check: Whether to try the version in a fresh process before it appears.
    """
    kind, signatures, resources, settings, assets, model = contents
    if base.is_file() or (base / GRAPH_FILE).exists() or (base / HEADER).exists():
        raise InputError(f"{base} is taken. Export to a folder that holds numbered versions.")
    tensorflow_text()
    module = tf.Module()
    module.resources = resources
    with draft_of(base / "version") as partial:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(partial), dict(signatures.functions), options)
        (partial / ASSETS).mkdir()
        write_header(
            partial / SETTINGS_FILE,
            FORMAT_VERSION,
            kind,
            settings,
            **({"model": model} if model else {}),
        )
        for name, content in (assets or {}).items():
            (partial / ASSETS / name).write_bytes(content)
        serving_files.write(partial, _model_name(base), signatures.requests)
        if check:
            logger.info("Checking the export in a new process.")
            inspection.check_servable(partial)
            self_check.check_answers(partial, signatures.functions, signatures.requests)
        serving_files.write_shared_batching_file(base)
        return _as_next_version(partial, base)


def _as_next_version(partial: Path, base: Path) -> Path:
    """Renames a finished folder. If another export has just taken the number, it takes the next."""
    while True:
        earlier = versions(base)
        folder = base / str(int(earlier[-1].name) + 1 if earlier else 1)
        try:
            return partial.rename(folder)
        except OSError:
            if not folder.exists():
                raise


def _model_name(base: Path) -> str:
    """The folder's name, in characters that a URL holds as they are."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", base.resolve().name) or "model"
