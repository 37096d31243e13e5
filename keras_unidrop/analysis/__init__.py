"""Finding out what UniDrop does on one's own data: ablations, and each dropout's penalty."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_unidrop.analysis.ablation.api import ablate
    from keras_unidrop.analysis.comparison.report import Comparison
    from keras_unidrop.analysis.penalty import Penalty, penalties

__all__ = ["Comparison", "Penalty", "ablate", "penalties"]

_DEFINED_IN = {
    "Comparison": "comparison.report",
    "Penalty": "penalty",
    "ablate": "ablation.api",
    "penalties": "penalty",
}


def __getattr__(name: str) -> Any:
    """Imports a part on first use, as `compare` must work where TensorFlow is not installed."""
    if name not in _DEFINED_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_DEFINED_IN[name]}"), name)
