"""The choices in which families of Transformers differ, and the parts that follow from them."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import keras

from keras_unidrop.layers.embeddings import PositionEmbedding, TiedEmbedding
from keras_unidrop.layers.feed_forward import FeedForward
from keras_unidrop.utils import checks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """What kind of Transformer to build, whatever its size. The defaults are Vaswani et al.'s.

    Each kind of part is made in one method, which takes a layer's `name`, `dtype` and, where it
    has random weights, `seed`. So another norm, say, is a field and a branch in `norm`.

    Attributes:
        normalize_first: Whether norms stand before each sub-layer and after the last layer,
            rather than after each residual sum.
        layer_norm_epsilon: The norms' epsilon.
        learned_positions: Whether positions come from a learned table rather than sinusoids.
        max_positions: That table's length.
        activation: The feed-forward networks' activation.
        use_bias: Whether the linear maps and the norms have biases.
        tied_embedding: Whether the token table also gives the logits. It is then scaled.
        num_types: The rows of a table that tells a pair's sentences apart, or 0 for none.
        normalize_embeddings: Whether a norm follows the embeddings' sum.
    """

    normalize_first: bool = False
    layer_norm_epsilon: float = 1e-5
    learned_positions: bool = False
    max_positions: int = 512
    activation: str | Callable = "relu"
    use_bias: bool = True
    tied_embedding: bool = True
    num_types: int = 0
    normalize_embeddings: bool = False

    def __post_init__(self) -> None:
        checks.check_flag("normalize_first", self.normalize_first)
        checks.check_flag("use_bias", self.use_bias)
        checks.check_number("layer_norm_epsilon", self.layer_norm_epsilon)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **fixed: Any) -> Self:
        """Picks the fields out of a model's arguments. `fixed` are those that it does not take."""
        names = arguments.keys() & {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: arguments[name] for name in names}, **fixed)

    def block_arguments(self) -> dict[str, Any]:
        """Returns the fields that `TransformerEncoder` and `TransformerDecoder` take."""
        names = "normalize_first", "layer_norm_epsilon", "activation", "use_bias"
        return {name: getattr(self, name) for name in names}

    def norm(self, **options: Any) -> keras.layers.Layer:
        """Returns a norm over the last axis."""
        epsilon = self.layer_norm_epsilon
        return keras.layers.LayerNormalization(epsilon=epsilon, center=self.use_bias, **options)

    def positions(self, **options: Any) -> PositionEmbedding:
        """Returns the layer that adds positions to the embeddings."""
        learned, length = self.learned_positions, self.max_positions
        return PositionEmbedding(learned=learned, max_length=length, **options)

    def feed_forward(self, intermediate_dim: int, **options: Any) -> FeedForward:
        """Returns a block's feed-forward network."""
        return FeedForward(
            intermediate_dim, activation=self.activation, use_bias=self.use_bias, **options
        )

    def embedding(self, rows: int, width: int, seed: int | None, **options: Any) -> Any:
        """Returns a table for tokens or types. It makes no Keras mask: segment ids mark padding."""
        if self.tied_embedding:
            return TiedEmbedding(rows, width, mask_zero=False, seed=seed, **options)
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5, seed=seed)
        return keras.layers.Embedding(rows, width, initializer, **options)
