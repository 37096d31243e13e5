"""T5 (Raffel et al., 2020), with Flan-T5 and mT5."""

import re
from collections.abc import Iterator
from typing import Any

import keras

from keras_unidrop.models.pretrained.converter import (
    Converter,
    WeightLink,
    attention_paths,
    links_of,
)

_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "num_layers",
    "hidden_dim": "d_model",
    "intermediate_dim": "d_ff",
    "num_heads": "num_heads",
}


class T5Converter(Converter):
    """Pre-norm with RMS norms, no biases, and relative positions."""

    kind = "translator"
    usual_feed_forward = "relu"

    def is_tied(self) -> bool:
        """Whether the token table gives the logits, which the first T5 then scales down."""
        return self.config.get(
            "scale_decoder_outputs", self.config.get("tie_word_embeddings", True)
        )

    def _feed_forward(self) -> tuple[bool, str]:
        """Returns whether it is gated, and its activation."""
        name = self.config.get("feed_forward_proj", self.usual_feed_forward)
        activation = "gelu_new" if name == "gated-gelu" else name.removeprefix("gated-")
        return name.startswith("gated-"), self.activation(activation)

    def arguments(self) -> dict[str, Any]:
        config, sizes = self.config, self.sizes(_SIZES)
        gated, activation = self._feed_forward()
        return {
            **sizes,
            "num_decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
            "normalize_first": True,
            "activation": activation,
            "use_bias": False,
            "learned_positions": False,
            "max_positions": 1024,
            "architecture": {
                **self.sizes({"head_dim": "d_kv"}),
                "layer_norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
                "rms_norm": True,
                "gated": gated,
                "scale_scores": False,
                "sinusoids": None,
                "relative_buckets": config.get("relative_attention_num_buckets", 32),
                "relative_distance": config.get("relative_attention_max_distance", 128),
                "scale_embeddings": False,
                "scale_logits": self.is_tied(),
                "untied_output": not self.is_tied(),
            },
        }

    def own_dropouts(self) -> dict[str, float]:
        places = "residual", "attention", "activation", "output"
        return dict.fromkeys(places, self.config.get("dropout_rate", 0.1))

    def standard_name(self, name: str) -> str | None:
        if "EncDecAttention.relative_attention_bias" in name:  # It is stored, but never used.
            return None
        is_table = re.fullmatch(r"\w+\.embed_tokens\.weight", name)
        return (
            "shared.weight" if is_table or (name == "lm_head.weight" and self.is_tied()) else name
        )

    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        yield WeightLink("shared.weight", model.encoder.embedding.embeddings)
        if not self.is_tied():
            table = model.decoder.output_table.embeddings
            yield WeightLink("lm_head.weight", table, otherwise=("shared.weight",))
        for stack in (model.encoder, model.decoder):
            first = f"{stack.name}.block.0.layer.0.SelfAttention"
            yield WeightLink(f"{first}.relative_attention_bias.weight", stack.position_bias.table)
            yield from links_of(stack, {f"{stack.name}.final_layer_norm": "final_norm"})
            paths = self._block_paths(stack is model.decoder)
            for index, block in enumerate(stack.blocks):
                yield from links_of(block.layer, paths, f"{stack.name}.block.{index}.layer.")

    def _block_paths(self, has_context: bool) -> dict[str, str]:
        paths = attention_paths("0.SelfAttention", "self_attention", "q k v o")
        paths["0.layer_norm"] = "self_residual.norm"
        if has_context:
            paths |= attention_paths("1.EncDecAttention", "cross_attention", "q k v o")
            paths["1.layer_norm"] = "cross_residual.norm"
        last = 1 + has_context
        maps = {"wi_0": "inner", "wi_1": "gate"} if self._feed_forward()[0] else {"wi": "inner"}
        for theirs, ours in {**maps, "wo": "output"}.items():
            paths[f"{last}.DenseReluDense.{theirs}"] = f"feed_forward.{ours}_dense"
        return {**paths, f"{last}.layer_norm": "feed_residual.norm"}


class MT5Converter(T5Converter):
    """T5 whose output layer is always its own."""

    usual_feed_forward = "gated-gelu"

    def is_tied(self) -> bool:
        return False
