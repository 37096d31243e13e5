"""Finding what carries each sequence into the model, which is where data dropout acts."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from keras_unidrop.patching.blocks import Block
from keras_unidrop.patching.discovery import FeedForward
from keras_unidrop.patching.parts import Layer
from keras_unidrop.patching.trace import Call, ancestors, closure, origins

_NOT_FOR_TOKENS = re.compile(r"(^|_)(pos|segment|type)")
# Beside numbers, a table of hours or of the days of a year is no vocabulary. A larger one is.
_LARGEST_CALENDAR = 400


class Carrier(NamedTuple):
    """What embeds a sequence.

    Attributes:
        unit: "words" for ids, "positions" for patches, time steps or frames, or "columns".
        calls: The call that embeds it, or one for each column.
        side: "source" or "target".
    """

    unit: str
    calls: list[Call]
    side: str


def find_carriers(
    root: Call, blocks: Sequence[Block], networks: Sequence[FeedForward], named: Sequence[Layer]
) -> list[Carrier]:
    """Returns a carrier for each sequence that has a clear one, or those of the `named` layers."""
    attentions = [attention for block in blocks for attention in block.attentions]
    # Whatever reaches a decoder's self-attention, other than through attention, is its target.
    mixed = {attention.steps[-1] for attention in attentions}
    decoding = [a for b in blocks if b.is_decoder for a in b.attentions if not a.is_cross]
    targets = set(
        closure(
            (step for attention in decoding for step in attention.scoring),
            lambda step: () if step in mixed else step.sources,
        )
    )
    if named:
        calls = root.calls_of(*named)
        found = [(_unit(call), [call]) for call in calls if not call.arguments.get("reverse")]
    else:
        # Without any known attention, the first feed-forward network shows the sequence.
        ordered = sorted(attentions, key=lambda each: each.is_cross)
        reading = [each.scoring for each in ordered] or [each.inner for each in networks[:1]]
        in_blocks = {network.output for network in networks}
        found = _candidates([maps for maps in reading if maps], mixed, in_blocks)
    return [
        Carrier(unit, calls, "target" if targets.intersection(calls[0].walk()) else "source")
        for unit, calls in found
    ]


def _unit(call: Call) -> str:
    return "words" if call.inputs[0].shape == call.outputs[0].shape[:-1] else "positions"


def _candidates(
    reading: list[list[Call]], mixed: set[Call], in_blocks: set[Call]
) -> list[tuple[str, list[Call]]]:
    """Looks before each group of linear maps for a sequence that no earlier group has read."""
    found = []
    seen = set(in_blocks)
    for maps in reading:
        entering = origins(source for step in maps for source in step.sources)
        new = [step for step in entering if step not in seen]
        seen.update(new)
        # What comes after attention is the work of a block, and no embedding.
        embedded = [step for step in new if not mixed & ancestors([step])]
        if carrier := _choose(embedded, maps[0].inputs[0].shape):
            found.append(carrier)
    return found


def _choose(steps: list[Call], stream: tuple[int, ...]) -> tuple[str, list[Call]] | None:
    """Chooses among the steps that are added or joined to make a sequence of shape `stream`."""
    # Positions, for one, are the same for each example, and so depend on no input.
    steps = [step for step in steps if step.kind != "table" or _depends_on_inputs(step)]
    along = [step for step in steps if _positions(step) > 1]
    # A map may project the embeddings, so a table may lie further back.
    tables = [each for each in _before(along) if each.kind == "table" and _positions(each) > 1]
    tables = sorted(filter(_depends_on_inputs, tables), key=_likelihood, reverse=True)
    features = [step for step in along if _carries_features(step)]
    if features and not (tables and _likelihood(tables[0]) > (True, True, _LARGEST_CALENDAR)):
        maps = [step for step in features if step.kind == "map"]
        widest = max(maps, key=lambda step: step.inputs[0].shape[-1], default=None)
        return ("positions", [widest]) if widest else None
    if tables:
        is_clear = len(tables) == 1 or _likelihood(tables[0]) > _likelihood(tables[1])
        return ("words", tables[:1]) if is_clear else None
    columns = [step for step in steps if step.kind != "input" and _positions(step) == 1]
    is_table = len(columns) > 1 and stream[-2] - len(columns) in (0, 1)  # One may be a class token.
    return ("columns", columns) if is_table else None


def _before(steps: list[Call]) -> list[Call]:
    return closure(steps, lambda step: () if step.kind == "table" else step.sources)


def _positions(step: Call) -> int:
    return math.prod(step.outputs[0].shape[1:-1])


def _likelihood(table: Call) -> tuple[bool, bool, int]:
    """Orders tables by how likely each holds the tokens, rather than positions or segments.

    The tokens' has no such name, reads an input as it is, and is the largest.
    """
    held = vars(next(table.parents()).layer).items()
    names = [table.layer.name, *(name for name, value in held if value is table.layer)]
    ids = ops.convert_to_numpy(table.inputs[0].tensor).astype(int)
    inputs = (step.outputs[0].tensor for step in ancestors([table]) if step.kind == "input")
    given = [ops.convert_to_numpy(each) for each in inputs]
    return (
        not any(_NOT_FOR_TOKENS.search(name.lower()) for name in names),
        any(each.dtype.kind in "OSU" or np.array_equal(each.astype(int), ids) for each in given),
        table.layer.embeddings.shape[0],
    )


def _depends_on_inputs(step: Call) -> bool:
    return any(each.kind == "input" for each in ancestors([step]))


def _carries_features(step: Call) -> bool:
    """Whether numbers from the inputs reach it, rather than only embeddings of ids."""
    before = _before([step])
    if any(each.kind == "input" and len(each.outputs[0].shape) > 2 for each in before):
        return True
    return step.kind == "map" and not any(each.kind == "table" for each in before)
