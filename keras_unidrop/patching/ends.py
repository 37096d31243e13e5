"""Finding a model's two ends: its token embeddings and its head."""

import re

import keras

from keras_unidrop.layers import TiedEmbedding
from keras_unidrop.patching.blocks import attention_width
from keras_unidrop.patching.functional_graph import Graph
from keras_unidrop.patching.parts import Block, Layer, LinearMap, walk, widths

_NOT_FOR_TOKENS = re.compile(r"(^|_)(pos|segment|type)")


def find_embeddings(model: keras.Model, most: int) -> list[Layer]:
    """Returns the token embeddings, or none if there are more candidates than `most`."""
    layers = list(walk(model))
    others = {
        id(value)
        for layer in layers
        for name, value in _attributes(layer).items()
        if _NOT_FOR_TOKENS.search(name.lower())
    }
    found = [
        layer
        for layer in layers
        if isinstance(layer, keras.layers.Embedding | TiedEmbedding)
        and id(layer) not in others
        and not _NOT_FOR_TOKENS.search(layer.name.lower())
    ]
    return found if len(found) <= most else []


def sides_by_owner(model: keras.Model, tables: list[Layer], blocks: list[Block]) -> dict[int, str]:
    """Maps the `id` of a table that lies inside the encoder, or the decoder, to its side."""
    stacks = {id(each): block.is_decoder for block in blocks for each in block.attentions}
    owners: dict[int, set[bool]] = {id(table): set() for table in tables}
    for layer in walk(model):
        inside = set(map(id, walk(layer)))
        if len(kinds := {stacks[key] for key in inside & stacks.keys()}) == 1:
            for key in inside & owners.keys():
                owners[key] |= kinds
    has_two = len(tables) == 2  # One table serves both sides, wherever it lies.
    return {
        k: "target" if True in v else "source" for k, v in owners.items() if has_two and len(v) == 1
    }


def _attributes(layer: Layer) -> dict[str, Layer]:
    # On the torch backend, a layer keeps its sub-layers as a module's children.
    children = layer.named_children() if hasattr(layer, "named_children") else ()
    return {**vars(layer), **dict(children)}


def find_heads(model: keras.Model, blocks: list[Block]) -> list[LinearMap]:
    """Returns the linear maps that give the outputs, or none if they cannot be told."""
    in_blocks = {id(layer) for block in blocks for a in block.attentions for layer in walk(a)}
    in_blocks |= {id(each.layer) for block in blocks for each in block.feed_forward_outputs}
    if graph := Graph(model):
        return [head for head in graph.heads() or [] if id(head.layer) not in in_blocks]
    # A subclassed model has no graph. Its head is the one map whose output nothing else reads.
    maps = {id(layer): (layer, own) for layer in walk(model) if (own := widths(layer))}
    read = {own[0] for _, own in maps.values()}
    read |= {attention_width(attention) for block in blocks for attention in block.attentions}
    last = [
        layer for key, (layer, own) in maps.items() if key not in in_blocks and own[1] not in read
    ]
    return [LinearMap(last[0])] if len(last) == 1 else []
