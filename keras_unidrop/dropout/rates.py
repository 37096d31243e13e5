"""UniDrop's rates, in one frozen object that the pipeline and the model share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks
from keras_unidrop.utils.setting import (
    BOOLEAN,
    PROBABILITY,
    RATE,
    STEP_RANGE,
    Setting,
    ValueType,
    integer,
    one_of,
    optional,
)


class _Unnamed(float):
    """A default rate, which unlike a named one gives way to `feature=` or `data=`."""


def _field(
    default: Any, value_type: ValueType, help: str, group: str | None = None, **more: Any
) -> Any:
    """Declares a field. Its check, its YAML key and its flag follow from this.

    A dropout names its `group`, by which `without` and `off` set it to 0. Stored files do not
    mention fields that were added later, so a new field's default must change nothing.
    """
    setting = Setting(default, value_type, help, **more)
    default = _Unnamed(default) if isinstance(default, float) else default
    return dataclasses.field(default=default, metadata={"setting": setting, "group": group})


def _rate(default: float | None, help: str, group: str | None) -> Any:
    """Declares a drop rate, which `ablate` can sweep."""
    value_type = optional(RATE) if default is None else RATE
    return _field(default, value_type, help, group, sweep=(0.0, 0.1, 0.2, 0.3, 0.4))


@dataclasses.dataclass(frozen=True, kw_only=True)
class UniDropConfig:
    """The rates of UniDrop (Wu et al., 2021). The defaults are the paper's.

    Args:
        residual: The Transformer's own dropout, on each sub-layer's output and on the
            embeddings. `None` takes the preset's.
        attention: FD-1, on the attention weights.
        activation: FD-2, between the feed-forward network's two linear maps.
        qkv: FD-3, on the projected queries, keys and values.
        output: FD-4, on the last layer's output.
        encoder_layer: LayerDrop in the encoder. `None` takes the task's: 0 in a translator,
            and 0.1 in a classifier.
        decoder_layer: LayerDrop in the decoder. `None` takes the task's: 0.1 in a translator.
        head: DropHead's rate.
        head_schedule: `(warmup_steps, total_steps)` of DropHead's schedule, or `None`.
        masked_heads: How many of the model's heads HeadMask zeroes in each step.
        sequence_keep: The probability that data dropout leaves a sequence whole.
        token: The probability that it drops a token of the other sequences.
        subword: The probability that the pipeline splits a subword into two smaller ones, on
            both sides of a pair. It is not in the paper.
        data_mode: `"delete"` removes tokens in the pipeline, `"blank"` zeroes their embeddings
            in the model.
        data_side: `"source"`, `"target"` or `"both"`. The target needs `data_mode="blank"`.
        whole_words: Whether data dropout drops whole words rather than subwords.
        feature: The rate of those of FD-1 to FD-4 that are not named.
        structure: The rate of the task's LayerDrop, unless that is named: `decoder_layer` in a
            model with a decoder, and else `encoder_layer`.
        data: `token`, unless that is named.

    Example:

    ```python
    rates = ud.UniDropConfig(feature=0.2, qkv=0.3).without("structure")
    ```
    """

    residual: float | None = _rate(None, "the Transformer's own dropout", None)
    attention: float = _rate(0.1, "FD-1, on the attention weights", "feature")
    activation: float = _rate(0.1, "FD-2, inside the feed-forward networks", "feature")
    qkv: float = _rate(0.1, "FD-3, on the queries, keys and values", "feature")
    output: float = _rate(0.1, "FD-4, on the last layer's output", "feature")
    encoder_layer: float | None = _rate(None, "LayerDrop in the encoder", "structure")
    decoder_layer: float | None = _rate(None, "LayerDrop in the decoder", "structure")
    head: float = _rate(0.0, "DropHead", "structure")
    head_schedule: tuple[int, int] | None = _field(
        None, STEP_RANGE, "DropHead's warm-up and total steps"
    )
    masked_heads: int = _field(0, integer(minimum=0), "HeadMask's number of heads", "structure")
    sequence_keep: float = _field(
        0.5, PROBABILITY, "the share of sequences that keep all words", sweep=(0.0, 0.25, 0.5, 0.75)
    )
    token: float = _rate(0.2, "word dropout in the other sequences", "data")
    subword: float = _rate(0.0, "how often a subword is split in two", "data")
    data_mode: str = _field("delete", one_of("delete", "blank"), "the form of word dropout")
    data_side: str = _field("source", one_of("source", "target", "both"), "where words are dropped")
    whole_words: bool = _field(False, BOOLEAN, "drop whole words rather than subwords")
    feature: dataclasses.InitVar[float | None] = None
    structure: float | None = None  # It waits here until `for_task` knows the stack.
    data: dataclasses.InitVar[float | None] = None

    def __post_init__(self, feature: float | None, data: float | None) -> None:
        for name, rate in _spread(feature=feature, data=data).items():
            if isinstance(getattr(self, name), _Unnamed):
                object.__setattr__(self, name, rate)
        object.__setattr__(self, "structure", optional(RATE).check("structure", self.structure))
        for name, setting in FIELDS.items():
            object.__setattr__(self, name, setting.type.check(name, getattr(self, name)))
        if self.data_mode == "delete" and self.data_side != "source":
            raise InputError(
                "Deleting tokens from the decoder's input would misalign it with the labels: "
                f'data_side={self.data_side!r} needs data_mode="blank".'
            )

    @classmethod
    def off(cls) -> Self:
        """Returns the plain Transformer's rates: residual dropout and nothing else."""
        return cls().without(*GROUPS)

    def without(self, *names: str) -> Self:
        """Returns a copy with some dropouts switched off.

        Args:
            *names: Fields such as `"qkv"`, or the groups `"feature"`, `"structure"`, `"data"`.
        """
        for name in names:
            checks.check_choice("name", name, (*GROUPS, *DROPOUTS))
        fields = [field for name in names for field in GROUPS.get(name, (name,))]
        rates = dataclasses.replace(self, structure=None) if "structure" in names else self
        return rates.replace(**dict.fromkeys(fields, 0))

    def replace(
        self, *, feature: float | None = None, data: float | None = None, **changes: Any
    ) -> Self:
        """Returns a copy with some fields or groups changed, and all else as it is."""
        if changes.get("structure") is not None:
            changes = {"encoder_layer": None, "decoder_layer": None, **changes}
        return dataclasses.replace(self, **(_spread(feature=feature, data=data) | changes))

    def for_task(self, *, has_decoder: bool) -> Self:
        """Fills in LayerDrop's open rates. It goes to the decoder, or else to the encoder."""
        rate = 0.1 if self.structure is None else self.structure
        encoder, decoder = (0.0, rate) if has_decoder else (rate, 0.0)
        filled = self.with_defaults(encoder_layer=encoder, decoder_layer=decoder)
        return filled.replace(structure=None)

    def with_defaults(self, **defaults: float) -> Self:
        """Returns a copy in which those of the named fields that are `None` get the given rates."""
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @property
    def deletes_tokens(self) -> bool:
        """Whether the pipeline has to apply data dropout."""
        return self.data_mode == "delete" and self.token > 0 and self.sequence_keep < 1

    @property
    def blanks_tokens(self) -> bool:
        """Whether the model has to apply data dropout."""
        return self.data_mode == "blank" and self.token > 0 and self.sequence_keep < 1

    def get_config(self) -> dict[str, Any]:
        """Returns the fields as values that JSON and YAML hold."""
        config = dataclasses.asdict(self)
        config["head_schedule"] = self.head_schedule and list(self.head_schedule)
        if self.structure is None:
            del config["structure"]
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Reverses `get_config`."""
        return cls(**config)


_METADATA = {f.name: f.metadata for f in dataclasses.fields(UniDropConfig) if f.metadata}
FIELDS: dict[str, Setting] = {name: metadata["setting"] for name, metadata in _METADATA.items()}
GROUPS = {
    group: tuple(name for name, metadata in _METADATA.items() if metadata["group"] == group)
    for group in ("feature", "structure", "data")
}
DROPOUTS = ("residual", *(name for names in GROUPS.values() for name in names))


def _spread(**rates: float | None) -> dict[str, Any]:
    """Returns the fields that `feature=` and `data=` stand for, with their rates."""
    fields = {"feature": GROUPS["feature"], "data": ("token",)}
    given = {group: RATE.check(group, rate) for group, rate in rates.items() if rate is not None}
    return {name: rate for group, rate in given.items() for name in fields[group]}


def as_config(unidrop: UniDropConfig | Mapping[str, Any] | str | None) -> UniDropConfig:
    """Reads an `unidrop=` argument. `None` and "on" stand for the paper's rates."""
    if unidrop is None or unidrop == "on":
        return UniDropConfig()
    if unidrop == "off":
        return UniDropConfig.off()
    if isinstance(unidrop, Mapping):
        return UniDropConfig.from_config(unidrop)
    if not isinstance(unidrop, UniDropConfig):
        raise InputError(
            f'`unidrop` must be a UniDropConfig, "on" or "off". Received: unidrop={unidrop!r}'
        )
    return unidrop
