"""Finding a model's blocks, token embeddings and head, by their classes and structure."""

import collections
import re
from collections.abc import Sequence

import keras

from keras_unidrop.layers import LayerDrop, TiedEmbedding
from keras_unidrop.patching.functional_graph import FunctionalGraph
from keras_unidrop.patching.layer_tables import BlockLayout, attention_layout, block_layout, part
from keras_unidrop.patching.parts import (
    Block,
    Layer,
    LinearMap,
    dropout_rate,
    highest_rate,
    second_maps,
    walk,
    widths,
)
from keras_unidrop.utils.keras_internals import sublayers


def find_blocks(model: keras.Model, named: Sequence[Layer]) -> list[Block]:
    """Returns blocks that hold each attention layer once. `named` are known to be blocks."""
    finder = _Finder(model, named)
    finder.visit(model)
    alone = [Block(layer, [layer], [], 0.0, False) for layer in finder.free_attentions(model)]
    return finder.blocks + alone


def unknown_attentions(model: keras.Model) -> list[Layer]:
    """Returns the layers that look like attention, and hold none that is in the table."""

    def looks_like_one(layer: Layer) -> bool:
        same_shape = collections.Counter(filter(None, map(widths, sublayers(layer))))
        has_projections = max(same_shape.values(), default=0) >= 3
        is_named_so = "attention" in type(layer).__name__.lower()
        return is_named_so or (has_projections and not isinstance(layer, keras.Model))

    return [
        layer
        for layer in walk(model, into_attention=False)
        if looks_like_one(layer)
        and not any(attention_layout(inner) for inner in walk(layer))
        and not any(looks_like_one(inner) for inner in [*walk(layer)][1:])
    ]


class _Finder:
    """Goes from the inside out, so that a block is the smallest layer that is a whole one."""

    def __init__(self, model: keras.Model, named: Sequence[Layer]) -> None:
        self.blocks: list[Block] = []
        self._model = model
        self._named = named
        self._taken: set[int] = set()  # The layers that belong to a block already.
        self._parents = {id(child): layer for layer in walk(model) for child in sublayers(layer)}

    def visit(self, layer: Layer) -> None:
        if attention_layout(layer) or id(layer) in self._taken:
            return
        layout = block_layout(layer)
        if layout or any(layer is each for each in self._named):
            self._add(self._whole_layer(layer, layout), is_skippable=True)
            return
        for child in sublayers(layer):
            self.visit(child)
        if not self.free_attentions(layer):
            return
        if graph := FunctionalGraph(layer):
            for block in graph.blocks():
                if not self._taken & set(map(id, block.attentions)):
                    self.blocks.append(block)
                    self._taken |= set(map(id, block.attentions))
            return
        block = self._whole_layer(layer, None)
        if block.feed_forward_outputs:
            # With several networks, or with the embeddings, it is more than one block.
            holds_more = any(isinstance(each, keras.layers.Embedding) for each in walk(layer))
            is_one = len(block.feed_forward_outputs) == 1 and not holds_more
            block.is_decoder &= is_one
            self._add(block, is_skippable=is_one and layer is not self._model)

    def free_attentions(self, layer: Layer) -> list[Layer]:
        return [each for each in self._free(layer) if attention_layout(each)]

    def _free(self, layer: Layer) -> list[Layer]:
        return [each for each in walk(layer, into_attention=False) if id(each) not in self._taken]

    def _whole_layer(self, layer: Layer, layout: BlockLayout | None) -> Block:
        inside, attentions = self._free(layer), self.free_attentions(layer)
        is_decoder = layout.is_decoder if layout else len(attentions) > 1
        is_known, layout = layout is not None, layout or BlockLayout()
        if layout.feed_forward_output:
            maps = [part(layer, layout.feed_forward_output)]
        else:
            maps = second_maps(inside, attention_width(attentions[0]) if attentions else None)
        inner_dropouts = [part(layer, layout.activation_dropout) or self._before(m) for m in maps]
        dropouts = [each for each in inside if dropout_rate(each) and each not in inner_dropouts]
        # A home-made block's only dropout may just as well lie inside its feed-forward network.
        is_residual = is_known or len(dropouts) > 1
        return Block(
            layer,
            attentions,
            [LinearMap(m, dropout_rate(d)) for m, d in zip(maps, inner_dropouts, strict=True)],
            own_residual=highest_rate(dropouts) if is_residual else 0.0,
            is_decoder=is_decoder(layer) if callable(is_decoder) else is_decoder,
        )

    def _before(self, layer: Layer) -> Layer | None:
        """Returns the layer before this one, if they are in a `Sequential`."""
        parent = self._parents[id(layer)]
        index = parent.layers.index(layer) if isinstance(parent, keras.Sequential) else 0
        return parent.layers[index - 1] if index else None

    def _add(self, block: Block, is_skippable: bool) -> None:
        if is_skippable:
            block.entry, block.exit = (block.layer, 0), block.layer
        if isinstance(parent := self._parents.get(id(block.layer)), LayerDrop):
            block.own_layer_rate = parent.rate
        self.blocks.append(block)
        self._taken |= set(map(id, walk(block.layer)))


def attention_width(attention: Layer) -> int:
    """Returns the width of an attention layer's output."""
    layout = attention_layout(attention)
    assert layout is not None
    return part(attention, layout.output).kernel.shape[-1]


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
    if graph := FunctionalGraph(model):
        return [head for head in graph.heads() or [] if id(head.layer) not in in_blocks]
    # A subclassed model has no graph. Its head is the one map whose output nothing else reads.
    maps = {id(layer): (layer, own) for layer in walk(model) if (own := widths(layer))}
    read = {own[0] for _, own in maps.values()}
    read |= {attention_width(attention) for block in blocks for attention in block.attentions}
    last = [
        layer for key, (layer, own) in maps.items() if key not in in_blocks and own[1] not in read
    ]
    return [LinearMap(last[0])] if len(last) == 1 else []
