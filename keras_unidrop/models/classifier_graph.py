"""The classifier's functional graph: BERT's embeddings, the encoder, pooling and the head."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_unidrop.models.ngram_scores import NgramScores
from keras_unidrop.models.stacks import Encoder, LayerFactory
from keras_unidrop.utils.typing import Tensor

_NEVER = -1e9  # A logit that adds nothing to a sum of exponentials.


class Results(NamedTuple):
    """What one pass gives.

    Attributes:
        outputs: The logits, or the score.
        features: What the head reads of each text, or `None` if it reads each token.
        is_token: Which of the last axis's positions are the text's.
    """

    outputs: Tensor
    features: Tensor | None
    is_token: Tensor


class ClassifierGraph:
    """Holds a classifier's layers, and runs them: on symbolic inputs, or on packed rows.

    In packed rows, the input `"text_mask"`, `(batch, texts, length)`, says which ids are each
    text's, and the results have that axis of texts too.
    """

    def __init__(self, factory: LayerFactory) -> None:
        arguments, special_ids = factory.arguments, factory.arguments["special_ids"]
        self._factory, self._is_mean = factory, arguments["pooling"] == "mean"
        self._split = self._ngrams = None
        if window := arguments["window"]:
            self._split = SplitIntoWindows(window, special_ids[:3], name="split_windows")
            self._join = JoinWindows(name="join_windows", dtype=factory.policy)
        self._parts = TextParts(special_ids[0], arguments["num_types"], name="parts")
        embedding = factory.embedding("embedding", arguments["vocabulary_size"])
        self._encoder = Encoder(factory, embedding, ("positions", "embedding_dropout"))
        self._dropout = factory.dropout("output_dropout", factory.rates.output)
        self._head = _head_layers(factory)
        if self._is_mean:
            self._pooling = MeanOfTokens(name="pooling", dtype=factory.policy)
        else:
            self._pooling = SmoothMaxOfTokens(name="pooling", dtype="float32")
        if buckets := arguments["ngram_buckets"]:
            sizes = arguments["vocabulary_size"], buckets, special_ids[0]
            self._ngrams = NgramScores(*sizes, name="ngrams", dtype="float32")

    def run(self, inputs: Mapping[str, Tensor]) -> Results:
        """Returns the logits or the score, with what they were made from."""
        hidden, is_token = self._encode(inputs)
        features = self._pooling([hidden, is_token]) if self._is_mean else None
        outputs = self._dropout(hidden if features is None else features)
        for layer in self._head:
            outputs = layer(outputs)
        if features is None:
            outputs = self._pooling([outputs, is_token])
        if self._ngrams is not None:
            outputs = self._ngrams(outputs, inputs["token_ids"])
        return Results(outputs, features, is_token)

    def _encode(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        ids, types, text_mask = inputs["token_ids"], inputs.get("type_ids"), inputs.get("text_mask")
        if text_mask is not None and (self._split or self._ngrams):
            raise ValueError("A model with `window` or n-grams takes no packed rows: pack=False.")
        if self._split is not None:
            ids, types = self._split(ids, types)
        types, is_token, sentences = self._parts(ids, types)
        segments = is_token
        if text_mask is not None:
            is_token = ops.cast(text_mask, "int32")
            numbers = ops.arange(1, ops.shape(is_token)[1] + 1, dtype="int32")
            segments = ops.sum(is_token * numbers[:, None], axis=1)
            sentences = ops.where(segments > 0, 2 * (segments - 1) + sentences, 0)
        head_weights, _ = self._factory.head_weights(segments)
        hidden = self._encoder.encode(ids, segments, head_weights, sentences=sentences, types=types)
        if self._split is not None:
            return self._join(hidden, is_token, inputs["token_ids"])
        return hidden, is_token


def _head_layers(factory: LayerFactory) -> list[keras.layers.Layer]:
    arguments, options = factory.arguments, factory.options("head")
    classes = arguments["num_classes"]
    # At a bias of 0, every text would start with half of all labels rather than about one.
    bias = -math.log(classes) if arguments["multi_label"] else 0.0
    head = keras.layers.Dense(
        classes,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.02, seed=options.pop("seed")),
        bias_initializer=keras.initializers.Constant(bias),
        **options,
    )
    if classes > 1:
        return [head]
    scale, offset = arguments["score_std"], arguments["score_mean"]
    rescaling = keras.layers.Rescaling(scale, offset, name="score", dtype="float32")
    rescaling.supports_masking = True
    return [head, rescaling]


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MeanOfTokens(keras.layers.Layer):
    """Averages the real tokens' features. Its Keras mask hides rows of pure padding."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        hidden, real = inputs
        real = ops.cast(real, hidden.dtype)
        if len(real.shape) == 3:  # Packed rows have a mask for each text.
            return ops.matmul(real / ops.maximum(ops.sum(real, 2, keepdims=True), 1), hidden)
        real = ops.expand_dims(real, -1)
        return ops.sum(hidden * (real / ops.maximum(ops.sum(real, 1, keepdims=True), 1)), 1)

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return ops.any(ops.cast(inputs[1], "bool"), axis=len(inputs[1].shape) - 1)

    def compute_output_shape(self, input_shape: list[tuple]) -> tuple:
        return input_shape[0][0], input_shape[0][2]

    def get_config(self) -> dict[str, Any]:
        return super().get_config()  # Keras's automatic one cannot hold a dtype policy.


@keras.saving.register_keras_serializable(package="keras_unidrop")
class SmoothMaxOfTokens(MeanOfTokens):
    """Gives each label the log-mean-exp of the real tokens' logits.

    So a few words can decide a label, however much else the text is about.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        logits, real = inputs
        axis = len(real.shape) - 1  # That of the positions.
        logits = logits if axis == 1 else ops.expand_dims(logits, 1)
        real = ops.expand_dims(ops.cast(real, "bool"), -1)
        count = ops.sum(ops.cast(real, logits.dtype), axis=axis)
        # One more position keeps a text of no length finite.
        logits, one_more = ops.where(real, logits, _NEVER), [*[[0, 0]] * axis, [0, 1], [0, 0]]
        total = ops.logsumexp(ops.pad(logits, one_more, constant_values=_NEVER), axis=axis)
        return ops.where(count > 0, total - ops.log(ops.maximum(count, 1)), 0.0)


class OneTextARow(keras.layers.Layer):
    """Joins the first two axes of packed rows' outputs, labels or weights, and of their mask."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.reshape(inputs, (-1, *inputs.shape[2:]))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        return None if previous_mask is None else self.call(previous_mask)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class TextParts(keras.layers.Layer):
    """Returns each token's type, whether it is real, and its sentence, with 0 for padding."""

    def __init__(self, padding_id: int, num_types: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding_id = padding_id
        self.num_types = num_types

    def call(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list[Tensor]:
        real = ops.cast(ops.not_equal(token_ids, self.padding_id), "int32")
        types = ops.zeros_like(real) if type_ids is None else ops.cast(type_ids, "int32")
        return [ops.minimum(types, self.num_types - 1), real, (types + 1) * real]

    def compute_output_spec(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list:
        return [keras.KerasTensor(token_ids.shape, "int32") for _ in range(3)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "padding_id": self.padding_id, "num_types": self.num_types}


def _clip(size: Any, largest: int) -> Any:
    """Brings an axis's size into [1, largest]. One that is known while tracing stays a number."""
    return min(max(size, 1), largest) if isinstance(size, int) else ops.clip(size, 1, largest)


@keras.saving.register_keras_serializable(package="keras_unidrop")
class SplitIntoWindows(keras.layers.Layer):
    """Turns `(batch, length)` ids and types into `(batch * windows, at most size)`.

    Each window gets its own start and end id, as the encoder saw them in pretraining. A window
    behind a text's end is all padding.

    Args:
        size: The most ids in a window, these two included.
        special_ids: The padding, the start and the end id.
    """

    def __init__(self, size: int, special_ids: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        self.special_ids = tuple(special_ids)

    def call(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list[Tensor]:
        padding, start, end = self.special_ids
        body = self._cut(token_ids, padding)
        first, last = body[:, :1], body[:, -1:]
        starts = ops.where(first != padding, start, first)
        ends = ops.where(ops.logical_and(last != padding, last != end), end, 0 * last + padding)
        types = 0 * body if type_ids is None else self._cut(type_ids, 0)
        return [
            ops.concatenate([starts, body, ends], axis=1),
            ops.concatenate([types[:, :1], types, types[:, -1:]], axis=1),
        ]

    def _cut(self, rows: Tensor, padding: int) -> Tensor:
        rows = rows[:, 1:]  # Less the text's own start id.
        length = ops.shape(rows)[1]
        step = _clip(length, self.size - 2)
        rows = ops.pad(rows, [[0, 0], [0, -length % step]], constant_values=padding)
        return ops.reshape(rows, (-1, step))

    def compute_output_spec(self, token_ids: Tensor, type_ids: Tensor | None = None) -> list:
        return [keras.KerasTensor((None, None), "int32") for _ in range(2)]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size, "special_ids": self.special_ids}


@keras.saving.register_keras_serializable(package="keras_unidrop")
class JoinWindows(keras.layers.Layer):
    """Lays each text's windows end to end again: their features, and which tokens are real."""

    def call(self, features: Tensor, is_token: Tensor, token_ids: Tensor) -> list[Tensor]:
        batch = ops.shape(token_ids)[0]
        rows, width = ops.shape(is_token)[0], ops.shape(is_token)[1]
        # -1 cannot stand for the length, as a batch may be empty.
        length = rows * width // _clip(batch, 2**31 - 1)
        return [
            ops.reshape(features, (batch, length, features.shape[-1])),
            ops.reshape(is_token, (batch, length)),
        ]

    def compute_output_spec(self, features: Tensor, is_token: Tensor, token_ids: Tensor) -> list:
        return [
            keras.KerasTensor((None, None, features.shape[-1]), features.dtype),
            keras.KerasTensor((None, None), is_token.dtype),
        ]

    def get_config(self) -> dict[str, Any]:
        return super().get_config()  # Keras's automatic one cannot hold a dtype policy.
