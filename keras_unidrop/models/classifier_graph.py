"""The classifier's functional graph: BERT's embeddings, the encoder, pooling and the head."""

import math
from typing import Any

import keras
from keras import ops

from keras_unidrop.models.ngram_scores import NgramScores
from keras_unidrop.models.stacks import Encoder, LayerFactory
from keras_unidrop.utils.typing import Tensor

_NEVER = -1e9  # A logit that adds nothing to a sum of exponentials.


def classifier_graph(factory: LayerFactory) -> tuple[dict[str, Tensor], Tensor]:
    """Returns the inputs, and the logits or the score."""
    arguments, special_ids = factory.arguments, factory.arguments["special_ids"]
    inputs = {
        name: keras.Input((None,), dtype="int32", name=name, optional=name == "type_ids")
        for name in ("token_ids", "type_ids")
    }
    ids, types = inputs.values()
    if window := arguments["window"]:
        ids, types = SplitIntoWindows(window, special_ids[:3], name="split_windows")(ids, types)
    parts = TextParts(special_ids[0], arguments["num_types"], name="parts")
    types, is_token, sentences = parts(ids, types)

    embedding = factory.embedding("embedding", arguments["vocabulary_size"])
    encoder = Encoder(factory, embedding, ("positions", "embedding_dropout"))
    head_weights, _ = factory.head_weights(is_token)
    hidden = encoder.encode(ids, is_token, head_weights, sentences=sentences, types=types)
    if window:
        join = JoinWindows(name="join_windows", dtype=factory.policy)
        hidden, is_token = join(hidden, is_token, inputs["token_ids"])

    dropout = factory.dropout("output_dropout", factory.rates.output)
    if arguments["pooling"] == "mean":
        pooled = MeanOfTokens(name="pooling", dtype=factory.policy)([hidden, is_token])
        outputs = _head(factory, dropout(pooled))  # (batch, classes)
    else:
        logits = _head(factory, dropout(hidden))  # (batch, length, classes)
        outputs = SmoothMaxOfTokens(name="pooling", dtype="float32")([logits, is_token])
    if buckets := arguments["ngram_buckets"]:
        sizes = arguments["vocabulary_size"], buckets, special_ids[0]
        outputs = NgramScores(*sizes, name="ngrams", dtype="float32")(outputs, inputs["token_ids"])
    return inputs, outputs


def _head(factory: LayerFactory, features: Tensor) -> Tensor:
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
        return head(features)
    scale, offset = arguments["score_std"], arguments["score_mean"]
    rescaling = keras.layers.Rescaling(scale, offset, name="score", dtype="float32")
    rescaling.supports_masking = True
    return rescaling(head(features))


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MeanOfTokens(keras.layers.Layer):
    """Averages the real tokens' features. Its Keras mask hides rows of pure padding."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        hidden, real = inputs
        real = ops.expand_dims(ops.cast(real, hidden.dtype), -1)
        return ops.sum(hidden * (real / ops.maximum(ops.sum(real, 1, keepdims=True), 1)), 1)

    def compute_mask(self, inputs: list[Tensor], previous_mask: Any = None) -> Tensor:
        return ops.any(ops.cast(inputs[1], "bool"), axis=1)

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
        real = ops.expand_dims(ops.cast(real, "bool"), -1)
        count = ops.sum(ops.cast(real, logits.dtype), axis=1)
        # One more position keeps a text of no length finite.
        logits, one_more = ops.where(real, logits, _NEVER), [[0, 0], [0, 1], [0, 0]]
        total = ops.logsumexp(ops.pad(logits, one_more, constant_values=_NEVER), axis=1)
        return ops.where(count > 0, total - ops.log(ops.maximum(count, 1)), 0.0)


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
