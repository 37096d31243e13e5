"""Finding the blocks that LayerDrop may skip, where each begins and ends, and its stack."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import keras

from keras_unidrop.patching.discovery import Attention, FeedForward
from keras_unidrop.patching.parts import Layer, block_layout
from keras_unidrop.patching.trace import Call, Value, ancestors, closure


class Span(NamedTuple):
    """A stretch of the residual stream: from `stream`, an input of `entry`, to `exit`'s output."""

    entry: Call
    stream: Value
    exit: Call

    @property
    def is_one_layer(self) -> bool:
        """Whether one layer holds all of it."""
        return self.entry is self.exit and bool(self.entry.children)

    @property
    def argument(self) -> tuple[str, int]:
        """The name of the entry's argument that holds the stream, and its place in there."""
        return next(
            (name, place)
            for name, value in self.entry.arguments.items()
            for place, each in enumerate(keras.tree.flatten(value))
            if each is self.stream.tensor
        )

    @property
    def members(self) -> list[Call]:
        """The calls with weights that lie between the ends, and beside them."""
        if self.is_one_layer:
            return [self.entry]
        after = closure(self.stream.steps(), lambda step: step.users)
        inside = ancestors(self.exit.walk()).intersection(after) - ancestors(self.stream.steps())
        beside = next(self.entry.parents()).children
        weighted = (call for call in beside if getattr(call.layer, "weights", None))
        return [call for call in weighted if inside.intersection(call.walk())]


@dataclasses.dataclass(eq=False)
class Block:
    """Self-attention, with the attention to another sequence and the networks that follow it.

    Attributes:
        attentions: Empty if the block mixes its positions in a way that was not recognised.
        span: What LayerDrop skips, or `None` if the ends were not found.
        is_decoder: Whether it is causal, or attends both to its own sequence and to another.
    """

    attentions: list[Attention]
    networks: list[FeedForward]
    span: Span | None
    is_decoder: bool

    @property
    def first(self) -> Call:
        """A call by which to order it among the others."""
        return self.span.entry if self.span else self.attentions[0].steps[0]


def common_parents(steps: Sequence[Call]) -> list[Call]:
    """Returns the calls that hold all the steps, from the inside out."""
    others = [set(step.parents()) for step in steps[1:]]
    return [call for call in steps[0].parents() if all(call in each for each in others)]


def find_blocks(
    root: Call, attentions: list[Attention], networks: list[FeedForward], named: Sequence[Layer]
) -> list[Block]:
    """Returns blocks that hold each attention once. `named` are known to be blocks."""
    finder = _Finder(attentions, networks)
    for call in root.walk():
        if any(call.layer is layer for layer in named) or block_layout(call.layer):
            finder.take_whole(call)
    for attention in attentions:
        finder.take_smallest_layer(attention)
    for attention in attentions:
        finder.take_chain(attention)
    for network in networks:
        finder.take_without_attention(network)
    order = {call: place for place, call in enumerate(root.walk())}
    return sorted(finder.blocks, key=lambda block: order[block.first])


class _Finder:
    def __init__(self, attentions: list[Attention], networks: list[FeedForward]) -> None:
        self.blocks: list[Block] = []
        self._parts: list[Attention | FeedForward] = [*attentions, *networks]
        self._around = {each: common_parents(each.steps) for each in self._parts}
        self._taken: set[Attention | FeedForward] = set()

    @functools.cached_property
    def _depths(self) -> dict[Attention | FeedForward, int]:
        """How many steps lead to each part. Only a model whose blocks are no layers needs it."""
        return {each: len(ancestors(each.steps)) for each in self._parts}

    def _inside(self, call: Call) -> list[Attention | FeedForward]:
        return [each for each in self._parts if call in self._around[each]]

    def _add(self, parts: list[Attention | FeedForward], span: Span | None) -> None:
        attentions = [each for each in parts if isinstance(each, Attention)]
        networks = [each for each in parts if isinstance(each, FeedForward)]
        if layout := span and block_layout(span.exit.layer):
            is_decoder = layout.is_decoder
        elif attentions:
            has_both = len({each.is_cross for each in attentions}) == 2
            is_decoder = has_both or any(each.is_causal for each in attentions)
        else:
            is_decoder = {block.is_decoder for block in self.blocks} == {True}
        self.blocks.append(Block(attentions, networks, span, is_decoder))
        self._taken.update(parts)

    def take_whole(self, call: Call) -> None:
        if not self._taken.intersection(inside := self._inside(call)):
            stream = _residual_input(call) or (_shaped_like_output(call) or call.inputs)[0]
            self._add(inside, Span(call, stream, call))

    def take_smallest_layer(self, attention: Attention) -> None:
        """Takes the smallest layer that holds the attention and a network, if that is one block."""
        for call in self._around[attention] if attention not in self._taken else ():
            inside = self._inside(call)
            if sum(isinstance(each, Attention) and not each.is_cross for each in inside) > 1:
                return
            if any(isinstance(each, FeedForward) for each in inside):
                if call.parent and _shaped_like_output(call) and not _embeds(call):
                    self.take_whole(call)
                return

    def take_chain(self, first: Attention) -> None:
        """Takes sub-layers that follow each other, where no layer holds just one block."""
        if first in self._taken:
            return
        chain: list[Attention | FeedForward] = [first]
        while isinstance(chain[-1], Attention) and (following := self._after(chain[-1])):
            chain.append(following)
        spans = [self._sublayer(each, chain) for each in chain]
        start, end = spans[0], spans[-1]
        if start is None or end is None or start.entry.parent is not end.exit.parent:
            self._add(chain, None)
            return
        is_post_norm = not start.exit.children and _norm_after(start.exit)
        last = (_norm_after(end.exit) if is_post_norm else None) or end.exit
        self._add(chain, start._replace(exit=last))

    def take_without_attention(self, network: FeedForward) -> None:
        """Takes the largest residual layer that holds this network and no other part."""
        own = [call for call in self._around[network] if self._inside(call) == [network]]
        for call in reversed(own):
            if call.parent and not _embeds(call) and _residual_input(call):
                self.take_whole(call)

    def _after(self, attention: Attention) -> Attention | FeedForward | None:
        """Returns the next sub-layer, unless that begins a new block."""
        last = attention.steps[-1]
        reached = set(closure([last], lambda step: step.users))
        later = [each for each in self._parts if each.steps[0] in reached]
        nearest = min(later, key=self._depths.__getitem__, default=None)
        is_new = isinstance(nearest, Attention) and (attention.is_cross or not nearest.is_cross)
        return None if is_new or nearest in self._taken else nearest

    def _sublayer(self, part: Attention | FeedForward, chain: list) -> Span | None:
        """Returns the residual connection around a sub-layer: a layer that has it, or a sum."""
        for call in self._around[part]:
            is_own = call.parent and set(self._inside(call)) <= set(chain) and not _embeds(call)
            if is_own and (stream := _residual_input(call)):
                return Span(call, stream, call)
        step, before = part.steps[-1], ancestors(part.steps[:1])
        while len(step.users) == 1 and (user := step.users[0]).kind in ("other", "dropout"):
            # The class of `a + b` in a functional graph is not public, and has the layer's name.
            if type(user.layer).__name__ == "Add":
                streams = [value for value in user.inputs if before.issuperset(value.steps())]
                return Span(user, streams[0], user) if len(streams) == 1 else None
            step = user
        return None


def _shaped_like_output(call: Call) -> list[Value]:
    return [value for value in call.inputs if value.shape == call.outputs[0].shape]


def _embeds(call: Call) -> bool:
    """Whether it looks up ids that it is given, as a table of relative positions does not."""
    tables = (each for each in call.walk() if each.kind == "table" and each.sources)
    return any(table.outputs[0].shape == call.outputs[0].shape for table in tables)


def _residual_input(call: Call) -> Value | None:
    """Returns the input that reaches a call's output past all linear maps."""

    def sources(value: Value) -> list[Value]:
        if value in call.inputs:
            return []
        if value.step:
            return value.step.inputs if value.step.kind in ("other", "dropout") else []
        return value.sources

    reached = closure(call.outputs[:1], sources)
    alike = _shaped_like_output(call)
    return next((value for value in alike if value in reached and value.is_float), None)


def _norm_after(step: Call) -> Call | None:
    norms = keras.layers.LayerNormalization, keras.layers.RMSNormalization
    is_alone = len(step.users) == 1 and step.users[0].parent is step.parent
    return step.users[0] if is_alone and isinstance(step.users[0].layer, norms) else None
