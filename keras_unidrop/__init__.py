"""UniDrop for Keras 3: feature, structure and data dropout for Transformers."""

import importlib
from typing import TYPE_CHECKING, Any

from keras_unidrop import errors
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.recipe.rates import auto_rates
from keras_unidrop.registration import register_with_keras as _register_with_keras
from keras_unidrop.utils.machine import pool_cpu_memory as _pool_cpu_memory
from keras_unidrop.version import __version__

if TYPE_CHECKING:
    from keras_unidrop import analysis, callbacks, data, layers, models, patching, runs, training
    from keras_unidrop.analysis.comparison.api import compare
    from keras_unidrop.inference.classifier import Classifier
    from keras_unidrop.inference.loading import load
    from keras_unidrop.inference.translator import Translator
    from keras_unidrop.patching.api import apply, describe, remove
    from keras_unidrop.runs import prepare, prepare_classifier, train, train_classifier
    from keras_unidrop.training.self_training import self_train

__all__ = [
    "Classifier",
    "Translator",
    "UniDropConfig",
    "__version__",
    "analysis",
    "apply",
    "auto_rates",
    "callbacks",
    "compare",
    "data",
    "describe",
    "errors",
    "layers",
    "load",
    "models",
    "patching",
    "prepare",
    "prepare_classifier",
    "remove",
    "runs",
    "self_train",
    "train",
    "train_classifier",
    "training",
]

# Where the public names that are not sub-packages are defined.
_DEFINED_IN = {
    "Classifier": "inference.classifier",
    "Translator": "inference.translator",
    "compare": "analysis.comparison.api",
    "self_train": "training.self_training",
    "load": "inference.loading",
    **dict.fromkeys(("apply", "describe", "remove"), "patching.api"),
    **dict.fromkeys(("prepare", "prepare_classifier", "train", "train_classifier"), "runs"),
}


def __getattr__(name: str) -> Any:
    """Imports a part on first use, so that the layers work where TensorFlow is not installed."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_DEFINED_IN.get(name, name)}")
    return getattr(module, name) if name in _DEFINED_IN else module


def __dir__() -> list[str]:
    return __all__


_pool_cpu_memory()
_register_with_keras()
