"""Batches for a translator from a TensorFlow Datasets builder.

    python examples/tfds_translation.py OUT

The builder reads local files, so nothing is downloaded. A name from the TFDS catalogue goes to
`read_tfds` in the same way, and to `keras-unidrop train --tfds NAME`.
"""

import sys
from pathlib import Path

import tensorflow_datasets as tfds

import keras_unidrop as ud

folder = Path(sys.argv[1])
files = ud.data.write_toy_corpus(folder / "text")


class ToyTranslation(tfds.core.GeneratorBasedBuilder):
    """The package's generated German-English corpus."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.Translation(["de", "en"]))

    def _split_generators(self, download_manager):
        return {"train": self._generate_examples("train")}

    def _generate_examples(self, split):
        sides = map(ud.data.read_lines, files[split])
        for number, (german, english) in enumerate(zip(*sides, strict=True)):
            yield number, {"de": german, "en": english}


pairs = ud.data.read_tfds(
    "toy_translation", "train", languages=("de", "en"), data_dir=folder / "tfds"
)
tokenizer = ud.data.Tokenizer.train(pairs, vocabulary_size=1000)
train = ud.data.translation_dataset(pairs, tokenizer, unidrop=ud.UniDropConfig(), seed=1)
inputs, labels = next(iter(train))
print(f"{len(train)} batches of shape {tuple(labels.shape)}, with the inputs {sorted(inputs)}")
