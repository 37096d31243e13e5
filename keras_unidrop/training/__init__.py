"""The compiled step for any model, and the Transformer's loss, schedule and optimizer."""

from keras_unidrop.training.devices import find_strategy
from keras_unidrop.training.loss import TokenCrossEntropy
from keras_unidrop.training.optimizer import WarmupSchedule, adam
from keras_unidrop.training.progress import Progress
from keras_unidrop.training.trainer import TrainerMixin
from keras_unidrop.training.wrapper import with_trainer

__all__ = [
    "Progress",
    "TokenCrossEntropy",
    "TrainerMixin",
    "WarmupSchedule",
    "adam",
    "find_strategy",
    "with_trainer",
]
