"""What a translator's run starts from: nothing, a pretrained model, or a translator of ours."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_unidrop.data import Tokenizer, TranslatorTokenizer
from keras_unidrop.data.batching.row_store import DEFAULT_MAX_LENGTH
from keras_unidrop.data.pair_chunks import sample_pairs
from keras_unidrop.data.text.conventions import Conventions
from keras_unidrop.data.tokenization.coverage import report_unspelt
from keras_unidrop.data.tokenization.translator_files import Wishes
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding.sentences import longest_source
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import is_pretrained, load_trainable_translator
from keras_unidrop.inference.translator import Translator
from keras_unidrop.models import Transformer
from keras_unidrop.models.layer_changes import has_changed_kernels
from keras_unidrop.models.pretrained.loader import PretrainedModel
from keras_unidrop.recipe.translator import Origin
from keras_unidrop.recipe.values import Recipe, Request
from keras_unidrop.runs.tasks.base import weights_digest

logger = logging.getLogger(__name__)

_SAMPLE_PAIRS = 5000


def start_of(request: Request) -> "Start":
    """Returns the start that the settings name. `--from` takes a pretrained model too."""
    pretrained, earlier = request["pretrained"], request["start_from"]
    if pretrained and earlier:
        raise InputError("Start from either --pretrained or --from. A run holds its own model.")
    if pretrained or (earlier and is_pretrained(earlier)):
        return FromPretrained(request, pretrained or earlier)
    for name in request.named.intersection(Wishes._fields):
        raise InputError(f"`{name}` is for --pretrained. A run keeps the direction that it has.")
    return FromTranslator(request) if earlier else Start()


class Start:
    """A new model and a new tokenizer. The subclasses bring their own.

    Attributes:
        origin: What the recipe needs to know of a trained model, or `None`.
        base: The translator of ours that it starts from, if any.
    """

    origin: Origin | None = None
    base: Translator | None = None

    @property
    def is_pretrained(self) -> bool:
        """Whether the model and the tokenizer are, or descend from, someone else's."""
        return bool(self.origin and self.origin.own_dropouts)

    def digest(self) -> str | None:
        """Returns a hash of the weights that the run starts from."""
        return None

    def longest_source(self) -> int:
        """Returns the most subwords that the translator takes as one sentence."""
        return longest_source(self.origin.arguments) if self.origin and self.is_pretrained else 256

    def longest_pair(self) -> int | None:
        """Returns the most ids of a side, if a pretrained table of positions sets a limit."""
        arguments = self.origin.arguments if self.origin and self.is_pretrained else {}
        positions = arguments["max_positions"] if arguments.get("learned_positions") else None
        return positions if positions and positions < DEFAULT_MAX_LENGTH else None

    def new_tokenizer(self, recipe: Recipe, pairs: tf.data.Dataset) -> EitherTokenizer:
        """Returns the tokenizer for a run on these training pairs."""
        data, tokenizer = recipe.section("data"), self._subwords(recipe, pairs)
        if isinstance(tokenizer, TranslatorTokenizer):
            _report_coverage(tokenizer, pairs)
            return tokenizer
        if any(named := (data["source_numbers"], data["target_numbers"])):
            tokenizer = tokenizer.with_number_formats(*named)
        if tokenizer.placeholders:
            _log_number_formats(tokenizer.placeholders.conventions)
        return tokenizer

    def _subwords(self, recipe: Recipe, pairs: tf.data.Dataset) -> EitherTokenizer:
        return Tokenizer.train(
            pairs, recipe["data.vocabulary_size"], placeholders=recipe["data.copy"]
        )

    def new_model(
        self, recipe: Recipe, tokenizer: EitherTokenizer, **arguments: Any
    ) -> Transformer:
        """Returns the model at its first weights."""
        size = tokenizer.vocabulary_size
        return Transformer.from_preset(
            recipe["preset"], size, **arguments, **recipe.section("model")
        )


class FromPretrained(Start):
    """A model from Hugging Face's files."""

    def __init__(self, request: Request, source: str) -> None:
        self._source, self._model = source, PretrainedModel(source, "translator")
        self._model.check_training_fits(bool(request["training.lora"]))
        direction = {name: request[name] for name in Wishes._fields}
        self._tokenizer = TranslatorTokenizer.from_pretrained(source, **direction)
        arguments = {**self._model.arguments, "pretrained": source, "preset": "base"}
        self.origin = Origin(
            source, _fixed(request, arguments), arguments, self._model.own_dropouts
        )

    def digest(self) -> str:
        return self._model.digest()

    def _subwords(self, recipe: Recipe, pairs: tf.data.Dataset) -> EitherTokenizer:
        return self._tokenizer

    def new_model(
        self, recipe: Recipe, tokenizer: EitherTokenizer, **arguments: Any
    ) -> Transformer:
        return Transformer.from_pretrained(self._source, tokenizer, **arguments)


class FromTranslator(Start):
    """A run's translator, or an export's."""

    base: Translator

    def __init__(self, request: Request) -> None:
        self.base = base = load_trainable_translator(request["start_from"])
        if has_changed_kernels(base.model):
            raise InputError("Start from a model before `quantize` or `enable_lora`, not after.")
        config, own = base.model.get_config(), None
        fixed = _fixed(request, config)
        if isinstance(base.tokenizer, TranslatorTokenizer):
            names = "residual", "attention", "activation", "output"
            own = {name: config["unidrop"][name] for name in names}
        else:
            fixed["data.copy"] = base.tokenizer.has_placeholders
        self.origin = Origin(request["start_from"], fixed, config, own)

    def digest(self) -> str:
        return weights_digest(self.base.model, self.base.tokenizer.proto)

    def _subwords(self, recipe: Recipe, pairs: tf.data.Dataset) -> EitherTokenizer:
        tokenizer = self.base.tokenizer
        if isinstance(tokenizer, Tokenizer) and recipe["data.copy"]:
            return tokenizer.adapted_to(pairs)
        return tokenizer

    def new_model(
        self, recipe: Recipe, tokenizer: EitherTokenizer, **arguments: Any
    ) -> Transformer:
        config = {**self.base.model.get_config(), "layer_changes": {}, "trainable": True}
        model = Transformer.from_config({**config, **arguments})
        model.set_weights(self.base.model.get_weights())
        return model


def _fixed(request: Request, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that a model's arguments fix."""
    size = {f"model.{name}": arguments[name] for name in request.section("model")}
    return {
        "preset": arguments["preset"],
        **size,
        "data.vocabulary_size": arguments["vocabulary_size"],
    }


def _report_coverage(tokenizer: TranslatorTokenizer, pairs: tf.data.Dataset) -> None:
    sources, targets = ([t.decode() for t in side] for side in sample_pairs(pairs, _SAMPLE_PAIRS))
    unknown = tokenizer.special_ids.unknown
    report_unspelt(sources, tokenizer.tokenize, unknown, "sources", "It cannot read those parts.")
    effect = "Its translations will lack those parts."
    report_unspelt(targets, tokenizer.target.tokenize, unknown, "targets", effect)


def _log_number_formats(conventions: Conventions) -> None:
    formats = conventions.source_numbers, conventions.target_numbers
    if None not in formats:
        logger.info("Numbers such as %s are translated as %s.", *formats)
    elif conventions.numbers_are_named:
        logger.info("Numbers are copied as they are.")
    else:
        logger.info(
            "Numbers are copied as they are: too few pairs show how both languages write them. "
            "To convert them, pass for example --source-numbers 1.000,5 --target-numbers 1,000.5."
        )
