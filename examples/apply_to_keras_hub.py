"""UniDrop on a keras-hub classifier, which goes on taking raw text.

    python examples/apply_to_keras_hub.py TRAIN.csv OUT.keras [PRESET]

It needs the `keras-hub` and `pretrained` extras. The saved file loads without this package.
"""

import sys

import keras
import keras_hub

import keras_unidrop as ud


def main(path: str, out: str, preset: str = "hf://distilbert/distilbert-base-uncased") -> None:
    examples = ud.data.read_labelled(path)
    labels = ud.data.label_names(examples)
    numbers = keras.layers.StringLookup(vocabulary=labels, num_oov_indices=0)
    train = examples.shuffle(10_000).batch(16).map(lambda text, label: (text, numbers(label)))

    model = keras_hub.models.TextClassifier.from_preset(preset, num_classes=len(labels))
    model.preprocessor.sequence_length = 32

    # A pretrained encoder takes light noise best, so this leaves out LayerDrop and FD-3.
    # The pipeline deletes words and the model drops the rest, so both get the same rates.
    rates = ud.UniDropConfig().without("structure", "qkv")
    model = ud.apply(model, rates)
    ud.describe(model)
    model.fit(train.apply(ud.data.word_dropout(rates)), epochs=2, verbose=2)
    model.save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
