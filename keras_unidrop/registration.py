"""Makes our classes known to Keras, so that `.keras` files load after `import keras_unidrop`.

Importing `keras_unidrop.models` registers them all. But it also imports Keras, which takes seconds
and fixes the backend, and the command line must answer `--help` before that. So the models are
imported as soon as Keras has been, whoever imports it.
"""

import importlib
import sys
from types import ModuleType

import wrapt

# The models are built from these, so they cannot be imported while one of these is half done.
_BELOW_THE_MODELS = ("keras_unidrop.layers", "keras_unidrop.training")
_finished: set[str] = set()


def register_with_keras() -> None:
    """Imports the models now if Keras is loaded, and otherwise when it is."""
    for name in (*_BELOW_THE_MODELS, "keras"):
        wrapt.register_post_import_hook(_import_models, name)


def _import_models(imported: ModuleType) -> None:
    _finished.add(imported.__name__)
    # If one of those packages is half done, this runs again when it has finished.
    if all(name in _finished for name in _BELOW_THE_MODELS if name in sys.modules):
        importlib.import_module("keras_unidrop.models")
