"""Finding blocks and the head in a functional graph, where they are not layers of their own."""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras

from keras_unidrop.patching.layer_tables import attention_layout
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
from keras_unidrop.utils.keras_internals import GraphNode, graph_nodes

_NORMS = keras.layers.LayerNormalization, keras.layers.RMSNormalization


class _Residual(NamedTuple):
    """`stream + branch(stream)`: the sum's node, and the branch's nodes in the order of calling."""

    stream: Any
    total: GraphNode
    branch: list[GraphNode]

    @property
    def attentions(self) -> list[GraphNode]:
        return [node for node in self.branch if attention_layout(node.operation)]


class FunctionalGraph:
    """A functional or sequential model's operations. Any other layer has none."""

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
