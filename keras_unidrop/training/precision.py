"""Whether a training step multiplies matrices in float32 or in bfloat16."""

import keras

from keras_unidrop.utils import checks
from keras_unidrop.utils.machine import has_bfloat16_units

PRECISIONS = "auto", "float32", "mixed_bfloat16"

_NARROWEST = 128  # A narrower model spends most of its step outside the products.
_FIRST_GPUS_WITH_BFLOAT16 = (8, 0)  # The compute capability of NVIDIA's Ampere.


def check_precision(precision: str, policy: keras.DTypePolicy) -> None:
    """Refuses a precision that a model with this dtype policy cannot have on this backend."""
    checks.check_choice("precision", precision, PRECISIONS)
    if precision not in ("auto", policy.name):
        if policy.name != "float32":
            raise ValueError(
                f"precision={precision!r} is for a float32 model, but this one's dtype policy is "
                f"{policy.name!r}. Leave one of the two out."
            )
        if keras.config.backend() != "tensorflow":
            raise ValueError(
                f"precision={precision!r} needs Keras's TensorFlow backend. On this one, build the "
                f"model with dtype={precision!r}."
            )


def uses_bfloat16(precision: str, width: int, uses_xla: bool) -> bool:
    """Whether a float32 model's linear maps multiply in bfloat16 on this machine."""
    if precision != "auto":
        return precision == "mixed_bfloat16"
    can_gain = keras.config.backend() == "tensorflow" and uses_xla and width >= _NARROWEST
    return can_gain and _is_faster_in_bfloat16()


def _is_faster_in_bfloat16() -> bool:
    import tensorflow as tf  # The rest of `training` imports where there is none.

    gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    capabilities = [gpu.get("compute_capability", (0, 0)) for gpu in gpus]
    return min(capabilities) >= _FIRST_GPUS_WITH_BFLOAT16 if capabilities else has_bfloat16_units()
