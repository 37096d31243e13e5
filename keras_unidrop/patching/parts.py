"""The parts of a Transformer, and how to tell them among plain Keras layers."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import keras

from keras_unidrop.layers import FeatureDropout
from keras_unidrop.patching.layer_tables import attention_layout
from keras_unidrop.utils.keras_internals import sublayers

Layer = Any  # A Keras layer, or in a functional graph also a bare operation such as `+`.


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
