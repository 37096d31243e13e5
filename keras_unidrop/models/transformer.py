"""The encoder-decoder Transformer with UniDrop."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import keras
from keras import ops

from keras_unidrop.dropout.rates import UniDropConfig, as_config
from keras_unidrop.errors import InputError
from keras_unidrop.models.layer_changes import pruned
from keras_unidrop.models.pretrained.loader import PretrainedModel
from keras_unidrop.models.stacks import Decoder, Encoder, LayerFactory
from keras_unidrop.models.unidrop_model import UniDropModel, constructor_arguments
from keras_unidrop.recipe.presets import get_preset
from keras_unidrop.recipe.translator import translator_optimizer
from keras_unidrop.tokens import PROTECTED_IDS
from keras_unidrop.training import TokenCrossEntropy
from keras_unidrop.utils import hub
from keras_unidrop.utils.files import PathLike
from keras_unidrop.utils.segments import SegmentIds
from keras_unidrop.utils.typing import Tensor


@keras.saving.register_keras_serializable(package="keras_unidrop")
class Transformer(UniDropModel, keras.Model):
    """A functional Transformer that maps source and target ids to next-token logits.

    One table embeds both languages and gives the logits.

    Args:
        vocabulary_size: The number of ids.
        num_encoder_layers: The encoder's depth.
        num_decoder_layers: The decoder's depth.
        hidden_dim: The model's width.
        intermediate_dim: The feed-forward networks' inner width.
        num_heads: The heads in each attention. It must divide `hidden_dim`.
        unidrop: The dropout rates, `"off"`, or `"on"` for the paper's, which is the default. Give
            the pipeline the same.
        normalize_first: Pre-norm rather than post-norm.
        activation: The name of the feed-forward networks' activation.
        use_bias: Whether the blocks' linear maps and the norms have biases.
        learned_positions: Learned rather than sinusoidal positions.
        max_positions: The length of the learned tables.
        architecture: Further choices, by the names of `layers.architecture.Architecture`'s fields,
            such as `{"rms_norm": True, "gated": True}`.
        special_ids: The padding, the start and the end id, and any others that word dropout
            leaves alone. By default those of `ud.data.Tokenizer`: 0, 2 and 3.
        word_start_ids: `tokenizer.word_start_ids`, needed to blank whole words.
        preset: The preset whose residual dropout and learning rate are the defaults.
        pretrained: The name of the model that the weights came from. It only changes the default
            learning rate: `from_pretrained` is what loads them.
        seed: Makes the initial weights and all noise repeatable.
        dtype: A dtype policy, such as `"mixed_bfloat16"`. By default Keras's global one.

    Call arguments:
        inputs: A dict of `(batch, length)` ids. `"source"`; `"target"`, which starts with the
            start id; and for packed rows `"source_segments"` and `"target_segments"`.

    Example:

    ```python
    model = ud.models.Transformer.from_preset("mini", vocabulary_size=100)
    logits = model({"source": keras.ops.array([[7, 8, 3]]), "target": keras.ops.array([[2, 9]])})
    ```

    Reference: Wu et al., 2021, https://arxiv.org/abs/2104.04946
    """

    kind = "translator"

    def __init__(
        self,
        vocabulary_size: int,
        *,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        hidden_dim: int = 512,
        intermediate_dim: int = 2048,
        num_heads: int = 8,
        unidrop: UniDropConfig | str | None = None,
        normalize_first: bool = False,
        activation: str = "relu",
        use_bias: bool = True,
        learned_positions: bool = False,
        max_positions: int = 1024,
        architecture: Mapping[str, Any] | None = None,
        special_ids: Sequence[int] = PROTECTED_IDS,
        word_start_ids: Sequence[int] | None = None,
        preset: str = "base",
        pretrained: str | None = None,
        seed: int | None = None,
        dtype: Any = None,
        name: str = "transformer",
        trainable: bool = True,
    ) -> None:
        arguments = constructor_arguments(locals())
        rates = get_preset(preset).translator_rates(as_config(unidrop))
        factory = LayerFactory(arguments, rates, dtype)
        is_t5 = pretrained and not factory.architecture.scale_scores
        if is_t5 and factory.policy.compute_dtype == "float16":
            raise InputError("T5's features overflow float16. Use mixed_bfloat16, or float32.")
        embedding = factory.embedding("embedding", vocabulary_size)
        encoder = Encoder(factory, embedding, ("source_positions", "source_dropout"))
        decoder = Decoder(factory, embedding, ("target_positions", "target_dropout"))

        inputs = {
            name: keras.Input((None,), dtype="int32", name=name, optional="_" in name)
            for name in ("source", "source_segments", "target", "target_segments")
        }
        source, source_segments, target, target_segments = inputs.values()
        padding, start = factory.arguments["special_ids"][:2]
        source_segments = SegmentIds(padding, name="source_sentences")(source, source_segments)
        # Some models start the decoder with the padding id. Padding at a target's end need not be
        # hidden, as no earlier position attends to it.
        padding = None if start == padding else padding
        target_segments = SegmentIds(padding, name="target_sentences")(target, target_segments)
        encoder_heads, decoder_heads = factory.head_weights(source)
        memory = encoder.encode(source, source_segments, encoder_heads)
        logits = decoder.decode(target, target_segments, memory, source_segments, decoder_heads)

        super().__init__(inputs=inputs, outputs=logits, name=name)
        self._init_from(factory, trainable)
        self.encoder, self.decoder = encoder, decoder

    @classmethod
    def from_preset(cls, preset: str, vocabulary_size: int, **kwargs: Any) -> Self:
        """Returns a new model of a standard size.

        Args:
            preset: `"mini"`, `"tiny"`, `"iwslt"`, `"base"` or `"big"`.
            vocabulary_size: The number of ids.
            **kwargs: Any other argument of the class. They override the preset.
        """
        architecture = get_preset(preset).architecture()
        return cls(vocabulary_size, preset=preset, **{**architecture, **kwargs})

    @classmethod
    def from_pretrained(cls, source: PathLike, tokenizer: Any = None, **kwargs: Any) -> Self:
        """Returns a Marian, T5, BART, mBART, M2M100 or NLLB model in our layers.

        Args:
            source: A name on the Hugging Face Hub, or a folder with `config.json` and
                `model.safetensors`.
            tokenizer: Its `TranslatorTokenizer`, for the special ids. By default the config's.
            **kwargs: The class's arguments other than the size. Without `unidrop`, or with
                `"off"`, the model keeps the dropouts of its pretraining and gets no others.
        """
        found = PretrainedModel(source, cls.kind)
        special = tokenizer.framing.protected_ids if tokenizer else hub.special_ids(source)
        rates = found.rates(kwargs.pop("unidrop", None))
        model = cls(
            unidrop=rates, special_ids=special, pretrained=str(source), **found.arguments, **kwargs
        )
        found.load_into(model)
        return model

    def prune(
        self,
        *,
        encoder_layers: Iterable[int] | None = None,
        decoder_layers: Iterable[int] | None = None,
    ) -> Self:
        """Returns an uncompiled copy with fewer layers, as if LayerDrop had dropped the others.

        Args:
            encoder_layers: The encoder's layers to keep, counted from 0. By default all.
            decoder_layers: The decoder's.
        """
        return pruned(self, {"encoder": encoder_layers, "decoder": decoder_layers})

    def _with_optional_inputs(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping) or not {"source", "target"} <= inputs.keys():
            raise ValueError(
                'A Transformer takes a dict of ids with the keys "source" and "target". '
                f"Received: {list(inputs) if isinstance(inputs, Mapping) else type(inputs)}"
            )
        inputs = {"source_segments": None, "target_segments": None, **inputs}
        if (inputs["source_segments"] is None) != (inputs["target_segments"] is None):
            raise ValueError('Packed rows need both "source_segments" and "target_segments".')
        return inputs

    def compile(
        self,
        optimizer: Any = "auto",
        loss: Any = "auto",
        *,
        metrics: Sequence | None = None,
        weighted_metrics: Sequence | None = None,
        precision: str = "auto",
        **kwargs: Any,
    ) -> None:
        """Sets the model up for training. With no arguments, by the Transformer's recipe.

        Args:
            optimizer: Any Keras optimizer. By default Adam by the preset's recipe, whose rate
                falls to zero at the end of `fit`.
            loss: Any Keras loss on logits. By default `TokenCrossEntropy`, smoothed by 0.1.
            metrics: Any Keras metrics. Like the loss, they leave padding out.
            weighted_metrics: The same as `metrics`.
            precision: What training multiplies in: `"float32"`, `"mixed_bfloat16"`, or by default
                the faster of the two on this machine. Weights and predictions stay float32.
            **kwargs: As in `TrainerMixin.compile`.
        """
        self._compile_by_recipe(
            optimizer,
            translator_optimizer(dict(self._arguments)),
            TokenCrossEntropy() if loss == "auto" else loss,
            precision,
            weighted_metrics=[*(metrics or []), *(weighted_metrics or [])] or None,
            **kwargs,
        )

    def label_mask(self, y: Tensor, y_pred: Tensor) -> Tensor:
        """Padding does not count."""
        return ops.not_equal(y, self.special_ids[0])

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """Keras's own export, from `"source"` and `"target"` ids to logits."""
        ids = {n: keras.InputSpec(shape=(None, None), dtype="int32") for n in ("source", "target")}
        super().export(filepath, *args, **{"input_signature": [ids], **kwargs})
