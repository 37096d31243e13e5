"""The encoder and the decoder: the one forward pass that training, search and scoring all run.

A stack holds layers but is not one, so a model's functional graph stays flat. The layers' names
and the order of their calls are part of the saved format. Every dropout is in the graph whatever
its rate, so that models of one size have the same variables and the same saved layout.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import keras

from keras_unidrop import layers
from keras_unidrop.dropout.heads import HeadDraw
from keras_unidrop.dropout.noise import site_seed
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.layers.architecture import Architecture
from keras_unidrop.layers.attention import Cache
from keras_unidrop.layers.embeddings import LogitBias
from keras_unidrop.layers.linear import project
from keras_unidrop.layers.relative_positions import RelativePositionBias
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

_SIZES = ("vocabulary_size", "hidden_dim", "intermediate_dim", "num_heads", "max_positions")


class LayerFactory:
    """Checks a model's arguments, and makes its layers from them.

    Args:
        arguments: The constructor's, other than the next two.
        rates: The dropout rates, with none left to the task.
        dtype: The dtype policy.
        **fixed: The fields of `Architecture` that are not among the arguments.
    """

    def __init__(
        self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any, **fixed: Any
    ) -> None:
        sizes = [name for name in arguments if name in _SIZES or name.endswith("_layers")]
        self.arguments = {**arguments, **{n: checks.check_integer(n, arguments[n]) for n in sizes}}
        largest = self.arguments["vocabulary_size"] - 1
        self.arguments["special_ids"] = _checked_special_ids(arguments["special_ids"], largest)
        self.architecture = Architecture.from_arguments(self.arguments, **fixed)
        further = dict(arguments["architecture"] or {}).items()
        # Keras would wrap a dict or a list that a model holds.
        self.arguments["architecture"] = tuple(
            (name, tuple(value) if isinstance(value, list) else value) for name, value in further
        )
        self.rates = rates
        self.policy = keras.dtype_policies.get(dtype)
        heads, depth = self.arguments["num_heads"], self.arguments["num_encoder_layers"]
        counts = [heads] * depth + [2 * heads] * self.arguments.get("num_decoder_layers", 0)
        self._head_draw = HeadDraw(counts, rates.masked_heads, **self.options("head_draw"))
        if arguments["hidden_dim"] % arguments["num_heads"] and not self.architecture.head_dim:
            raise InputError(
                "`num_heads` must divide `hidden_dim`. Received: "
                f"num_heads={arguments['num_heads']}, hidden_dim={arguments['hidden_dim']}"
            )
        if arguments["word_start_ids"] is not None:
            self.arguments["word_start_ids"] = tuple(map(int, arguments["word_start_ids"]))
        elif rates.blanks_tokens and rates.whole_words:
            raise InputError("To blank whole words, pass word_start_ids=tokenizer.word_start_ids.")

    def options(self, name: str) -> dict[str, Any]:
        """Returns a layer's name, its dtype, and a seed of its own."""
        return {"name": name, "seed": site_seed(self.arguments["seed"], name), "dtype": self.policy}

    def embedding(self, name: str, rows: int) -> keras.layers.Layer:
        return self.architecture.embedding(rows, self.arguments["hidden_dim"], **self.options(name))

    def norm(self, name: str) -> keras.layers.Layer:
        return self.architecture.norm(name=name, dtype=self.policy)

    def dropout(self, name: str, rate: float | None) -> layers.FeatureDropout:
        return layers.FeatureDropout(rate or 0.0, **self.options(name))

    def word_dropout(self, side: str) -> layers.WordDropout:
        rates = self.rates
        return layers.WordDropout(
            rates.sequence_keep,
            rates.token if rates.blanks_tokens and rates.data_side in (side, "both") else 0.0,
            self.arguments["special_ids"],
            self.arguments["word_start_ids"] if rates.whole_words else None,
            **self.options(f"{side}_word_dropout"),
        )

    def block(self, block_class: type, stack: str, index: int) -> layers.LayerDrop:
        block = block_class(
            self.arguments["intermediate_dim"],
            self.arguments["num_heads"],
            unidrop=self.rates,
            **self.architecture.of_layer(index).block_arguments(),
            **self.options(f"{stack}_block_{index}"),
        )
        rate = getattr(self.rates, f"{stack}_layer")
        return layers.LayerDrop(block, rate, **self.options(f"{stack}_{index}"))

    def head_weights(self, ids: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns HeadMask's weights for each of the encoder's layers, and of the decoder's."""
        weights, depth = self._head_draw(ids), self.arguments["num_encoder_layers"]
        return weights[:depth], weights[depth:]


class _Stack:
    """Embeddings, blocks and a final norm, as far as the architecture has them.

    Args:
        factory: Makes the layers.
        embedding: The token table, which two stacks may share.
        names: Those of the position layer and of the dropout after it.
    """

    name: str
    side: str
    block_class: type
    position_bias: Any = None

    def __init__(self, factory: LayerFactory, embedding: Any, names: tuple[str, str]) -> None:
        architecture, depth = factory.architecture, factory.arguments[f"num_{self.name}_layers"]
        self.embedding = embedding
        self.word_dropout = factory.word_dropout(self.side)
        self.positions = architecture.positions(**factory.options(names[0]))
        self.type_embedding = self.embedding_norm = self.final_norm = None
        if architecture.num_types:
            self.type_embedding = factory.embedding("type_embedding", architecture.num_types)
            self.add = keras.layers.Add(name="sum", dtype=factory.policy)
        if architecture.normalize_embeddings:
            self.embedding_norm = factory.norm(names[1].replace("dropout", "norm"))
        if architecture.relative_buckets:
            self.position_bias = RelativePositionBias(
                factory.arguments["num_heads"],
                architecture.relative_buckets,
                architecture.relative_distance,
                causal=self.side == "target",
                name=f"{self.name}_position_bias",
                dtype=factory.policy,
            )
        self.dropout = factory.dropout(names[1], factory.rates.residual)
        self.blocks = [factory.block(self.block_class, self.name, i) for i in range(depth)]
        if architecture.normalize_first:
            self.final_norm = factory.norm(f"{self.name}_norm")

    def _embed(
        self,
        ids: Tensor,
        segments: Tensor | None,
        sentences: Tensor | None = None,
        types: Tensor | None = None,
        position: Tensor | None = None,
    ) -> Tensor:
        sentences = segments if sentences is None else sentences
        hidden = self.word_dropout(self.embedding(ids), ids, sentences)
        hidden = self.positions(hidden, segments, position)
        if self.type_embedding is not None:
            hidden = self.add([hidden, self.type_embedding(types)])
        return self.dropout(hidden if self.embedding_norm is None else self.embedding_norm(hidden))

    def _bias(self, ids: Tensor, position: Tensor | None = None) -> dict[str, Tensor]:
        """Returns the blocks' argument for relative positions, if the stack has those."""
        if self.position_bias is None:
            return {}
        return {"position_bias": self.position_bias(ids, position)}

    def _normalize(self, hidden: Tensor) -> Tensor:
        return hidden if self.final_norm is None else self.final_norm(hidden)


class Encoder(_Stack):
    """A translator's or a classifier's encoder."""

    name, side, block_class = "encoder", "source", layers.TransformerEncoder

    def encode(
        self,
        ids: Tensor,
        segments: Tensor,
        head_weights: Sequence[Tensor] | None = None,
        *,
        sentences: Tensor | None = None,
        types: Tensor | None = None,
    ) -> Tensor:
        """Returns the features of `(batch, length)` ids: `(batch, length, hidden_dim)`.

        Args:
            ids: The tokens.
            segments: Each token's segment, inside which it attends. 0 is padding.
            head_weights: HeadMask's, for each block.
            sentences: What word dropout takes for one sequence, if that is not a segment.
            types: Each token's row in the table of types.
        """
        hidden, bias = self._embed(ids, segments, sentences, types), self._bias(ids)
        for index, block in enumerate(self.blocks):
            weights = head_weights and head_weights[index]
            hidden = block(hidden, segment_ids=segments, head_weights=weights, **bias)
        return self._normalize(hidden)


class SearchCache(NamedTuple):
    """What the decoder reads, in place of the encoder's output, to decode one position.

    Attributes:
        position: That position.
        targets: Each block's keys and values of the earlier positions. `decode` extends them.
        sources: Each block's keys and values of the encoder's output.
        source_mask: `(batch, source_length)`, false for padding.
        output_kernel: The output table, transposed.
    """

    position: Tensor
    targets: list[Cache]
    sources: list[Cache]
    source_mask: Tensor
    output_kernel: Tensor


class Decoder(_Stack):
    """A translator's decoder, with FD-4 and the linear map to the logits."""

    name, side, block_class = "decoder", "target", layers.TransformerDecoder

    def __init__(self, factory: LayerFactory, embedding: Any, names: tuple[str, str]) -> None:
        super().__init__(factory, embedding, names)
        self.output_dropout = factory.dropout("output_dropout", factory.rates.output)
        architecture, arguments = factory.architecture, factory.arguments
        self.output_table, self.logit_scale, self.logit_bias = embedding, None, None
        if architecture.untied_output:
            self.output_table = factory.embedding("output_table", arguments["vocabulary_size"])
        if architecture.scale_logits:
            self.logit_scale = arguments["hidden_dim"] ** -0.5
        if architecture.logit_bias:
            self.logit_bias = LogitBias(name="logit_bias", dtype=factory.policy)

    def decode(
        self,
        ids: Tensor,
        segments: Tensor | None = None,
        memory: Tensor | None = None,
        memory_segments: Tensor | None = None,
        head_weights: Sequence[Tensor] | None = None,
        *,
        cache: SearchCache | None = None,
    ) -> Tensor:
        """Returns the logits of the tokens that follow `ids`, `(batch, length, vocabulary_size)`.

        Give it the encoder's output as `memory`, with its segments. Or give it a `cache` alone:
        `ids` are then `(batch, beams)`, the newest token of each hypothesis.
        """
        hidden = self._embed(ids, segments, position=cache and cache.position)
        bias = self._bias(ids, cache and cache.position)
        for index, block in enumerate(self.blocks):
            if cache is None:
                hidden = block(
                    hidden,
                    context=memory,
                    segment_ids=segments,
                    context_segment_ids=memory_segments,
                    head_weights=head_weights and head_weights[index],
                    **bias,
                )
            else:
                hidden, cache.targets[index] = block.layer.decode_step(
                    hidden, cache.targets[index], cache.sources[index], cache.source_mask, **bias
                )
        hidden = self.output_dropout(self._normalize(hidden))
        if self.logit_scale:
            hidden = hidden * self.logit_scale
        if cache is None:
            logits = self.output_table(hidden, reverse=True)
        else:
            logits = project(hidden, cache.output_kernel)
        return logits if self.logit_bias is None else self.logit_bias(logits)


def _checked_special_ids(given: Any, largest: int) -> tuple[int, ...]:
    ids = tuple(given) if isinstance(given, Iterable) else ()
    if len(ids) < 3:
        raise InputError(
            "`special_ids` must list the padding, the start and the end id. "
            f"Received: special_ids={given!r}"
        )
    return tuple(checks.check_integer("special_ids", each, 0, largest) for each in ids)
