"""The parts of a Transformer: the layer classes that `apply` knows, and how to tell others."""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import keras

from keras_unidrop import layers
from keras_unidrop.errors import InputError
from keras_unidrop.layers import FeatureDropout
from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.keras_internals import sublayers

Layer = Any  # A Keras layer, or in a functional graph also a bare operation such as `+`.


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
        key: The layer that projects the keys.
        value: The layer that projects the values.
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


class LinearMap(NamedTuple):
    """A linear layer, with the model's own dropout rate on its input and, if known, its output."""

    layer: Layer
    own_rate: float = 0.0
    own_output_rate: float | None = None


@dataclasses.dataclass
class Block:
    """Attention and a feed-forward network.

    Attributes:
        layer: What it is named after.
        attentions: Its attention layers.
        feed_forward_outputs: The second linear map of each feed-forward network.
        own_residual: The rate of its own dropout on the sub-layers' outputs.
        is_decoder: Whether it takes the decoder's LayerDrop rate.
        entry: An operation, and which of its tensor arguments is the block's input.
        exit: The operation that gives its output. `None` if LayerDrop cannot skip it.
        own_layer_rate: The rate of a `LayerDrop` around it.
    """

    layer: Layer
    attentions: list[Layer]
    feed_forward_outputs: list[LinearMap]
    own_residual: float
    is_decoder: bool
    entry: tuple[Layer, int] | None = None
    exit: Layer | None = None
    own_layer_rate: float = 0.0


def walk(layer: Layer, into_attention: bool = True) -> Iterator[Layer]:
    """Yields a layer and all inside it, each once, in the order in which they were made."""
    seen, waiting = set(), [layer]
    while waiting:
        if id(current := waiting.pop()) not in seen:
            seen.add(id(current))
            yield current
            if into_attention or not attention_layout(current):
                waiting += sublayers(current)[::-1]


def paths(model: keras.Model) -> dict[int, str]:
    """Maps each layer's `id` to its name, after those of the layers around it."""
    found = {id(model): model.name}
    for parent in walk(model):
        prefix = "" if parent is model else f"{found[id(parent)]}/"
        for child in sublayers(parent):
            found.setdefault(id(child), prefix + child.name)
    return found


def widths(layer: Layer) -> tuple[int, int] | None:
    """Returns a linear map's input and output width. A convolution of width 1 is one too."""
    is_leaf = isinstance(layer, keras.layers.Layer) and layer.built and not sublayers(layer)
    shape = tuple(getattr(getattr(layer, "kernel", None), "shape", ())) if is_leaf else ()
    return shape[-2:] if len(shape) == 2 or (len(shape) == 3 and shape[0] == 1) else None


def dropout_rate(layer: Layer) -> float:
    """Returns the rate of an element-wise dropout, and 0 for any other layer."""
    return layer.rate if isinstance(layer, keras.layers.Dropout | FeatureDropout) else 0.0


def highest_rate(layers: Iterable[Layer]) -> float:
    """Returns the highest `dropout_rate`."""
    return max(map(dropout_rate, layers), default=0.0)


def second_maps(layers: Sequence[Layer], width: int | None) -> list[Layer]:
    """Returns the linear maps that lead back to `width` from where an earlier one led."""
    found: list[Layer] = []
    opened: list[tuple[int, int]] = []
    for layer in layers:
        if (own := widths(layer)) is None:
            continue
        # A gated network may make its inner features twice as wide, and then split them.
        closes = [(own[1], own[0] * times) in opened for times in (1, 2)]
        if any(closes) and width in (None, own[1]):
            found.append(layer)
            opened = []
        else:
            opened.append(own)
    return found
