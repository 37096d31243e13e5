"""Training with only Keras and JAX, for any device: `python -m benchmarks.accelerator`.

It times our model's step, with UniDrop and without, beside one of stock Keras layers, and beside
PyTorch's where that is installed. All compute in bfloat16, on the same batch, and take turns.

With `--batches FILE`, which `python -m benchmarks.stored_batches` writes, it trains `iwslt` on them
instead, plain and at the paper's rates, and prints both validation curves.
"""

import argparse
import importlib.util
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too.

import jax
import keras
import numpy as np

import keras_unidrop as ud
from benchmarks.learning_curves import train_both
from keras_unidrop.recipe.presets import PRESETS, Preset

Steps = Callable[[int], None]  # Makes so many updates, and returns when the device has finished.


def _ours(name: str, rates: ud.UniDropConfig) -> keras.Model:
    model = ud.models.Transformer.from_preset(name, PRESETS[name].vocabulary_size, unidrop=rates)
    model.compile(keras.optimizers.Adam(1e-4))
    return model


def _stock(size: Preset, length: int) -> keras.Model:
    layers, width = keras.layers, size.hidden_dim
    inputs = {
        name: keras.Input((length,), dtype="int32", name=name) for name in ("source", "target")
    }
    table = layers.ReversibleEmbedding(size.vocabulary_size, width)
    positions = np.random.default_rng(0).normal(size=(length, width)).astype(jax.numpy.bfloat16)

    def add(x: Any, branch: Any) -> Any:
        return layers.LayerNormalization()(x + layers.Dropout(size.residual)(branch))

    def block(x: Any, memory: Any = None) -> Any:
        heads = size.num_heads, width // size.num_heads
        x = add(x, layers.MultiHeadAttention(*heads)(x, x, use_causal_mask=memory is not None))
        if memory is not None:
            x = add(x, layers.MultiHeadAttention(*heads)(x, memory))
        return add(x, layers.Dense(width)(layers.Dense(size.intermediate_dim, "relu")(x)))

    memory, hidden = (
        layers.Dropout(size.residual)(table(ids) + positions) for ids in inputs.values()
    )
    for _ in range(size.layers):
        memory = block(memory)
    for _ in range(size.layers):
        hidden = block(hidden, memory)
    model = keras.Model(inputs, table(hidden, reverse=True))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss)
    return model


def _keras_steps(model: keras.Model, ids: np.ndarray) -> Steps:
    def steps(count: int) -> None:
        rows = np.tile(ids, (count, 1))
        model.fit({"source": rows, "target": rows}, rows, len(ids), shuffle=False, verbose=0)

    return steps


def _pytorch_steps(size: Preset, batch: np.ndarray) -> Steps:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    shape = size.hidden_dim, size.num_heads, size.layers, size.layers, size.intermediate_dim
    body = torch.nn.Transformer(*shape, size.residual, batch_first=True, device=device)
    table = torch.nn.Embedding(size.vocabulary_size, size.hidden_dim, device=device)
    optimizer = torch.optim.Adam([*body.parameters(), *table.parameters()], 1e-4, fused=True)
    ids = torch.tensor(batch, dtype=torch.long, device=device)
    causal = body.generate_square_subsequent_mask(ids.shape[1], device=device)

    def steps(count: int) -> None:
        for _ in range(count):
            with torch.autocast(device, torch.bfloat16):
                hidden = body(table(ids), table(ids), tgt_mask=causal, tgt_is_causal=True)
                logits = (hidden @ table.weight.T).flatten(0, 1)
                loss = torch.nn.functional.cross_entropy(logits, ids.flatten(), label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()

    return steps


def main() -> None:
    """Prints each system's median tokens a second, or the two curves."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, help="default: base, or iwslt with --batches")
    parser.add_argument("--batches", type=Path)
    parser.add_argument("--epochs", type=int, default=30, help="with --batches")
    parser.add_argument("--minutes", type=float, default=8.5, help="with --batches, the most")
    for name, default in {"rows": 128, "length": 64, "steps": 30, "rounds": 7}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    keras.config.set_dtype_policy("mixed_bfloat16")
    if given.batches:
        for record in train_both(
            given.batches, given.preset or "iwslt", given.epochs, given.minutes
        ):
            print(json.dumps({"device": jax.devices()[0].device_kind, **record}), flush=True)
        return
    given.preset = given.preset or "base"
    size, shape = PRESETS[given.preset], (given.rows, given.length)
    ids = np.random.default_rng(0).integers(4, size.vocabulary_size, shape, "int32")
    models = {
        "UniDrop on": _ours(given.preset, ud.UniDropConfig(data_mode="blank")),
        "UniDrop off": _ours(given.preset, ud.UniDropConfig.off()),
        "stock Keras": _stock(size, given.length),
    }
    systems = {name: _keras_steps(model, ids) for name, model in models.items()}
    if importlib.util.find_spec("torch"):
        systems["PyTorch"] = _pytorch_steps(size, ids)
    speeds: dict[str, list[float]] = {name: [] for name in systems}
    for _ in range(given.rounds + 1):  # The first round compiles.
        for name, steps in systems.items():
            start = time.perf_counter()
            steps(given.steps)
            speeds[name].append(ids.size * given.steps / (time.perf_counter() - start))
    medians = {name: round(np.median(own[1:])) for name, own in speeds.items()}
    print(json.dumps({"device": jax.devices()[0].device_kind, "tokens a second": medians}))


if __name__ == "__main__":
    main()
