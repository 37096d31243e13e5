"""UniDrop's rates, in one frozen object that the pipeline and the model share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from keras_unidrop import checks
from keras_unidrop.errors import InputError

GROUPS = {
    "feature": ("attention", "activation", "qkv", "output"),
    "structure": ("encoder_layer", "decoder_layer", "head", "masked_heads"),
    "data": ("token",),
}
_DROPOUTS = ("residual", *(name for names in GROUPS.values() for name in names))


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
        data_mode: `"delete"` removes tokens in the pipeline, `"blank"` zeroes their embeddings
            in the model.
        data_side: `"source"`, `"target"` or `"both"`. The target needs `data_mode="blank"`.
        whole_words: Whether data dropout drops whole words rather than subwords.

    Example:

    ```python
    rates = ud.UniDropConfig(qkv=0.2).without("structure")
    ```
    """

    residual: float | None = None
    attention: float = 0.1
    activation: float = 0.1
    qkv: float = 0.1
    output: float = 0.1
    encoder_layer: float | None = None
    decoder_layer: float | None = None
    head: float = 0.0
    head_schedule: tuple[int, int] | None = None
    masked_heads: int = 0
    sequence_keep: float = 0.5
    token: float = 0.2
    data_mode: str = "delete"
    data_side: str = "source"
    whole_words: bool = False

    def __post_init__(self) -> None:
        clean: dict[str, Any] = {
            "head_schedule": checks.check_schedule("head_schedule", self.head_schedule),
            "masked_heads": checks.check_integer("masked_heads", self.masked_heads, minimum=0),
            "sequence_keep": checks.check_probability("sequence_keep", self.sequence_keep),
        }
        for name in (*GROUPS["feature"], "head", "token"):
            clean[name] = checks.check_rate(name, getattr(self, name))
        for name in ("residual", "encoder_layer", "decoder_layer"):
            if getattr(self, name) is not None:
                clean[name] = checks.check_rate(name, getattr(self, name))
        for name, value in clean.items():
            object.__setattr__(self, name, value)
        checks.check_choice("data_mode", self.data_mode, ("delete", "blank"))
        checks.check_choice("data_side", self.data_side, ("source", "target", "both"))
        checks.check_flag("whole_words", self.whole_words)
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
            checks.check_choice("name", name, (*GROUPS, *_DROPOUTS))
        fields = [field for name in names for field in GROUPS.get(name, (name,))]
        return self.replace(**dict.fromkeys(fields, 0))

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with some fields changed."""
        return dataclasses.replace(self, **changes)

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
        return config

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Reverses `get_config`."""
        return cls(**config)


def as_config(unidrop: UniDropConfig | Mapping[str, Any] | None) -> UniDropConfig:
    """Reads an `unidrop=` argument. `None` stands for the default rates."""
    if unidrop is None:
        return UniDropConfig()
    if isinstance(unidrop, Mapping):
        return UniDropConfig.from_config(unidrop)
    if not isinstance(unidrop, UniDropConfig):
        raise InputError(
            "`unidrop` must be a UniDropConfig, such as UniDropConfig() or UniDropConfig.off(). "
            f"Received: unidrop={unidrop!r}"
        )
    return unidrop
