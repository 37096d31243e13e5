"""A `Transformer` for inference: a position at a time with the key/value cache, or all at once."""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_unidrop.models.stacks import SearchCache
from keras_unidrop.models.transformer import Transformer
from keras_unidrop.utils.typing import Tensor


class TransformerStepper:
    """What searching and scoring call. It takes rows that are padded at their ends.

    `trace` may turn the encoder into a graph function, which the two then share.
    """

    def __init__(self, model: Transformer, trace: Callable | None = None) -> None:
        def encode(source: Tensor) -> tuple[Tensor, Tensor]:
            segments = ops.cast(ops.not_equal(source, model.special_ids[0]), "int32")
            return model.encoder.encode(source, segments), segments

        self._encode = trace(encode) if trace else encode
        self._decoder = model.decoder

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        """Returns the logits at every position of the target."""
        return self._decoder.decode(target, None, *self._encode(source))

    def start(self, source: Tensor) -> tuple[Callable, list, tuple]:
        """Encodes the source. Returns the step, empty caches, and what a sentence's beams share."""
        memory, segments = self._encode(source)
        decoder, embedding = self._decoder, self._decoder.output_table
        sources = [block.layer.cross_attention.project_context(memory) for block in decoder.blocks]
        # Transposed before the loop, as a few rows times a transposed matrix take 6 times as long.
        kernel = ops.transpose(ops.cast(embedding.embeddings, embedding.compute_dtype))

        def step(ids: Tensor, position: Tensor, targets: list, shared: Any) -> tuple[Tensor, list]:
            cache = SearchCache(position, list(targets), shared[0], shared[1], kernel)
            return decoder.decode(ids, cache=cache), cache.targets

        empty = [(keys[:, :, :0], values[:, :, :0]) for keys, values in sources]
        return step, empty, (sources, segments > 0)
