"""Has XLA multiply matrices with oneDNN, on processors with bfloat16 units.

XLA's usual kernel cannot take a transposed left operand, which every weight's gradient has. That
third of all products would fall back to a float32 loop, at a third to a half of the speed.

TensorFlow has no API for XLA's options. XLA reads them from the environment, once, at its first
compilation in a process. So they are set for one tiny compilation and then taken out again, as JAX
and child processes read the same variable and abort on an option that they do not know.
"""

import functools
import os

import tensorflow as tf

from keras_unidrop.utils.machine import has_bfloat16_units

_OPTIONS = "--xla_cpu_use_onednn=true --xla_cpu_experimental_onednn_fusion_type=dot"
_KNOWN_TO = ("2.22.",)  # The releases of TensorFlow that have these options.


@functools.cache
def use_onednn() -> None:
    """Call it before XLA compiles anything. The user's own `XLA_FLAGS` have the last word."""
    own = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = own and not own.startswith("-")
    if names_a_file or not (has_bfloat16_units() and tf.__version__.startswith(_KNOWN_TO)):
        return
    os.environ["XLA_FLAGS"] = f"{_OPTIONS} {own}"
    try:
        with tf.init_scope():
            tf.function(tf.negative, jit_compile=True, autograph=False)(tf.constant(1.0))
    finally:
        del os.environ["XLA_FLAGS"]
        os.environ.update({"XLA_FLAGS": own} if own else {})
