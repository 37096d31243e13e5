"""ModernBERT (Warner et al., 2024)."""

import re
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.models.pretrained.converter import Converter, WeightLink, links_of

_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "num_hidden_layers",
    "hidden_dim": "hidden_size",
    "intermediate_dim": "intermediate_size",
    "num_heads": "num_attention_heads",
    "max_positions": "max_position_embeddings",
}
_BLOCK = {
    "attn.Wo": "self_attention.output_dense",
    "mlp_norm": "feed_residual.norm",
    "mlp.Wo": "feed_forward.output_dense",
}


class ModernBertConverter(Converter):
    """Pre-norm with no biases, rotary positions, and local attention in most layers."""

    def arguments(self) -> dict[str, Any]:
        config, sizes = self.config, self.sizes(_SIZES)
        self.require(attention_bias=False, mlp_bias=False, norm_bias=False, rope_scaling=None)
        every = config.get("global_attn_every_n_layers", 3)
        kinds = config.get("layer_types") or [
            "sliding_attention" if index % every else "full_attention"
            for index in range(sizes["num_encoder_layers"])
        ]
        base = self._rotary_base("full_attention", config.get("global_rope_theta", 160_000.0))
        local_base = config.get("local_rope_theta", 10_000.0) or base
        return {
            **sizes,
            "num_types": 1,
            "normalize_first": True,
            "activation": self.activation(config.get("hidden_activation", "gelu")),
            "use_bias": False,
            "layer_norm_epsilon": config.get("norm_eps", 1e-5),
            "architecture": {
                "learned_positions": False,
                "sinusoids": None,
                "gated": True,
                "first_norm": False,
                "rotary_base": base,
                "local_layers": [i for i, kind in enumerate(kinds) if kind == "sliding_attention"],
                "local_reach": config.get("local_attention", 128) // 2,
                "local_rotary_base": self._rotary_base("sliding_attention", local_base),
            },
        }

    def _rotary_base(self, kind: str, usual: float) -> float:
        stated = (self.config.get("rope_parameters") or {}).get(kind) or {}
        if stated.get("rope_type", "default") != "default":
            raise InputError(f"{self.path} has rotary positions that are not supported: {stated}.")
        return stated.get("rope_theta", usual)

    def own_dropouts(self) -> dict[str, float]:
        keys = {"residual": "embedding", "attention": "attention", "activation": "mlp"}
        return {ours: self.config.get(f"{theirs}_dropout", 0.0) for ours, theirs in keys.items()}

    def standard_name(self, name: str) -> str | None:
        return (
            None if re.match(r"(head|decoder|classifier)\.", name) else name.removeprefix("model.")
        )

    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        for theirs, ours in (
            ("embeddings.tok_embeddings.weight", "embedding"),
            (None, "type_embedding"),
            ("embeddings.norm.weight", "embedding_norm"),
            ("final_norm.weight", "encoder_norm"),
        ):
            yield WeightLink(theirs, *model.get_layer(ours).weights)
        for index in range(self.config["num_hidden_layers"]):
            block, prefix = model.get_layer(f"encoder_{index}").layer, f"layers.{index}."
            first_norm = {"attn_norm": "self_residual.norm"} if index else {}
            yield from links_of(block, _BLOCK | first_norm, prefix)
            attention, feed_forward = block.self_attention, block.feed_forward
            maps = attention.query_dense, attention.key_dense, attention.value_dense
            yield from _parts(f"{prefix}attn.Wqkv", *maps)
            yield from _parts(f"{prefix}mlp.Wi", feed_forward.inner_dense, feed_forward.gate_dense)


def _parts(name: str, *maps: keras.layers.Layer) -> Iterator[WeightLink]:
    """Links the linear maps that are stored as one."""
    for index, part in enumerate(maps):

        def convert(whole: np.ndarray, index: int = index) -> np.ndarray:
            return np.array_split(whole, len(maps))[index].T

        yield WeightLink(f"{name}.weight", part.kernel, convert)
