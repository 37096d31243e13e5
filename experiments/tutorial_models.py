"""Small models in the manner of three of keras.io's examples. None knows of this package.

Each keeps its example's depth, dropouts and optimizer, but is narrower, and has fewer words.
"""

from typing import Any

import keras
from keras import layers

WIDTH = 128
SOURCE_WORDS, TARGET_WORDS, LONGEST_SENTENCE = 4000, 2500, 20
MODELLED_WORDS, CONTEXT = 2000, 32


class WordsAndPositions(layers.Layer):
    """Adds a learned vector for each position to each word's."""

    def __init__(self, words: int, positions: int) -> None:
        super().__init__()
        self.words = layers.Embedding(words, WIDTH)
        self.positions = layers.Embedding(positions, WIDTH)

    def call(self, ids: Any) -> Any:
        return self.words(ids) + self.positions(keras.ops.arange(keras.ops.shape(ids)[1]))


class Patches(layers.Layer):
    """Cuts a picture of 28 by 28 pixels into 16 squares, and embeds each with its position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projection = layers.Dense(width)
        self.positions = layers.Embedding(16, width)

    def call(self, pictures: Any) -> Any:
        squares = keras.ops.reshape(keras.ops.image.extract_patches(pictures, 7), (-1, 16, 49))
        return self.projection(squares) + self.positions(keras.ops.arange(16))


def _add_and_norm(x: Any, change: Any, dropout: float = 0.0) -> Any:
    change = layers.Dropout(dropout)(change) if dropout else change
    return layers.LayerNormalization()(layers.Add()([x, change]))


def _attend(x: Any, memory: Any, heads: int = 4, **options: Any) -> Any:
    return layers.MultiHeadAttention(heads, WIDTH // heads)(x, memory, **options)


def _feed_forward(x: Any, inner: int) -> Any:
    return layers.Dense(WIDTH)(layers.Dense(inner, "relu")(x))


def translator() -> keras.Model:
    """One encoder block and one decoder block. The only dropout, of 0.5, is before the output."""
    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    is_word = keras.ops.expand_dims(keras.ops.not_equal(source, 0), 1)
    x = WordsAndPositions(SOURCE_WORDS, LONGEST_SENTENCE + 1)(source)
    x = _add_and_norm(x, _attend(x, x, attention_mask=is_word))
    memory = _add_and_norm(x, _feed_forward(x, 256))
    x = WordsAndPositions(TARGET_WORDS, LONGEST_SENTENCE + 1)(target)
    x = _add_and_norm(x, _attend(x, x, use_causal_mask=True))
    x = _add_and_norm(x, _attend(x, memory, attention_mask=is_word))
    x = _add_and_norm(x, _feed_forward(x, 256))
    model = keras.Model([source, target], layers.Dense(TARGET_WORDS)(layers.Dropout(0.5)(x)))
    return _compiled(model, "rmsprop", weighted_metrics=["accuracy"])


def language_model() -> keras.Model:
    """One causal block, with a dropout of 0.1 before each residual sum."""
    ids = keras.Input((CONTEXT,), dtype="int32")
    x = WordsAndPositions(MODELLED_WORDS, CONTEXT)(ids)
    x = _add_and_norm(x, _attend(x, x, heads=2, use_causal_mask=True), dropout=0.1)
    x = _add_and_norm(x, _feed_forward(x, WIDTH), dropout=0.1)
    return _compiled(keras.Model(ids, layers.Dense(MODELLED_WORDS)(x)), "adam")


def vision_transformer() -> keras.Model:
    """Four pre-norm blocks with dropouts of 0.1, and a head on all patches with dropouts of 0.5."""

    def dense_layers(x: Any, widths: tuple[int, int], dropout: float) -> Any:
        for width in widths:
            x = layers.Dropout(dropout)(layers.Dense(width, "gelu")(x))
        return x

    pictures = keras.Input((28, 28, 1))
    x = Patches(64)(pictures)
    for _ in range(4):
        normed = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(4, 16, dropout=0.1)(normed, normed)
        x = x + dense_layers(layers.LayerNormalization()(x), (128, 64), 0.1)
    x = layers.Dropout(0.5)(layers.Flatten()(layers.LayerNormalization()(x)))
    model = keras.Model(pictures, layers.Dense(10)(dense_layers(x, (256, 128), 0.5)))
    return _compiled(model, keras.optimizers.AdamW(weight_decay=1e-4), metrics=["accuracy"])


def _compiled(model: keras.Model, optimizer: Any, **options: Any) -> keras.Model:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, jit_compile=True, **options)
    return model
