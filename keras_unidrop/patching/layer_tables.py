"""The layer classes whose insides `apply` knows."""

import dataclasses
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import keras

from keras_unidrop import layers
from keras_unidrop.errors import InputError
from keras_unidrop.utils import keras_internals


@dataclasses.dataclass(frozen=True)
class AttentionLayout:
    """The names of an attention layer's attributes. `register_attention` documents them.

    Attributes:
        own_rates: The attributes that hold its own rates, by field of `UniDropConfig`.
        fused_unless: An attribute that must be above 0, or the attention weights are never made.
    """

    query: str
    key: str
    value: str
    output: str
    weights_dropout: str | None = None
    num_heads: str | None = None
    own_rates: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fused_unless: str | None = None


@dataclasses.dataclass(frozen=True)
class BlockLayout:
    """What cannot be told from a block's structure. `register_block` documents it."""

    is_decoder: bool | Callable[[Any], bool] = False
    feed_forward_output: str | None = None
    activation_dropout: str | None = None


# A class of keras-hub, which is optional, stands here as "keras_hub.<its name>".
_ATTENTIONS: dict[type | str, AttentionLayout] = {
    keras.layers.MultiHeadAttention: AttentionLayout(**keras_internals.MULTI_HEAD_ATTENTION),
    keras.layers.GroupQueryAttention: AttentionLayout(**keras_internals.GROUP_QUERY_ATTENTION),
    "keras_hub.T5MultiHeadAttention": AttentionLayout(**keras_internals.T5_ATTENTION),
    layers.MultiHeadAttention: AttentionLayout(
        *("query_dense", "key_dense", "value_dense", "output_dense", "drop_weights", "num_heads"),
        own_rates={"qkv": "qkv_dropout", "head": "head_dropout"},
    ),
}
_BLOCKS: dict[type | str, BlockLayout] = {
    "keras_hub.TransformerEncoder": BlockLayout(),
    "keras_hub.TransformerDecoder": BlockLayout(is_decoder=True),
    "keras_hub.T5TransformerLayer": BlockLayout(
        operator.attrgetter("is_decoder"), **keras_internals.T5_BLOCK
    ),
    layers.TransformerEncoder: BlockLayout(False, None, "feed_forward.drop_activations"),
    layers.TransformerDecoder: BlockLayout(True, None, "feed_forward.drop_activations"),
}


def register_attention(
    layer_class: type,
    *,
    query: str,
    key: str,
    value: str,
    output: str,
    weights_dropout: str | None = None,
    num_heads: str | None = None,
) -> None:
    """Teaches `apply` an attention layer and its subclasses. Each argument names an attribute.

    Args:
        layer_class: The class.
        query: The layer that projects the queries. FD-3 acts on its output.
        key: The same for the keys.
        value: And for the values.
        output: The layer that projects the heads' outputs. DropHead acts on its input.
        weights_dropout: A layer that the attention weights pass through after the softmax, such
            as a `Dropout` of any rate. FD-1 needs it.
        num_heads: The number of heads. DropHead needs it.
    """
    layout = AttentionLayout(query, key, value, output, weights_dropout, num_heads)
    _ATTENTIONS[_checked(layer_class)] = layout


def register_block(
    layer_class: type, *, is_decoder: bool = False, feed_forward_output: str | None = None
) -> None:
    """Teaches `apply` a layer that LayerDrop may replace by its first argument.

    Args:
        layer_class: The class.
        is_decoder: Whether it takes the rate `decoder_layer` rather than `encoder_layer`.
        feed_forward_output: The attribute that holds the feed-forward network's second linear
            map. FD-2 acts on its input. By default it is found by its shape.
    """
    _BLOCKS[_checked(layer_class)] = BlockLayout(is_decoder, feed_forward_output)


def attention_layout(layer: Any) -> AttentionLayout | None:
    """Returns the entry for a layer's class, or for its nearest base class that has one."""
    return _look_up(_ATTENTIONS, layer)


def block_layout(layer: Any) -> BlockLayout | None:
    """Returns the layout registered for this block's class, or for its nearest base class."""
    return _look_up(_BLOCKS, layer)


def part(layer: Any, attribute: str | None) -> Any:
    """Returns what an entry names, or `None` for no name. The name may hold dots."""
    try:
        return attribute and operator.attrgetter(attribute)(layer)
    except AttributeError:
        raise InputError(
            f"'{layer.name}' ({type(layer).__name__}) has no attribute {attribute!r}. Build the "
            "model before `apply`, or correct the class's entry with ud.patching.register_attention"
            " or register_block."
        ) from None


Entry = TypeVar("Entry")


def _look_up(table: Mapping[type | str, Entry], layer: Any) -> Entry | None:
    for kind in type(layer).__mro__:
        for key in (kind, f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            if key in table:
                return table[key]
    return None


def _checked(layer_class: Any) -> type:
    if not (isinstance(layer_class, type) and issubclass(layer_class, keras.layers.Layer)):
        raise InputError(f"`layer_class` must be a Keras layer's class. Received: {layer_class!r}")
    return layer_class
