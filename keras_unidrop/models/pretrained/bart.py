"""BART (Lewis et al., 2020), and the translators that are stored in its layout."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

import keras
import numpy as np

from keras_unidrop.models.pretrained.converter import (
    Converter,
    WeightLink,
    attention_paths,
    links_of,
)

_SIZES = {
    "vocabulary_size": "vocab_size",
    "num_encoder_layers": "encoder_layers",
    "num_decoder_layers": "decoder_layers",
    "hidden_dim": "d_model",
    "intermediate_dim": "encoder_ffn_dim",
    "num_heads": "encoder_attention_heads",
    "max_positions": "max_position_embeddings",
}
_MAPS = "q_proj k_proj v_proj out_proj"
_ENCODER_BLOCK = {
    **attention_paths("self_attn", "self_attention", _MAPS),
    "self_attn_layer_norm": "self_residual.norm",
    "fc1": "feed_forward.inner_dense",
    "fc2": "feed_forward.output_dense",
    "final_layer_norm": "feed_residual.norm",
}
_DECODER_BLOCK = {
    **_ENCODER_BLOCK,
    **attention_paths("encoder_attn", "cross_attention", _MAPS),
    "encoder_attn_layer_norm": "cross_residual.norm",
}
_FIRST_POSITION = 2  # The row of a learned table that a sentence's first token gets.


class BartConverter(Converter):
    """Post-norm, with learned positions and a norm after the embeddings.

    Attributes:
        sinusoids: Their layout, or `None` for learned positions and that norm.
        defaults: What `transformers` assumes where the config is silent.
    """

    kind = "translator"
    normalize_first = False
    sinusoids: str | None = None
    has_logit_bias = True
    defaults: ClassVar = {"activation_function": "gelu", "scale_embedding": False}

    def arguments(self) -> dict[str, Any]:
        config, sizes = {**self.defaults, **self.config}, self.sizes(_SIZES)
        self.require(
            decoder_ffn_dim=sizes["intermediate_dim"],
            decoder_attention_heads=sizes["num_heads"],
            decoder_vocab_size=sizes["vocabulary_size"],
            share_encoder_decoder_embeddings=True,
        )
        return {
            **sizes,
            "normalize_first": self.normalize_first,
            "activation": self.activation(config["activation_function"]),
            "learned_positions": self.sinusoids is None,
            "architecture": {
                "sinusoids": self.sinusoids,
                "normalize_embeddings": self.sinusoids is None,
                "scale_embeddings": config["scale_embedding"],
                "untied_output": not config.get("tie_word_embeddings", True),
                "logit_bias": self.has_logit_bias,
            },
        }

    def own_dropouts(self) -> dict[str, float]:
        return {
            "residual": self.config.get("dropout", 0.1),
            "attention": self.config.get("attention_dropout", 0.0),
            "activation": self.config.get("activation_dropout", 0.0),
        }

    def standard_name(self, name: str) -> str | None:
        name = name.removeprefix("model.")
        if name.endswith(".version") or (self.sinusoids and ".embed_positions." in name):
            return None
        is_tied = name == "lm_head.weight" and self.config.get("tie_word_embeddings", True)
        return (
            "shared.weight" if is_tied or re.fullmatch(r"\w+\.embed_tokens\.weight", name) else name
        )

    def weights(self, model: keras.Model) -> Iterator[WeightLink]:
        decoder = model.decoder
        yield WeightLink("shared.weight", decoder.embedding.embeddings)
        if decoder.output_table is not decoder.embedding:
            yield WeightLink("lm_head.weight", decoder.output_table.embeddings)
        if self.has_logit_bias:
            yield WeightLink("final_logits_bias", decoder.logit_bias.bias, np.ravel, (None,))
        for stack, paths in ((model.encoder, _ENCODER_BLOCK), (decoder, _DECODER_BLOCK)):
            if not self.sinusoids:
                name, table = f"{stack.name}.embed_positions.weight", stack.positions.table
                yield WeightLink(name, table, lambda rows: rows[_FIRST_POSITION:])
                yield from links_of(stack, {f"{stack.name}.layernorm_embedding": "embedding_norm"})
            if self.normalize_first:
                yield from links_of(stack, {f"{stack.name}.layer_norm": "final_norm"})
            for index, block in enumerate(stack.blocks):
                yield from links_of(block.layer, paths, f"{stack.name}.layers.{index}.")


class MBartConverter(BartConverter):
    """BART with pre-norm (Liu et al., 2020)."""

    normalize_first = True


class MarianConverter(BartConverter):
    """The original Transformer, as OPUS-MT (Tiedemann and Thottingal, 2020) has it."""

    sinusoids = "marian"


class M2M100Converter(BartConverter):
    """Pre-norm with sinusoids: M2M100 (Fan et al., 2021) and NLLB (NLLB Team, 2022)."""

    normalize_first = True
    sinusoids = "fairseq"
    has_logit_bias = False
    defaults: ClassVar = {"activation_function": "relu", "scale_embedding": True}

    def arguments(self) -> dict[str, Any]:
        self.require(pad_token_id=1)  # Positions count from the id after it.
        return super().arguments()
