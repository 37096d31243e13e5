"""Deciding which dropout acts where, and saying so. Nothing here changes the model."""

from typing import Any, NamedTuple

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.patching.discovery import Structure
from keras_unidrop.patching.parts import Block, Layer, attention_layout, dropout_rate, part


class Site(NamedTuple):
    """One place for one dropout.

    Attributes:
        dropout: Its name, such as "FD-3".
        place: What it acts on: the layer's "input" or "output", or "heads", "block" or "tokens".
        layer: The layer that it is hooked to.
        rate: The rate that the place is to have.
        own_rate: The rate of the model's own dropout there, which counts towards `rate`.
        detail: The attention layer, or the `Block`, that it belongs to.
    """

    dropout: str
    place: str
    layer: Layer
    rate: float
    own_rate: float = 0.0
    detail: Any = None

    @property
    def added_rate(self) -> float:
        """The rate of a further, independent dropout that brings the place to `rate`."""
        return max(0.0, 1 - (1 - self.rate) / (1 - self.own_rate)) if self.own_rate else self.rate


class Plan:
    """The sites for some rates.

    Attributes:
        rates: The rates, with LayerDrop's filled in as the model's task has them.
        sites: Where they act.
        gaps: A sentence for each dropout that has a rate and cannot be placed.
    """

    def __init__(self, structure: Structure, rates: UniDropConfig) -> None:
        has_decoder = any(block.is_decoder for block in structure.blocks)
        self.structure = structure
        self.rates = rates.for_task(has_decoder=has_decoder)
        self.sites: list[Site] = []
        self.gaps: list[str] = []
        self._plan_embeddings()
        for block in structure.blocks:
            self._plan_block(block)
        for head in structure.heads:
            self._add("FD-4", "input", head.layer, rates.output, head.own_rate)
        self._note_other_gaps()

    def _add(self, dropout: str, place: str, layer: Layer, rate: float | None, *more: Any) -> None:
        is_new = not any(s.dropout == dropout and s.layer is layer for s in self.sites)
        if rate and is_new:
            self.sites.append(Site(dropout, place, layer, rate, *more))

    def _gap(self, rate: float | None, text: str) -> None:
        if rate:
            self.gaps.append(text)

    def _plan_embeddings(self) -> None:
        rates, structure = self.rates, self.structure
        if not rates.blanks_tokens:
            return
        if rates.data_side == "target" and not any(b.is_decoder for b in structure.blocks):
            raise InputError('The model has no decoder to drop words from: use data_side="source".')
        for embedding in structure.embeddings:
            self._add("Word dropout", "tokens", embedding, rates.token)
        if not structure.embeddings:
            self.gaps.append("No word dropout: name the token embedding with `embedding=`.")

    def _plan_block(self, block: Block) -> None:
        rates, name = self.rates, self.structure.name(block.layer)
        for attention in block.attentions:
            self._plan_attention(attention, block)
        for layer, own_rate, own_after in block.feed_forward_outputs:
            self._add("FD-2", "input", layer, rates.activation, own_rate)
            own_after = block.own_residual if own_after is None else own_after
            self._add("Residual", "output", layer, rates.residual, own_after)
        if not block.feed_forward_outputs:
            self._gap(rates.activation, f"{name} lacks FD-2: no feed-forward network was found.")
        rate = rates.decoder_layer if block.is_decoder else rates.encoder_layer
        if block.exit is not None:
            self._add("LayerDrop", "block", block.layer, rate, block.own_layer_rate, block)
        else:
            remedy = "Make each block a layer, and name them with `blocks=`."
            self._gap(rate, f"{name} lacks LayerDrop: its block's ends were not found. {remedy}")

    def _plan_attention(self, attention: Layer, block: Block) -> None:
        rates, name = self.rates, self.structure.name(attention)
        layout = attention_layout(attention)
        assert layout is not None
        own = {field: part(attention, source) for field, source in layout.own_rates.items()}
        for projection in (layout.query, layout.key, layout.value):
            self._add("FD-3", "output", part(attention, projection), rates.qkv, own.get("qkv", 0))
        if (weights := part(attention, layout.weights_dropout)) is not None:
            self._add("FD-1", "output", weights, rates.attention, dropout_rate(weights), attention)
        else:
            self._gap(rates.attention, f"{name} lacks FD-1: its entry has no `weights_dropout`.")
        output = part(attention, layout.output)
        if layout.num_heads:
            self._add("DropHead", "heads", output, rates.head, own.get("head", 0), attention)
        else:
            self._gap(rates.head, f"{name} lacks DropHead: its entry has no `num_heads`.")
        self._add("Residual", "output", output, rates.residual, block.own_residual)

    def _note_other_gaps(self) -> None:
        rates, structure = self.rates, self.structure
        if not structure.heads:
            self._gap(rates.output, "No FD-4: name the last linear map with `head=`.")
        for layer in structure.unknown:
            self.gaps.append(
                f"{structure.name(layer)} ({type(layer).__name__}) is not recognised, so it lacks "
                "FD-1, FD-3 and DropHead, and a block with no other attention also FD-2 and "
                "LayerDrop. See ud.patching.register_attention."
            )
        for stack, is_decoder in (("encoder", False), ("decoder", True)):
            if not any(block.is_decoder == is_decoder for block in structure.blocks):
                text = f"`{stack}_layer` has no effect: no block was taken for the {stack}'s."
                self._gap(getattr(rates, f"{stack}_layer"), text)
        self._gap(rates.masked_heads, "No HeadMask: only this package's own models have it.")


_PLACES = {
    "input": "input of",
    "output": "output of",
    "heads": "heads before",
    "block": "block of",
    "tokens": "output of",
}


class Description(str):
    """Text that `describe` has printed, so a prompt or a notebook does not show it again."""

    def __repr__(self) -> str:
        return ""

    def _ipython_display_(self) -> None:
        pass


def describe_plan(plan: Plan, heading: str, notes: list[str]) -> Description:
    """Returns a line for each site, then the notes, and then what was not reached."""
    lines = [heading, *(_line(plan, site) for site in plan.sites), *notes]
    if plan.gaps:
        lines += ["Not reached:", *(f"  {gap}" for gap in plan.gaps)]
    return Description("\n".join(lines))


def _line(plan: Plan, site: Site) -> str:
    name, rate = plan.structure.name, max(site.rate, site.own_rate)
    where = f"{_PLACES[site.place]} {name(site.layer)}"
    if site.dropout == "FD-1":
        where = f"attention weights of {name(site.detail)}"
    own = ""
    if site.own_rate:
        own = f" (with its own {site.own_rate:g})" if site.added_rate else " (its own)"
    return f"  {site.dropout:<13}{rate:<6g}{where}{own}"
