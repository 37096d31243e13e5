"""Deciding which dropout acts where, and saying so. Nothing here changes the model."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from keras_unidrop import layers
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.patching.blocks import Block
from keras_unidrop.patching.discovery import Attention, dropouts_after, dropouts_before
from keras_unidrop.patching.structure import Structure
from keras_unidrop.patching.trace import Call

_REGISTER = "See ud.patching.register_attention."


@dataclasses.dataclass
class Site:
    """One place for one dropout.

    Attributes:
        dropout: Its name, such as "FD-3".
        place: What it acts on: a key of `_PLACES`.
        where: The path of the layer that it is named after.
        rate: The rate that the place is to have.
        own_rate: The rate of the model's own dropouts there, which counts towards `rate`.
        calls: The calls at which it acts. A shared layer has several.
        details: For each, the number of heads or the block's `Span`.
    """

    dropout: str
    place: str
    where: str
    rate: float
    own_rate: float
    calls: list[Call]
    details: list[Any]

    @property
    def added_rate(self) -> float:
        """The rate of a further, independent dropout that brings the place to `rate`."""
        if not self.own_rate:
            return self.rate
        return max(0.0, round(1 - (1 - self.rate) / (1 - self.own_rate), 9))

    @property
    def acts(self) -> bool:
        """Whether it was seen to run in training mode."""
        return any(call.training for call in self.calls)


class Plan:
    """The sites for some rates.

    Attributes:
        rates: The rates, with LayerDrop's filled in as the model's task has them.
        sites: Where they act.
        retuned: A call of each of the model's own `Dropout` layers that gets `own_dropout`.
        gaps: A sentence for each dropout that has a rate and cannot be placed.
    """

    def __init__(
        self, structure: Structure, rates: UniDropConfig, own_dropout: float | None = None
    ) -> None:
        self.structure = structure
        self.rates = rates = rates.for_task(has_decoder=structure.kind != "encoder")
        self.retuned = [] if own_dropout is None else self._retune(own_dropout)
        self.gaps: list[str] = []
        self._sites: dict[tuple, Site] = {}
        self._plan_data_dropout()
        for block in structure.blocks:
            self._plan_block(block)
        in_blocks = {network for block in structure.blocks for network in block.networks}
        self._plan_networks(each for each in structure.networks if each not in in_blocks)
        for head in structure.heads:
            self._add("FD-4", "input", head, rates.output, _rate_of(dropouts_before(head)))
        self.sites = [*self._sites.values()]
        self._note_other_gaps()

    def _retune(self, rate: float) -> list[Call]:
        root, own = self.structure.root, self.structure.own_dropouts
        if not own:
            raise InputError(
                f"'{root.layer.name}' has no Dropout that acts, for `own_dropout` to set."
            )
        for call in own:
            call.rate = rate
        return own

    def _add(
        self,
        dropout: str,
        place: str,
        call: Call,
        rate: float | None,
        own_rate: float = 0.0,
        where: str | None = None,
        detail: Any = None,
    ) -> None:
        if not rate:
            return
        # A softmax function is known by its caller, and by how many came before it there.
        caller = next(call.parents())
        owner = (
            id(call.layer) if call.layer is not None else (id(caller.layer), call.softmax_number)
        )
        new = Site(dropout, place, where or self.structure.name(call), rate, own_rate, [], [])
        site = self._sites.setdefault((dropout, owner, rate), new)
        if call not in site.calls:
            site.calls.append(call)
            site.details.append(detail)

    def _gap(self, rate: float | None, text: str) -> None:
        if rate and text not in self.gaps:
            self.gaps.append(text)

    def _plan_data_dropout(self) -> None:
        rates, structure = self.rates, self.structure
        if not rates.blanks_tokens:
            return
        if rates.data_side == "target" and structure.kind == "encoder":
            raise InputError('The model has no decoder to drop words from: use data_side="source".')
        carriers = structure.carriers
        if structure.kind == "translator":
            carriers = [each for each in carriers if rates.data_side in (each.side, "both")]
        for unit, (first, *others), _ in carriers:
            name = "Word dropout" if unit == "words" else "Data dropout"
            where = ", ".join(map(structure.name, (first, *others)))
            self._add(name, unit, first, rates.token, where=where)
            self._sites[name, id(first.layer), rates.token].calls += others
        if not carriers:
            self.gaps.append("No data dropout: name what embeds the sequence with `embedding=`.")

    def _plan_block(self, block: Block) -> None:
        rates, structure, span = self.rates, self.structure, block.span
        if span and span.is_one_layer:
            name = structure.name(span.entry)
        else:
            name = structure.name_of_part(block.attentions[0].steps)
        for attention in block.attentions:
            self._plan_attention(attention)
        self._plan_networks(block.networks)
        if not block.attentions:
            text = f"{name} lacks FD-1, FD-3 and DropHead: no attention was seen in it. {_REGISTER}"
            self._gap(rates.attention or rates.qkv or rates.head, text)
        if not block.networks:
            self._gap(rates.activation, f"{name} lacks FD-2: no feed-forward network was seen.")
        rate = rates.decoder_layer if block.is_decoder else rates.encoder_layer
        if span:
            around = span.exit.parent and span.exit.parent.layer
            own_rate = around.rate if isinstance(around, layers.LayerDrop) else 0.0
            self._add("LayerDrop", "block", span.exit, rate, own_rate, name, span)
        else:
            remedy = "Make each block a layer, and name them with `blocks=`."
            self._gap(rate, f"{name} lacks LayerDrop: its block's ends were not found. {remedy}")

    def _plan_networks(self, networks: Iterable[Any]) -> None:
        for step in (network.output for network in networks):
            self._add("FD-2", "input", step, self.rates.activation, _rate_of(dropouts_before(step)))
            self._on_output("Residual", step, self.rates.residual)

    def _on_output(self, dropout: str, step: Call, rate: float | None) -> None:
        self._add(dropout, "output", step, rate, _rate_of(dropouts_after(step)))

    def _plan_attention(self, attention: Attention) -> None:
        rates, name = self.rates, self.structure.name_of_part(attention.steps)
        for step in (*attention.scoring, *attention.values):
            self._on_output("FD-3", step, rates.qkv)
        for step in attention.weights:
            own_rate = _rate_of([step, *dropouts_after(step)])
            self._add("FD-1", "weights", step, rates.attention, own_rate, name)
        if not attention.weights:
            self._gap(rates.attention, f"{name} lacks FD-1: its entry has no `weights_dropout`.")
        if (output := attention.output) is None:
            text = f"{name} lacks DropHead and residual dropout: no linear map follows it."
            self._gap(rates.head or rates.residual, text)
            return
        if attention.heads:
            own = [each.layer for each in output.sources if isinstance(each.layer, layers.DropHead)]
            own_rate = max((layer.rate for layer in own), default=0.0)
            self._add("DropHead", "heads", output, rates.head, own_rate, detail=attention.heads)
        else:
            self._gap(rates.head, f"{name} lacks DropHead: its heads could not be counted.")
        self._on_output("Residual", output, rates.residual)

    def _note_other_gaps(self) -> None:
        rates, structure = self.rates, self.structure
        if not structure.heads:
            self._gap(rates.output, "No FD-4: name the last linear map with `head=`.")
        noted = {block.first for block in structure.blocks if not block.attentions}
        for call in (each for each in structure.unknown if noted.isdisjoint(each.parents())):
            self._gap(
                rates.attention or rates.qkv or rates.head,
                f"{structure.name(call)} ({type(call.layer).__name__}) is not recognised, so it "
                f"lacks FD-1, FD-3 and DropHead. {_REGISTER}",
            )
        for site in self.sites:
            if not site.acts:
                *_, off = (c for c in (site.calls[0], *site.calls[0].parents()) if not c.training)
                text = (
                    f"No dropout acts in {structure.name(off)}: it is called with training=False."
                )
                self._gap(site.rate, text)
        for stack, is_decoder in (("encoder", False), ("decoder", True)):
            if not any(block.is_decoder == is_decoder for block in structure.blocks):
                text = f"`{stack}_layer` has no effect: no block was taken for the {stack}'s."
                self._gap(getattr(rates, f"{stack}_layer"), text)
        self._gap(rates.masked_heads, "No HeadMask: only this package's own models have it.")


def _rate_of(dropouts: Iterable[Call]) -> float:
    """Returns the rate that some dropouts have together."""
    return round(1 - math.prod(1 - each.rate for each in dropouts), 9)


_PLACES = {
    "input": "input of",
    "output": "output of",
    "weights": "attention weights of",
    "heads": "heads before",
    "block": "block of",
    "words": "output of",
    "positions": "positions of",
    "columns": "columns of",
}


class Description(str):
    """Text that `describe` has printed, so a prompt or a notebook does not show it again."""

    def __repr__(self) -> str:
        return ""

    def _ipython_display_(self) -> None:
        pass


def describe_plan(plan: Plan, heading: str, notes: list[str]) -> Description:
    """Returns a line for each site that acts, then the notes, and then what was not reached."""
    lines = [heading, *(_line(site) for site in plan.sites if site.acts), *notes]
    if plan.gaps:
        lines += ["Not reached:", *(f"  {gap}" for gap in plan.gaps)]
    return Description("\n".join(lines))


def _line(site: Site) -> str:
    own = ""
    if site.own_rate:
        own = f" (with its own {site.own_rate:g})" if site.added_rate else " (its own)"
    rate = max(site.rate, site.own_rate)
    return f"  {site.dropout:<13}{rate:<6.3g}{_PLACES[site.place]} {site.where}{own}"
