"""A model's layers and their names, and the classes that users have described by hand."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.utils.keras_internals import sublayers

Layer = Any  # A Keras layer, or in a functional graph also a bare operation such as `+`.


class AttentionLayout(NamedTuple):
    """The names of an attention layer's attributes. `register_attention` documents them."""

    query: str
    key: str
    value: str
    output: str
    weights_dropout: str | None
    num_heads: str | None


class BlockLayout(NamedTuple):
    """What a user has said of a block. `register_block` documents it."""

    is_decoder: bool
    feed_forward_output: str | None


_ATTENTIONS: dict[type, AttentionLayout] = {}
_BLOCKS: dict[type, BlockLayout] = {}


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
    """Describes an attention layer that `apply` cannot see through, and its subclasses.

    Each argument names an attribute.

    Args:
        layer_class: The class.
        query: The layer that projects the queries. FD-3 acts on its output.
        key: The layer that projects the keys.
        value: The layer that projects the values.
        output: The layer that projects the heads' outputs. DropHead acts on its input.
        weights_dropout: A layer that the attention weights pass through, such as a `Dropout` of
            any rate. Without a softmax, FD-1 needs it.
        num_heads: The number of heads. Without weights, DropHead needs it.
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
            map. FD-2 acts on its input. By default it is found by watching.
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
            f"'{layer.name}' ({type(layer).__name__}) has no attribute {attribute!r}. Correct its "
            "class's entry with ud.patching.register_attention or register_block."
        ) from None


Entry = TypeVar("Entry")


def _look_up(table: Mapping[type, Entry], layer: Any) -> Entry | None:
    return next((table[kind] for kind in type(layer).__mro__ if kind in table), None)


def _checked(layer_class: Any) -> type:
    if not (isinstance(layer_class, type) and issubclass(layer_class, keras.layers.Layer)):
        raise InputError(f"`layer_class` must be a Keras layer's class. Received: {layer_class!r}")
    return layer_class


def walk(layer: Layer) -> Iterator[Layer]:
    """Yields a layer and all inside it, each once, in the order in which they were made."""
    seen, waiting = set(), [layer]
    while waiting:
        if id(current := waiting.pop()) not in seen:
            seen.add(id(current))
            yield current
            waiting += sublayers(current)[::-1]


def paths(model: keras.Model) -> dict[int, str]:
    """Maps each layer's `id` to its name, after those of the layers around it."""
    found = {id(model): model.name}
    for parent in walk(model):
        prefix = "" if parent is model else f"{found[id(parent)]}/"
        for child in sublayers(parent):
            found.setdefault(id(child), prefix + child.name)
    return found
