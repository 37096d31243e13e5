"""The ways in which the learning rate can fall after its warm-up."""

from collections.abc import Callable
from typing import NamedTuple

from keras_unidrop.utils.typing import Tensor


class Decay(NamedTuple):
    """How the learning rate falls after the warm-up.

    Attributes:
        factor: Returns the rate as a share of its peak. It uses only Python's operators.
        ends_with_training: If true, `factor` takes the share of the updates after the warm-up that
            are still to come. Otherwise it takes the update's number over the warm-up's length.
    """

    factor: Callable[[Tensor], Tensor]
    ends_with_training: bool


SCHEDULES = {
    "inverse_sqrt": Decay(lambda warmups: warmups**-0.5, ends_with_training=False),
    "linear": Decay(lambda share_left: share_left, ends_with_training=True),
}
