"""The Transformer's functional graph. The layers' names are part of the saved format."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_unidrop import layers
from keras_unidrop.config import UniDropConfig
from keras_unidrop.layers.noise import site_seed
from keras_unidrop.layers.replica import Tensor
from keras_unidrop.layers.segments import SegmentIds
from keras_unidrop.models.head_draw import HeadDraw


class TranslationGraph:
    """Wires the layers together from `Transformer`'s arguments.

    Every dropout is in the graph whatever its rate, so that models of one size have the same
    variables and the same saved layout.
    """

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        self._arguments = arguments
        self._rates = rates
        self._dtype = dtype
        self.inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional="_" in name)
            for name in ("source", "source_segments", "target", "target_segments")
        }
        self._embedding = layers.TiedEmbedding(
            arguments["vocabulary_size"],
            arguments["hidden_dim"],
            mask_zero=False,  # Segment ids mark the padding.
            **self._site("embedding"),
        )
        self.logits = self._connect()

    def _site(self, name: str) -> dict[str, Any]:
        return {
            "name": name,
            "seed": site_seed(self._arguments["seed"], name),
            "dtype": self._dtype,
        }

    def _connect(self) -> Tensor:
        encoders, decoders = (self._arguments[f"num_{s}_layers"] for s in ("encoder", "decoder"))
        heads = self._arguments["num_heads"]
        head_weights = HeadDraw(
            [heads] * encoders + [2 * heads] * decoders,
            self._rates.masked_heads,
            **self._site("head_draw"),
        )(self.inputs["source"])

        memory, source_segments = self._embed("source")  # (batch, source_length, hidden_dim)
        for index, weights in enumerate(head_weights[:encoders]):
            layer = self._block(layers.TransformerEncoder, "encoder", index)
            memory = layer(memory, segment_ids=source_segments, head_weights=weights)
        memory = self._final_norm(memory, "encoder_norm")

        hidden, target_segments = self._embed("target")  # (batch, target_length, hidden_dim)
        for index, weights in enumerate(head_weights[encoders:]):
            hidden = self._block(layers.TransformerDecoder, "decoder", index)(
                hidden,
                context=memory,
                segment_ids=target_segments,
                context_segment_ids=source_segments,
                head_weights=weights,
            )
        hidden = self._final_norm(hidden, "decoder_norm")
        hidden = layers.FeatureDropout(self._rates.output, **self._site("output_dropout"))(hidden)
        return self._embedding(hidden, reverse=True)  # (batch, target_length, vocabulary_size)

    def _embed(self, side: str) -> tuple[Tensor, Tensor]:
        rates = self._rates
        ids = self.inputs[side]
        segments = SegmentIds(name=f"{side}_sentences")(ids, self.inputs[f"{side}_segments"])
        blanks = rates.blanks_tokens and rates.data_side in (side, "both")
        hidden = layers.WordDropout(
            rates.sequence_keep,
            rates.token if blanks else 0.0,
            word_start_ids=self._arguments["word_start_ids"] if rates.whole_words else None,
            **self._site(f"{side}_word_dropout"),
        )(self._embedding(ids), ids, segments)
        hidden = layers.PositionEmbedding(
            learned=self._arguments["learned_positions"],
            max_length=self._arguments["max_positions"],
            **self._site(f"{side}_positions"),
        )(hidden, segments)
        dropout = layers.FeatureDropout(rates.residual or 0.0, **self._site(f"{side}_dropout"))
        return dropout(hidden), segments

    def _block(self, kind: type, stack: str, index: int) -> layers.LayerDrop:
        rates = self._rates
        block = kind(
            self._arguments["intermediate_dim"],
            self._arguments["num_heads"],
            dropout=rates.residual,
            attention_dropout=rates.attention,
            activation_dropout=rates.activation,
            qkv_dropout=rates.qkv,
            head_dropout=rates.head,
            head_schedule=rates.head_schedule,
            activation=self._arguments["activation"],
            normalize_first=self._arguments["normalize_first"],
            **self._site(f"{stack}_block_{index}"),
        )
        rate = getattr(rates, f"{stack}_layer")
        return layers.LayerDrop(block, rate, **self._site(f"{stack}_{index}"))

    def _final_norm(self, hidden: Tensor, name: str) -> Tensor:
        if not self._arguments["normalize_first"]:
            return hidden
        return keras.layers.LayerNormalization(epsilon=1e-5, dtype=self._dtype, name=name)(hidden)
