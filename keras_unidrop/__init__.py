"""UniDrop for Keras 3: feature, structure and data dropout for Transformers."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_unidrop import errors
from keras_unidrop.allocator import pool_cpu_memory as _pool_cpu_memory
from keras_unidrop.config import UniDropConfig
from keras_unidrop.version import __version__

if TYPE_CHECKING:
    from keras_unidrop import analysis, callbacks, data, layers, models, runs, training
    from keras_unidrop.classifier import Classifier
    from keras_unidrop.loading import load
    from keras_unidrop.translator import Translator

__all__ = [
    "Classifier",
    "Translator",
    "UniDropConfig",
    "__version__",
    "analysis",
    "callbacks",
    "data",
    "errors",
    "layers",
    "load",
    "models",
    "runs",
    "training",
]

_HOMES = {"Classifier": "classifier", "Translator": "translator", "load": "loading"}


def __getattr__(name: str) -> Any:
    """Imports a part on first use, so that the layers work where TensorFlow is not installed."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__


def _is_command_line() -> bool:
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module to run.
        return sys.orig_argv[-len(sys.argv)] == __name__
    return bool(sys.argv) and Path(sys.argv[0]).stem == "keras-unidrop"


_pool_cpu_memory()
# Importing the models registers every class with Keras. The command line does that later: it
# must answer --help, and quieten TensorFlow, before Keras loads.
if not _is_command_line():
    importlib.import_module(f"{__name__}.models")
