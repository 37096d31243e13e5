"""Stores a corpus's packed rows, for a machine that has no TensorFlow.

python -m benchmarks.stored_batches iwslt14_sample build/iwslt.npz
"""

import argparse
from pathlib import Path

import numpy as np

import keras_unidrop as ud
from keras_unidrop.recipe.presets import PRESETS


def write(folder: Path, out: Path, preset: str) -> None:
    """Takes a folder with `train.de.gz`, `train.en.gz`, and the same for `valid`."""
    size = PRESETS[preset]
    pairs = {
        split: ud.data.read_parallel(folder / f"{split}.de.gz", folder / f"{split}.en.gz")
        for split in ("train", "valid")
    }
    tokenizer = ud.data.Tokenizer.train(pairs["train"], size.vocabulary_size)
    arrays = {"vocabulary_size": np.array(tokenizer.vocabulary_size)}
    for split, own in pairs.items():
        dataset = ud.data.translation_dataset(own, tokenizer, batch_tokens=size.batch_tokens)
        batches = [{**inputs, "labels": labels} for inputs, labels in dataset.as_numpy_iterator()]
        arrays |= {f"{split}/{name}": np.stack([b[name] for b in batches]) for name in batches[0]}
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("xb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.stored_batches", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="iwslt")
    write(**vars(parser.parse_args()))
