"""Finding attention, feed-forward networks, the head and the model's own dropouts in a trace."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from keras import ops

from keras_unidrop.patching.parts import attention_layout, part
from keras_unidrop.patching.trace import Call, ancestors, origins, readers


@dataclasses.dataclass(eq=False)
class Attention:
    """One use of attention.

    Attributes:
        weights: The steps that give its weights: one, or one for each head.
        scoring: The linear maps that give its queries and keys.
        values: Those that give its values. A fused map is among both.
        output: The linear map that follows it, if any.
        heads: Their number, or 0 if it is unknown.
    """

    weights: list[Call]
    scoring: list[Call]
    values: list[Call]
    output: Call | None
    heads: int
    is_causal: bool

    @property
    def steps(self) -> list[Call]:
        """All its steps, each once."""
        last = [self.output] if self.output else []
        return [*dict.fromkeys([*self.scoring, *self.values, *self.weights, *last])]

    @property
    def is_cross(self) -> bool:
        """Whether its queries and its keys come from different sequences."""
        read = [frozenset(each.sources) for each in self.scoring]
        return not self.is_causal and len(set(read)) == len(read) > 1


@dataclasses.dataclass(eq=False)
class FeedForward:
    """A feed-forward network: one inner linear map, or two if it is gated, and the output's."""

    inner: list[Call]
    output: Call

    @property
    def steps(self) -> list[Call]:
        """Its linear maps."""
        return [*self.inner, self.output]


def find_attentions(root: Call) -> list[Attention]:
    """Returns each use of attention, in the order of running."""
    found: list[Attention] = []
    registered: set[Call] = set()
    for call in root.walk():
        if call in registered:
            continue
        if attention_layout(call.layer):
            found.append(_registered(call))
            registered |= set(call.walk())
        elif call.kind == "softmax" and (attention := _around(call, found)):
            if found and attention.output and found[-1].output is attention.output:
                found[-1] = _joined(found[-1], attention)  # Each head has its own maps.
            else:
                found.append(attention)
    return found


def _around(softmax: Call, earlier: list[Attention]) -> Attention | None:
    """Returns the attention that a softmax belongs to. A router's or a pooling's has none."""
    shape = softmax.outputs[0].shape
    scoring = [step for step in origins(softmax.sources) if step.kind == "map"]
    if len(shape) < 3 or not scoring or any(each.output in scoring for each in earlier):
        return None
    stream = ancestors(source for step in scoring for source in step.sources)
    # A mask or the positions may come from an earlier map, by way of its output's shape.
    scoring = [step for step in scoring if step not in stream]
    following = [step for step in readers(softmax) if step.kind == "map"]
    if not following:
        return None
    mixed = origins(following[0].sources)
    values = [step for step in mixed if step.kind == "map" and step not in stream]
    is_fused = scoring[0] in values
    if not values or not (len(scoring) > 1 or is_fused):
        return None
    # A map that also reads the residual stream comes after the attention, and is no part of it.
    output = following[0] if len(following) == 1 and not stream.intersection(mixed) else None
    heads = _count_heads(shape, output) if output else 0
    return Attention([softmax], scoring, values, output, heads, _is_causal(softmax))


def _count_heads(weights: tuple[int, ...], output: Call) -> int:
    before, after = output.inputs[0].shape, output.outputs[0].shape
    if len(before) > len(after):
        return before[-2]
    heads = math.prod(weights[1:-2]) if len(weights) > 3 else weights[0] // before[0]
    return heads if heads and before[-1] % heads == 0 else 0


def _is_causal(step: Call) -> bool:
    weights = ops.convert_to_numpy(ops.cast(step.outputs[0].tensor, "float32"))
    queries, keys = weights.shape[-2:]
    if not 1 < queries <= keys <= queries + 1:  # One more key may be a sink that all can see.
        return False
    square = weights[..., :queries]
    # A row of padding has equal weights everywhere, or none, and so tells nothing.
    telling = np.ptp(square, axis=-1) > 1e-6
    looks_ahead = (np.triu(square, 1)[telling] > 1e-6).any()
    return bool(telling.any() and not looks_ahead and np.diagonal(square, 0, -2, -1)[..., 1:].any())


def _joined(first: Attention, second: Attention) -> Attention:
    return dataclasses.replace(
        first,
        weights=first.weights + second.weights,
        scoring=first.scoring + second.scoring,
        values=[*dict.fromkeys(first.values + second.values)],
        heads=first.heads + second.heads,
    )


def _registered(call: Call) -> Attention:
    layout = attention_layout(call.layer)
    assert layout is not None

    def calls(*names: str | None) -> list[Call]:
        return call.calls_of(*(part(call.layer, name) for name in names if name))

    weights = [each for each in call.walk() if each.kind == "softmax"]
    weights = weights or calls(layout.weights_dropout)[:1]
    output = next(iter(calls(layout.output)), None)
    seen_heads = _count_heads(weights[0].outputs[0].shape, output) if weights and output else 0
    return Attention(
        weights,
        calls(layout.query, layout.key),
        calls(layout.value),
        output,
        part(call.layer, layout.num_heads) or seen_heads,
        any(map(_is_causal, weights)),
    )


def find_feed_forwards(root: Call, attentions: Sequence[Attention]) -> list[FeedForward]:
    """Returns the pairs of linear maps that lead from a sequence's width and back to it."""
    taken = {step for attention in attentions for step in attention.steps}
    # A mixture of experts may flatten the batch, so a sequence is also known by its size.
    sizes = {math.prod(each.output.outputs[0].shape) for each in attentions if each.output}
    found = []
    for step in root.walk():
        if step.kind != "map" or step in taken:
            continue
        inner, shape = origins(step.sources), step.outputs[0].shape
        if not 0 < len(inner) <= 2 or not (len(shape) > 2 or math.prod(shape) in sizes):
            continue
        if all(
            each.kind == "map"
            and each not in taken
            and each.inputs[0].shape == shape
            and readers(each) == [step]
            for each in inner
        ):
            found.append(FeedForward(inner, step))
            taken |= {*inner, step}
    return found


def find_heads(root: Call, in_blocks: set[Call]) -> list[Call]:
    """Returns the last linear map before each output, or none unless each output has its own."""
    heads: list[Call] = []
    for output in root.outputs:
        maps = origins(output.steps(), ("map", "table", "input"))  # Through a softmax too.
        if not maps or any(step.kind != "map" or step in in_blocks for step in maps):
            return []
        heads += maps
    return heads


def unknown_attentions(root: Call, attentions: Sequence[Attention]) -> list[Call]:
    """Returns the layers that are called attention by name, and in which none was seen."""
    known = {call for each in attentions for s in each.steps for call in (s, *s.parents())}

    def is_unknown(call: Call) -> bool:
        has_maps = sum(each.kind == "map" for each in call.walk()) > 1
        return "attention" in type(call.layer).__name__.lower() and has_maps and call not in known

    found = [call for call in root.walk() if is_unknown(call)]
    return [call for call in found if not any(parent in found for parent in call.parents())]


def _only_reads(step: Call, source: Call) -> bool:
    return step.sources == [source] and step.kind in ("other", "dropout")


def dropouts_after(step: Call) -> Iterator[Call]:
    """Yields the model's own dropouts that act on a step's output, and on nothing else."""
    while following := [user for user in step.users if _only_reads(user, step)]:
        step = following[0]
        if len(step.outputs) != 1 or step.outputs[0].shape != step.inputs[0].shape:
            return  # After a pooling, say, a dropout acts on something new.
        if step.kind == "dropout":
            yield step


def dropouts_before(step: Call) -> Iterator[Call]:
    """Yields the model's own dropouts whose zeros reach a step's input."""
    value = step.inputs[0]
    while len(step.sources) == 1 and (step := step.sources[0]).kind in ("other", "dropout"):
        own = step.outputs[0]
        if math.prod(own.shape) != math.prod(value.shape):
            return
        if step.kind == "dropout":
            if ops.count_nonzero(value.tensor) > ops.count_nonzero(own.tensor):
                return  # Positions were added, say.
            yield step
        elif getattr(step.layer, "weights", None):
            return  # A norm fills the zeros in.
