"""The SavedModel: raw text in, text out, in numbered version folders."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.errors import InputError
from keras_unidrop.files import atomically

FORMAT_VERSION = 1
SETTINGS_FILE = Path("assets.extra", "keras_unidrop.json")
GRAPH_FILE = "saved_model.pb"


def versions(base: Path) -> list[Path]:
    """Returns the numbered folders in `base`, oldest first."""
    found = base.iterdir() if base.is_dir() else ()
    return sorted((p for p in found if p.name.isdecimal()), key=lambda path: int(path.name))


def write(
    base: Path,
    search: Callable[[tf.Tensor], dict[str, tf.Tensor]],
    resources: list[Any],
    settings: dict[str, Any],
) -> Path:
    """Adds a version to `base` and returns its folder.

    Args:
        base: The folder that a server watches.
        search: Maps text to the outputs of `search_text`.
        resources: The variables and tokenizers that it uses. Nothing else is saved.
        settings: What the search was fixed to.
    """
    if base.is_file() or (base / GRAPH_FILE).exists():
        raise InputError(f"{base} is taken. Export to a folder that holds numbered versions.")
    module = tf.Module()
    module.resources = resources
    signature = [tf.TensorSpec([None], tf.string, name="text")]
    module.n_best = n_best = tf.function(lambda text: search(text), input_signature=signature)

    @tf.function(input_signature=signature)
    def translate(text: tf.Tensor) -> dict[str, tf.Tensor]:
        found = n_best(text)
        return {"translation": found["translations"][:, 0], "score": found["scores"][:, 0]}

    earlier = versions(base)
    folder = base / str(int(earlier[-1].name) + 1 if earlier else 1)
    with atomically(folder) as partial:
        tf.saved_model.save(
            module,
            str(partial),
            signatures={"serving_default": translate, "n_best": n_best},
            options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
        )
        (partial / SETTINGS_FILE).parent.mkdir()
        header = {"format_version": FORMAT_VERSION, "kind": "translator", "settings": settings}
        (partial / SETTINGS_FILE).write_text(json.dumps(header, indent=2) + "\n")
    return folder
