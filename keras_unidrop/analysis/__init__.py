"""Finding out what UniDrop does on one's own data: ablations, and each dropout's penalty."""

from keras_unidrop.analysis.ablation.api import ablate
from keras_unidrop.analysis.penalty import Penalty, penalties

__all__ = ["Penalty", "ablate", "penalties"]
