"""UniDrop on a tutorial-style text classifier, with one line.

    python examples/apply_to_classifier.py TRAIN.csv [EPOCHS]

The file needs a column of text and one of labels. Nothing in the model comes from this package.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import keras_unidrop as ud

LENGTH, WIDTH = 48, 64


class TransformerBlock(layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.attention = layers.MultiHeadAttention(num_heads=2, key_dim=WIDTH // 2)
        self.network = keras.Sequential([layers.Dense(2 * WIDTH, "relu"), layers.Dense(WIDTH)])
        self.norms = [layers.LayerNormalization() for _ in range(2)]
        self.dropouts = [layers.Dropout(0.1) for _ in range(2)]
        self.supports_masking = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self.norms[0](x + self.dropouts[0](self.attention(x, x)))
        return self.norms[1](x + self.dropouts[1](self.network(x)))


class Embeddings(layers.Layer):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.tokens = layers.Embedding(words, WIDTH)
        self.positions = layers.Embedding(LENGTH, WIDTH)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        return self.tokens(ids) + self.positions(keras.ops.arange(LENGTH))

    def compute_mask(self, ids: tf.Tensor, previous_mask: None = None) -> tf.Tensor:
        return keras.ops.not_equal(ids, 0)


def build(words: int, classes: int) -> keras.Model:
    ids = keras.Input((LENGTH,), dtype="int32")
    x = TransformerBlock()(TransformerBlock()(Embeddings(words)(ids)))
    x = layers.Dropout(0.1)(layers.GlobalAveragePooling1D()(x))
    model = keras.Model(ids, layers.Dense(classes, "softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=True)
    return model


def as_arrays(*splits: tf.data.Dataset) -> tuple[list[tuple], int, int]:
    """Returns each split's ids and classes, and how many of either the first split has."""
    columns = [next(split.batch(10**6).as_numpy_iterator()) for split in splits]
    vectorize = layers.TextVectorization(20_000, output_sequence_length=LENGTH)
    vectorize.adapt(columns[0][0])
    names = np.unique(columns[0][1])
    arrays = [(np.int32(vectorize(x)), np.searchsorted(names, y)) for x, y in columns]
    return arrays, vectorize.vocabulary_size(), len(names)


def main(path: str, epochs: str = "10") -> None:
    (train, valid), words, classes = as_arrays(
        *ud.data.stratified_split(ud.data.read_labelled(path))
    )
    model = build(words, classes)

    model = ud.apply(model, ud.UniDropConfig(data_mode="blank"))
    ud.describe(model)

    history = model.fit(*train, validation_data=valid, epochs=int(epochs), verbose=2).history
    print(f"Best validation accuracy: {max(history['val_accuracy']):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
