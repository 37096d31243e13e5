"""The memory of a process that trains model after model under XLA.

python -m benchmarks.many_models ours    # or `stock`, with Keras's own layers and `fit`
"""

import argparse
import os
from pathlib import Path

import keras
import numpy as np

import keras_unidrop as ud

_IDS = np.random.default_rng(0).integers(4, 20, (8, 6))


def _ours() -> None:
    size = {"num_encoder_layers": 1, "num_decoder_layers": 1, "hidden_dim": 16, "num_heads": 2}
    rates = ud.UniDropConfig(data_mode="blank")
    model = ud.models.Transformer.from_preset("mini", 20, unidrop=rates, **size)
    model.compile()
    model.fit({"source": _IDS, "target": _IDS}, _IDS, verbose=0)


def _stock() -> None:
    layers, ids = keras.layers, keras.Input((6,), dtype="int32")
    x = layers.Embedding(20, 16)(ids)
    for _ in range(3):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8, dropout=0.1)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "relu")(x)))
    model = keras.Model(ids, layers.Dense(20)(x))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, jit_compile=True)
    model.fit(_IDS, _IDS, verbose=0)


def main() -> None:
    """Prints the resident megabytes after each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("ours", "stock"))
    parser.add_argument("--models", type=int, default=20)
    given = parser.parse_args()
    for _ in range(given.models):
        _ours() if given.kind == "ours" else _stock()
        keras.backend.clear_session()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        print(pages * os.sysconf("SC_PAGE_SIZE") >> 20, flush=True)


if __name__ == "__main__":
    main()
