"""The Transformer's functional graph."""

from collections.abc import Mapping
from typing import Any

import keras

from keras_unidrop import layers
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.models.graph import Graph
from keras_unidrop.utils.segments import SegmentIds
from keras_unidrop.utils.typing import Tensor


class TranslationGraph(Graph):
    """Wires the layers together from `Transformer`'s arguments."""

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        super().__init__(arguments, rates, dtype)
        self.inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional="_" in name)
            for name in ("source", "source_segments", "target", "target_segments")
        }
        self._embedding = layers.TiedEmbedding(
            arguments["vocabulary_size"],
            arguments["hidden_dim"],
            mask_zero=False,  # Segment ids mark the padding.
            **self._layer_arguments("embedding"),
        )
        self.outputs = self._connect()

    def _connect(self) -> Tensor:
        encoders, decoders = (self.arguments[f"num_{s}_layers"] for s in ("encoder", "decoder"))
        heads = self.arguments["num_heads"]
        heads_per_layer = [heads] * encoders + [2 * heads] * decoders
        head_weights = self._head_weights(heads_per_layer, self.inputs["source"])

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
        hidden = self._dropout(self.rates.output, "output_dropout")(hidden)
        return self._embedding(hidden, reverse=True)  # (batch, target_length, vocabulary_size)

    def _embed(self, side: str) -> tuple[Tensor, Tensor]:
        ids = self.inputs[side]
        segments = SegmentIds(name=f"{side}_sentences")(ids, self.inputs[f"{side}_segments"])
        hidden = self._word_dropout(side)(self._embedding(ids), ids, segments)
        hidden = layers.PositionEmbedding(
            learned=self.arguments["learned_positions"],
            max_length=self.arguments["max_positions"],
            **self._layer_arguments(f"{side}_positions"),
        )(hidden, segments)
        return self._dropout(self.rates.residual, f"{side}_dropout")(hidden), segments
