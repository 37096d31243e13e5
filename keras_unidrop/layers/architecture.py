"""The choices in which families of Transformers differ, and the parts that follow from them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.layers.attention import MultiHeadAttention
from keras_unidrop.layers.embeddings import PositionEmbedding, TiedEmbedding
from keras_unidrop.layers.feed_forward import FeedForward
from keras_unidrop.utils import checks

# The fields that a block takes as arguments, and those that it takes in its `architecture`.
_BLOCK_ARGUMENTS = "normalize_first", "layer_norm_epsilon", "activation", "use_bias"
FURTHER_BLOCK_FIELDS = (
    *("rms_norm", "first_norm", "gated", "head_dim"),
    *("scale_scores", "rotary_base", "local_reach"),
)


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
        tied_embedding: Whether the token table is of the kind that can give the logits too.
        num_types: The rows of a table that tells a pair's sentences apart, or 0 for none.
        normalize_embeddings: Whether a norm follows the embeddings' sum.
        rms_norm: Whether the norms only scale, and do not subtract the mean.
        first_norm: With `normalize_first`, whether the first attention has a norm too.
        gated: Whether a second linear map multiplies the feed-forward networks' activations.
        head_dim: A head's width, if that is not the model's over the number of heads.
        scale_scores: Whether attention divides its scores by the root of that width.
        sinusoids: Their layout (see `PositionEmbedding`), or `None` to add no positions.
        relative_buckets: Above 0, each stack has a `RelativePositionBias` with so many buckets.
        relative_distance: Its `max_distance`.
        rotary_base: The base of self-attention's rotary positions, or `None` for none.
        local_layers: The layers in which self-attention is local, counted from 0.
        local_reach: How far a position sees in those.
        local_rotary_base: Their `rotary_base`.
        scale_embeddings: Whether a tied table's embeddings are multiplied by the width's root.
        scale_logits: Whether the logits are divided by it.
        untied_output: Whether a translator's logits come from a table of their own.
        logit_bias: Whether they have a bias.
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
    rms_norm: bool = False
    first_norm: bool = True
    gated: bool = False
    head_dim: int | None = None
    scale_scores: bool = True
    sinusoids: str | None = "interleaved"
    relative_buckets: int = 0
    relative_distance: int = 128
    rotary_base: float | None = None
    local_layers: Sequence[int] = ()
    local_reach: int | None = None
    local_rotary_base: float | None = None
    scale_embeddings: bool = True
    scale_logits: bool = False
    untied_output: bool = False
    logit_bias: bool = False

    def __post_init__(self) -> None:
        checks.check_flag("normalize_first", self.normalize_first)
        checks.check_flag("use_bias", self.use_bias)
        checks.check_number("layer_norm_epsilon", self.layer_norm_epsilon)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **fixed: Any) -> Self:
        """Picks the fields out of a model's or a block's arguments, and its `architecture`.

        `fixed` are its defaults for those that it has no argument for.
        """
        fields = {field.name for field in dataclasses.fields(cls)}
        own = {name: arguments[name] for name in arguments.keys() & fields}
        further = dict(arguments.get("architecture") or {})
        for name in further.keys() - (fields - own.keys()):
            raise InputError(f"`architecture` has {name!r}, which is an argument or is not known.")
        return cls(**{**fixed, **own, **further})

    def of_layer(self, index: int) -> Self:
        """Returns what holds for one layer of a stack."""
        is_local = index in self.local_layers
        return dataclasses.replace(
            self,
            first_norm=self.first_norm or index > 0,
            local_reach=self.local_reach if is_local else None,
            rotary_base=self.local_rotary_base if is_local else self.rotary_base,
        )

    def block_arguments(self) -> dict[str, Any]:
        """Returns the fields that `TransformerEncoder` and `TransformerDecoder` take."""
        own = {name: getattr(self, name) for name in FURTHER_BLOCK_FIELDS}
        further = {name: v for name, v in own.items() if v != getattr(Architecture, name)}
        arguments = {name: getattr(self, name) for name in _BLOCK_ARGUMENTS}
        return {**arguments, "architecture": further} if further else arguments

    def attention(self, num_heads: int, is_self: bool, **options: Any) -> MultiHeadAttention:
        """Returns a block's self-attention or cross-attention."""
        if is_self:
            options |= {"rotary_base": self.rotary_base, "reach": self.local_reach}
        options |= {"use_bias": self.use_bias, "scale_scores": self.scale_scores}
        return MultiHeadAttention(num_heads, self.head_dim, **options)

    def norm(self, **options: Any) -> keras.layers.Layer:
        """Returns a norm over the last axis."""
        epsilon = self.layer_norm_epsilon
        if self.rms_norm:
            return keras.layers.RMSNormalization(epsilon=epsilon, **options)
        return keras.layers.LayerNormalization(epsilon=epsilon, center=self.use_bias, **options)

    def positions(self, **options: Any) -> PositionEmbedding:
        """Returns the layer that adds positions to the embeddings."""
        learned, length = self.learned_positions, self.max_positions
        return PositionEmbedding(
            learned=learned, max_length=length, sinusoids=self.sinusoids, **options
        )

    def feed_forward(self, intermediate_dim: int, **options: Any) -> FeedForward:
        """Returns a block's feed-forward network."""
        options |= {"activation": self.activation, "use_bias": self.use_bias, "gated": self.gated}
        return FeedForward(intermediate_dim, **options)

    def embedding(self, rows: int, width: int, seed: int | None, **options: Any) -> Any:
        """Returns a table for tokens or types. It makes no Keras mask: segment ids mark padding."""
        if self.tied_embedding:
            return TiedEmbedding(
                rows, width, mask_zero=False, scale=self.scale_embeddings, seed=seed, **options
            )
        initializer = keras.initializers.RandomNormal(stddev=width**-0.5, seed=seed)
        return keras.layers.Embedding(rows, width, initializer, **options)
