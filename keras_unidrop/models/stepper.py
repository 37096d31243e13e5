"""A `Transformer`'s layers for inference: a position at a time with the key/value cache, or all."""

import functools
from collections.abc import Callable
from typing import Any

from keras import ops

from keras_unidrop.layers.linear import project
from keras_unidrop.models.transformer import Transformer
from keras_unidrop.tokens import PAD_ID
from keras_unidrop.utils.typing import Tensor


class TransformerStepper:
    """What beam search calls. It uses the model's own layers, and none of its dropouts.

    `trace` may turn the encoder into a graph function, which searching and scoring then share.
    """

    def __init__(self, model: Transformer, trace: Callable | None = None) -> None:
        self._encode = trace(self._run_encoder) if trace else self._run_encoder
        self._layers = {layer.name: layer for layer in model.layers}
        config = model.get_config()
        self._encoders, self._decoders = (
            [self._layers[f"{stack}_{i}"].layer for i in range(config[f"num_{stack}_layers"])]
            for stack in ("encoder", "decoder")
        )

    def _run_encoder(self, source: Tensor) -> Tensor:
        segments = ops.cast(ops.not_equal(source, PAD_ID), "int32")
        memory = self._layers["source_positions"](self._layers["embedding"](source), segments)
        for encoder in self._encoders:
            memory = encoder(memory, segments)
        return self._norm("encoder_norm", memory)

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        """Returns the model's logits for rows that are padded at their ends."""
        memory, real = self._encode(source), ops.not_equal(source, PAD_ID)
        embedding = self._layers["embedding"]
        hidden = self._layers["target_positions"](embedding(target))
        for decoder in self._decoders:
            hidden = decoder(hidden, memory, context_mask=real)
        return embedding(self._norm("decoder_norm", hidden), reverse=True)

    def start(self, source: Tensor) -> tuple[Callable, list, tuple]:
        """Encodes padded source ids. Returns the step, empty caches, and what the beams share."""
        memory, real = self._encode(source), ops.not_equal(source, PAD_ID)
        contexts = [decoder.cross_attention.project_context(memory) for decoder in self._decoders]
        caches = [(keys[:, :, :0], values[:, :, :0]) for keys, values in contexts]
        # Transposed before the loop, as a few rows times a transposed matrix take 6 times as long.
        embedding = self._layers["embedding"]
        table = ops.transpose(ops.cast(embedding.embeddings, embedding.compute_dtype))
        return functools.partial(self._step, table), caches, (contexts, real)

    def _step(
        self, table: Tensor, ids: Tensor, position: Tensor, caches: list, shared: Any
    ) -> tuple[Tensor, list]:
        """Takes the newest ids, `(sentences, beams)`. Returns the next logits and caches."""
        contexts, real = shared
        embedding = self._layers["embedding"]
        hidden = self._layers["target_positions"](embedding(ids), positions=position)
        following = []
        for decoder, cache, context in zip(self._decoders, caches, contexts, strict=True):
            hidden, cache = decoder.decode_step(hidden, cache, context, real)
            following.append(cache)
        return project(self._norm("decoder_norm", hidden), table), following

    def _norm(self, name: str, hidden: Tensor) -> Tensor:
        return self._layers[name](hidden) if name in self._layers else hidden
