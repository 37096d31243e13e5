"""Finding a model's blocks, token embeddings and head, by their classes and their structure."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.layers import LayerDrop, TiedEmbedding
from keras_unidrop.patching.parts import (
    Block,
    BlockLayout,
    Layer,
    LinearMap,
    attention_layout,
    block_layout,
    dropout_rate,
    highest_rate,
    part,
    paths,
    second_maps,
    walk,
    widths,
)
from keras_unidrop.utils.keras_internals import GraphNode, graph_nodes, sublayers

_NORMS = keras.layers.LayerNormalization, keras.layers.RMSNormalization


@dataclasses.dataclass
class Structure:
    """What was found in a model, or named by the user."""

    blocks: list[Block]
    unknown: list[Layer]
    embeddings: list[Layer]
    heads: list[LinearMap]
    paths: dict[int, str]
    embedding_sides: list[str] | None = None  # For each call, if a functional graph shows it.
    fixed_sides: dict[int, str] = dataclasses.field(default_factory=dict)  # By a table's `id`.

    @property
    def is_encoder_decoder(self) -> bool:
        """Whether it has blocks of both kinds."""
        return len({block.is_decoder for block in self.blocks}) == 2

    def name(self, layer: Layer) -> str:
        """Returns a layer's path in the model."""
        return self.paths.get(id(layer), layer.name)


def find_structure(
    model: keras.Model, blocks: Sequence[Layer], embeddings: Sequence[Layer], heads: Sequence[Layer]
) -> Structure:
    """Finds what the user has not named."""
    found = find_blocks(model, blocks)
    unknown = unknown_attentions(model)
    structure = Structure(found, unknown, [*embeddings], [*map(LinearMap, heads)], paths(model))
    if not any(block.attentions for block in found):
        kinds = ", ".join(sorted({type(layer).__name__ for layer in unknown}))
        raise InputError(
            f"'{model.name}' has no attention layer that UniDrop knows"
            + (f". Describe its {kinds} with ud.patching.register_attention." if kinds else ".")
        )
    most = 2 if structure.is_encoder_decoder else 1
    structure.embeddings = structure.embeddings or find_embeddings(model, most)
    structure.embedding_sides = FunctionalGraph(model).embedding_sides(structure.embeddings, found)
    structure.fixed_sides = sides_by_owner(model, structure.embeddings, found)
    automatic = find_heads(model, found)
    own_rates = {id(head.layer): head.own_rate for head in automatic}
    structure.heads = [LinearMap(h, own_rates.get(id(h), 0.0)) for h in heads] or automatic
    return structure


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


class _Residual(NamedTuple):
    """`stream + branch(stream)`: the sum's node, and the branch's nodes in the order of calling."""

    stream: Any
    total: GraphNode
    branch: list[GraphNode]

    @property
    def attentions(self) -> list[GraphNode]:
        return [node for node in self.branch if attention_layout(node.operation)]


class FunctionalGraph:
    """Finds blocks and the head among operations, where they are not layers of their own.

    Only a functional or sequential model has a graph. For any other layer, this is empty.
    """

    def __init__(self, model: Layer) -> None:
        self._model = model
        self._nodes = graph_nodes(model)
        self._producers = {id(tensor): node for node in self._nodes for tensor in node.outputs}
        self._consumers = collections.defaultdict(list)
        for node in self._nodes:
            for key in {id(tensor) for tensor in node.inputs}:
                self._consumers[key].append(node)
        self._calls = collections.Counter(id(node.operation) for node in self._nodes)

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def blocks(self) -> Iterator[Block]:
        """Yields each run of residual attentions with the feed-forward network that follows."""
        residuals = {id(found.stream): found for found in map(self._residual, self._nodes) if found}
        taken: set[int] = set()
        for first in residuals.values():
            if not first.attentions or id(first.stream) in taken:
                continue
            chain, is_post_norm = [first], id(first.total.outputs[0]) not in residuals
            while chain[-1].attentions:
                following = residuals.get(id(self._end(chain[-1], is_post_norm).outputs[0]))
                if following is None or any(map(_is_self_attention, following.attentions)):
                    break
                chain.append(following)
            taken |= {id(residual.stream) for residual in chain}
            yield self._block(chain, self._end(chain[-1], is_post_norm))

    def _residual(self, node: GraphNode) -> _Residual | None:
        if not _is_sum(node):
            return None
        for stream, tensor in (node.inputs, node.inputs[::-1]):
            branch: list[GraphNode] = []
            while tensor is not stream:
                earlier = self._producers.get(id(tensor))
                if earlier is None or _is_sum(earlier):
                    break
                branch.insert(0, earlier)
                tensor = earlier.main_input
            if tensor is stream and branch:
                return _Residual(stream, node, branch)
        return None

    def _end(self, residual: _Residual, is_post_norm: bool) -> GraphNode:
        """Returns the node that gives a sub-layer's output: its sum, or the norm after that."""
        users = self._consumers[id(residual.total.outputs[0])]
        has_norm = is_post_norm and len(users) == 1 and isinstance(users[0].operation, _NORMS)
        return users[0] if has_norm else residual.total

    def _block(self, chain: list[_Residual], last: GraphNode) -> Block:
        first = chain[0]
        attentions = [node.operation for residual in chain for node in residual.attentions]
        network = [] if chain[-1].attentions else _layers_in(chain[-1].branch)
        outputs = [
            LinearMap(
                layer,
                dropout_rate(network[network.index(layer) - 1]),
                highest_rate(network[network.index(layer) :]),
            )
            for layer in second_maps(network, first.stream.shape[-1])
        ]
        block = Block(
            attentions[0],
            attentions,
            outputs,
            own_residual=highest_rate(node.operation for node in first.branch),
            is_decoder=len(attentions) > 1,
        )
        if self._calls[id(first.total.operation)] == self._calls[id(last.operation)] == 1:
            block.entry = first.total.operation, int(first.total.inputs[1] is first.stream)
            block.exit = last.operation
        return block

    def embedding_sides(self, embeddings: list[Layer], blocks: list[Block]) -> list[str] | None:
        """Returns "source" or "target" for each call of an embedding, in the order of calling.

        The source's is what reaches an encoder. `None` if a subclassed part hides that.
        """
        stacks = {id(a): block.is_decoder for block in blocks for a in block.attentions}

        def stacks_in(node: GraphNode) -> set[bool]:
            return {stacks[id(each)] for each in _layers_in([node]) if id(each) in stacks}

        feeds_encoder: set[int] = set()
        for node in reversed(self._nodes):
            if False in stacks_in(node) or feeds_encoder & set(map(id, node.outputs)):
                feeds_encoder |= set(map(id, [*node.inputs, *node.outputs]))
        sides: list[str] = []
        for node in self._nodes:
            embeds = any(each in embeddings for each in _layers_in([node]))
            if not embeds or _table_that_gives_logits(node):
                continue
            if len(stacks_in(node)) < 2:
                sides.append("source" if id(node.outputs[0]) in feeds_encoder else "target")
            elif inner := FunctionalGraph(node.operation).embedding_sides(embeddings, blocks):
                sides += inner
            else:
                return None
        return sides or None

    def heads(self) -> list[LinearMap] | None:
        """Returns the last linear map before each output, or `None` unless each has one."""
        found = [self._head(tensor) for tensor in keras.tree.flatten(self._model.outputs)]
        return None if None in found else [head for heads in found for head in heads or ()]

    def _head(self, tensor: Any) -> list[LinearMap] | None:
        while node := self._producers.get(id(tensor)):
            layer = node.operation
            if inner := FunctionalGraph(layer):
                return inner.heads()
            if widths(layer):
                before = self._producers.get(id(node.main_input))
                return [LinearMap(layer, dropout_rate(before and before.operation))]
            if table := _table_that_gives_logits(node):
                return [LinearMap(table)]
            if len(node.inputs) > 1 or getattr(layer, "weights", None):
                break
            tensor = node.main_input  # Past an activation, a cast or a reshape.
        return None


def _table_that_gives_logits(node: GraphNode) -> Layer | None:
    """Returns the embedding that a node calls with `reverse=True`, as a language model's does."""
    if node.keywords.get("reverse"):
        return node.operation
    table = getattr(node.operation, "token_embedding", None)  # As in keras-hub's MaskedLMHead.
    size = getattr(table, "input_dim", None)
    return table if size and node.outputs[0].shape[-1] == size else None


def _is_sum(node: GraphNode) -> bool:
    # The class of `a + b` is not public, and has the name of the layer.
    return type(node.operation).__name__ == "Add" and len(node.inputs) == 2


def _is_self_attention(node: GraphNode) -> bool:
    floats = [tensor for tensor in node.inputs if keras.backend.is_float_dtype(tensor.dtype)]
    return all(tensor is node.main_input for tensor in floats)


def _layers_in(nodes: list[GraphNode]) -> list[Layer]:
    operations = [node.operation for node in nodes]
    return [
        layer for each in operations if isinstance(each, keras.layers.Layer) for layer in walk(each)
    ]
