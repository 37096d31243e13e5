"""Noise as a function of (seed, site, call counter, replica).

An element's random bits are an integer hash of its index under a key. XLA fuses the hash into
whatever uses the mask, which is several times cheaper than the backends' own generators, and
every backend gives the same bits.
"""

import hashlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_unidrop.utils import checks
from keras_unidrop.utils.backend import replica_id
from keras_unidrop.utils.segments import element_index
from keras_unidrop.utils.typing import Tensor

Key = tuple[Tensor, Tensor]


def site_seed(seed: int | None, site: str) -> int | None:
    """Derives the seed of one named part from the seed of the whole."""
    if seed is None:
        return None
    return int.from_bytes(hashlib.sha256(f"{seed}/{site}".encode()).digest()[:4]) >> 1


def sublayer_arguments(layer: keras.layers.Layer, name: str) -> dict[str, Any]:
    """Returns a sub-layer's name, its dtype, and a seed of its own derived from `layer`'s."""
    return {"name": name, "seed": site_seed(layer.seed, name), "dtype": layer.dtype_policy}


def _lacks_uint32() -> bool:
    """PyTorch has no arithmetic in uint32. There the low half of an int64 stands in for it."""
    return keras.config.backend() == "torch"


def _uint32(value: int) -> Tensor:
    return value if _lacks_uint32() else ops.convert_to_tensor(np.uint32(value))


def _as_uint32(values: Tensor) -> Tensor:
    if _lacks_uint32():
        return ops.convert_to_tensor(values).long() & 0xFFFFFFFF
    return ops.cast(values, "uint32")


def _xor(first: Tensor, second: Tensor) -> Tensor:
    return first ^ second if _lacks_uint32() else ops.bitwise_xor(first, second)


def _shifted(bits: Tensor, shift: int) -> Tensor:
    return bits >> shift if _lacks_uint32() else ops.right_shift(bits, _uint32(shift))


def _fold(bits: Tensor, shift: int) -> Tensor:
    return _xor(bits, _shifted(bits, shift))


def random_bits(key: Key, index: Tensor) -> Tensor:
    """Returns a uniform uint32 for each index. The high bits are the best mixed."""
    return _mixed(_spread(index) + key[0], key)


def element_bits(key: Key, shape: tuple[Any, ...]) -> Tensor:
    """Returns `random_bits(key, element_index(shape))`, without forming that index.

    TensorFlow would store it as a constant for each site, which makes compiling take a few
    hundred megabytes more. So the key joins each row's first index before the columns do.
    """
    if not shape:
        return random_bits(key, 0)
    rows = _spread(element_index((*shape[:-1], 1)) * shape[-1]) + key[0]
    return _mixed(rows + _spread(ops.arange(shape[-1], dtype="int32")), key)


# The hash's multipliers are the golden ratio's and the two of MurmurHash3, which mix bits well.
def _spread(index: Tensor) -> Tensor:
    return _as_uint32(index) * _uint32(0x9E3779B1)


def _mixed(bits: Tensor, key: Key) -> Tensor:
    bits = _as_uint32(_fold(_as_uint32(bits), 16) * _uint32(0x85EBCA6B) + key[1])
    return _as_uint32(_fold(bits, 13) * _uint32(0xC2B2AE35))


def survives(bits: Tensor, rate: float | Tensor) -> Tensor:
    """Returns booleans that are false with probability `rate`."""
    if isinstance(rate, float):
        return bits >= _uint32(min(round(rate * 2**32), 2**32 - 1))
    return ops.cast(_shifted(bits, 8), "float32") >= rate * 2.0**24


class NoiseLayer(keras.layers.Layer):
    """The base of the layers that draw noise: it owns a seed and a call counter.

    The two are saved with the layer but are not weights, so `count_params` ignores them and
    averaging or restoring weights never rewinds the noise.
    """

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.seed = None if seed is None else checks.check_integer("seed", seed, minimum=0)
        self.seed_generator = keras.random.SeedGenerator(site_seed(self.seed, "noise"))

    def next_key(self, *, per_replica: bool = True) -> Key:
        """Advances the counter and returns this call's key."""
        state = _as_uint32(self.seed_generator.next())
        seed, counter = state[0], state[1]
        replica = replica_id() if per_replica else None
        if replica is not None:
            # Golden-ratio steps keep a thousand replicas' counters a million calls apart.
            counter = counter + ops.cast(replica, "uint32") * _uint32(0x9E3779B9)
        # The key is hashed only once, as XLA repeats this in every kernel that uses the mask.
        mixed = _fold(random_bits((seed, seed), counter), 16)
        return mixed, _xor(mixed, seed)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def save_own_variables(self, store: Any) -> None:
        store["noise"] = self.seed_generator.state.numpy()

    def load_own_variables(self, store: Any) -> None:
        if "noise" not in store:
            return  # The file is older than this layer, whose noise then starts afresh.
        state = np.array(store["noise"])
        if self.seed is not None:
            # Keras numbers a model's layers of one class in order, so after a layer was added
            # this may be a neighbour's state. Two layers with one seed would draw the same masks.
            state[0] = self.seed_generator.state.numpy()[0]
        self.seed_generator.state.assign(state)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "seed": self.seed}


# While this is set, each dropout layer that is called without training multiplies by the mask that
# it returns, if any. It gets the layer and its inputs. `analysis.penalties` differentiates by them.
MASK_SOURCE: ContextVar[Callable[..., Tensor | None] | None] = ContextVar("masks", default=None)


def overriding_mask(layer: keras.layers.Layer, *inputs: Tensor) -> Tensor | None:
    """Returns the mask that `layer` is to use, and `None` unless `MASK_SOURCE` is set."""
    source = MASK_SOURCE.get()
    return None if source is None else source(layer, *inputs)
