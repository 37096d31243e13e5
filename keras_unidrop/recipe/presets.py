"""The Transformer's five sizes, each with the training recipe that suits it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.utils import checks

POOLINGS = ("mean", "smooth_max")  # How a classifier gets from its tokens to one answer.


@dataclasses.dataclass(frozen=True)
class Preset:
    """A model's size, its residual dropout, and the settings that it trains well with."""

    layers: int
    hidden_dim: int
    intermediate_dim: int
    num_heads: int
    residual: float
    peak_rate: float
    warmup_steps: int
    batch_tokens: int
    vocabulary_size: int
    normalize_first: bool = False
    weight_decay: float = 0.0
    auto_residual: float | None = None  # Where `auto` uses less residual dropout than `residual`.

    def translator_optimizer(self) -> dict[str, Any]:
        """Returns the settings of Adam for a translator."""
        names = ("peak_rate", "warmup_steps", "weight_decay")
        return {"schedule": "linear", **{name: getattr(self, name) for name in names}}

    def translator_rates(self, rates: UniDropConfig) -> UniDropConfig:
        """Fills in the rates that were left to the preset and to the task of translation."""
        return rates.with_defaults(residual=self.residual).for_task(has_decoder=True)

    def classifier_rates(self, rates: UniDropConfig) -> UniDropConfig:
        """Fills in the rates that were left to the preset and to the task of classification."""
        return rates.with_defaults(residual=self.residual).for_task(has_decoder=False)

    def classifier_architecture(self) -> dict[str, Any]:
        """Returns the encoder's size as arguments of `TransformerClassifier`."""
        return {k: v for k, v in self.architecture().items() if k != "num_decoder_layers"}

    def architecture(self) -> dict[str, Any]:
        """Returns the size as arguments of `Transformer`."""
        return {
            "num_encoder_layers": self.layers,
            "num_decoder_layers": self.layers,
            "hidden_dim": self.hidden_dim,
            "intermediate_dim": self.intermediate_dim,
            "num_heads": self.num_heads,
            "normalize_first": self.normalize_first,
        }


PRESETS = {
    # layers, width, feed-forward, heads, residual, peak rate, warm-up, batch tokens, vocabulary
    "mini": Preset(
        2, 128, 256, 4, 0.1, 5e-3, 400, 1024, 4000, normalize_first=True, weight_decay=0.1
    ),
    "tiny": Preset(
        4, 128, 256, 4, 0.3, 4e-3, 2000, 4096, 8000, weight_decay=0.1, auto_residual=0.15
    ),
    "iwslt": Preset(6, 512, 1024, 4, 0.3, 5e-4, 4000, 4096, 10000),
    "base": Preset(6, 512, 2048, 8, 0.1, 7e-4, 4000, 8192, 32000),
    "big": Preset(6, 1024, 4096, 16, 0.3, 5e-4, 4000, 8192, 32000),
}


def count_weights(size: Mapping[str, Any], vocabulary_size: int) -> int:
    """Returns the weights in the matrices of a model with these arguments, and in its tables."""
    width, decoders = size["hidden_dim"], size.get("num_decoder_layers", 0)
    further = dict(size.get("architecture") or {})
    attention = 4 * width * (further.get("head_dim", 0) * size["num_heads"] or width)
    feed_forward = (2 + further.get("gated", 0)) * width * size["intermediate_dim"]
    layers = (size["num_encoder_layers"] + decoders) * (attention + feed_forward)
    return (
        layers
        + decoders * attention
        + (1 + further.get("untied_output", 0)) * vocabulary_size * width
    )


def get_preset(name: str) -> Preset:
    """Returns the preset of that name."""
    return PRESETS[checks.check_choice("preset", name, PRESETS)]


def operations_per_token(size: Mapping[str, Any], vocabulary_size: int) -> int:
    """Returns the floating-point operations of training on one token, forwards and backwards."""
    # Only a translator multiplies by its table, in the output layer.
    return 6 * count_weights(size, vocabulary_size if "num_decoder_layers" in size else 0)
