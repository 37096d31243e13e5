"""A trained model and its tokenizer, as one thing that translates, is saved and is exported."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf

from keras_unidrop.data.holdout import SeenTexts
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import tokenize_start
from keras_unidrop.data.tokenization.translator_tokenizer import (
    EitherTokenizer,
    TranslatorTokenizer,
)
from keras_unidrop.decoding.lines import Found, LineHandling, within_limit
from keras_unidrop.decoding.sentences import NO_SCORE, as_line, before_end, longest_source, with_end
from keras_unidrop.decoding.text_search import TextSearch, score_pairs, tokenize_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.inference.base_translator import BaseTranslator
from keras_unidrop.inference.exports import get_export_format
from keras_unidrop.models import Transformer
from keras_unidrop.models.pretrained.loader import PretrainedModel
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.models.unidrop_model import check_own_model, plain_copy
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.saved_model import writer
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)


class Translator(BaseTranslator):
    """Raw text in, translations out. It follows the model's weights as they train.

    Args:
        model: A `Transformer`.
        tokenizer: The tokenizer that it was trained with.
        beam_size: The beam of calls that name none.
        length_penalty: Their length penalty: a hypothesis scores
            log-probability / length ** `length_penalty`.
        max_source_length: A sentence of more subwords is translated in parts.
        max_output_length: The most subwords of a translation. It never has more than twice its
            source's and 10.
        split_sentences: Whether to translate a line sentence by sentence. Switch it off for a
            model that was trained on paragraphs.
        copy: Whether a sentence without words comes back as it is. If the tokenizer has
            placeholders, numbers, fields and tags do so too, and capitals are translated as small
            letters are. Switch it off for a model that rewrites such text.

    Example:

    ```python
    translator = ud.Translator(model, tokenizer)
    translator.translate(["Guten Morgen."], beam_size=5)
    ```
    """

    def __init__(
        self,
        model: Transformer,
        tokenizer: EitherTokenizer,
        *,
        beam_size: int = 5,
        length_penalty: float = 1.0,
        max_source_length: int = 256,
        max_output_length: int | None = None,
        split_sentences: bool = True,
        copy: bool = True,
    ) -> None:
        check_own_model(model, Transformer)
        if model.vocabulary_size != tokenizer.vocabulary_size:
            raise InputError(
                f"The model has {model.vocabulary_size} ids and the tokenizer "
                f"{tokenizer.vocabulary_size}. Build the model with "
                "vocabulary_size=tokenizer.vocabulary_size."
            )
        if model.special_ids[:3] != (special := tokenizer.special_ids[:3]):
            raise InputError(
                f"The model's padding, start and end ids are {model.special_ids[:3]}, and the "
                f"tokenizer's {special}. Build the model with special_ids={special}."
            )
        self.model = model
        self.tokenizer = tokenizer
        self.seen_texts: SeenTexts | None = None  # A run and `load` set it.
        limits = max_source_length, max_output_length
        self._set_settings(beam_size, length_penalty, *limits, split_sentences, copy)

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike,
        *,
        source_prefix: str | None = None,
        source_language: str | None = None,
        target_language: str | None = None,
        **settings: Any,
    ) -> Self:
        """Returns a Marian, T5, BART, mBART, M2M100 or NLLB translator, as it is.

        Args:
            source: A name on the Hugging Face Hub, or a folder.
            source_prefix: See `TranslatorTokenizer.from_pretrained`.
            source_language: The same.
            target_language: The same.
            **settings: The class's keyword arguments.
        """
        arguments = PretrainedModel(source, cls.kind).arguments
        tokenizer = TranslatorTokenizer.from_pretrained(
            source,
            source_prefix=source_prefix,
            source_language=source_language,
            target_language=target_language,
        )
        model = Transformer.from_pretrained(source, tokenizer)
        return cls(model, tokenizer, **{"max_source_length": longest_source(arguments), **settings})

    def _model_and_tokenizer(self) -> tuple[Transformer, EitherTokenizer]:
        return self.model, self.tokenizer

    def settings(self) -> dict[str, Any]:
        """Returns the keyword arguments that this translator was made with."""
        return {
            **self._graph_settings(),
            "split_sentences": self.split_sentences,
            "copy": self.copy,
        }

    def _graph_settings(self) -> dict[str, Any]:
        names = ("beam_size", "length_penalty", "max_source_length", "max_output_length")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def prune(
        self,
        *,
        encoder_layers: Iterable[int] | None = None,
        decoder_layers: Iterable[int] | None = None,
    ) -> "Translator":
        """Returns a translator with a copy of only these layers. See `Transformer.prune`."""
        model = self.model.prune(encoder_layers=encoder_layers, decoder_layers=decoder_layers)
        pruned = Translator(model, self.tokenizer, **self.settings())
        pruned.seen_texts = self.seen_texts
        return pruned

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes a run folder, which `keras_unidrop.load` and the command line open.

        Args:
            path: The folder.
            overwrite: Whether to replace a translator that `save` put there before.
        """
        run_folder.save(Path(path), self, overwrite)

    def export(
        self,
        path: PathLike,
        *,
        format: str = "saved_model",
        quantization: str | None = None,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        max_source_length: int | None = None,
        max_output_length: int | None = None,
        split_sentences: bool | None = None,
        source_numbers: str | None = None,
        target_numbers: str | None = None,
        check: bool = True,
    ) -> Path:
        """Writes a SavedModel with the tokenizer and the search inside, or a CTranslate2 model.

        The search's settings are by default this translator's.

        Args:
            path: For a SavedModel, the base folder, to which each export adds the next numbered
                version. For CTranslate2, a new folder.
            format: `"saved_model"`, for TF Serving, or `"ctranslate2"`.
            quantization: `"int8"`, for CTranslate2.
            beam_size: The beam that the export searches with.
            length_penalty: Its length penalty.
            max_source_length: It translates a sentence of more subwords in parts.
            max_output_length: It ends a translation after this many.
            split_sentences: Whether it translates a line sentence by sentence.
            source_numbers: How its input writes a thousand and a half, such as "1.000,5".
            target_numbers: How it writes that itself, or "keep" to convert nothing.
            check: Whether to run the export, and keep it only if it answers as the model does.

        Returns:
            The new folder.
        """
        chosen = get_export_format(format, self.kind, quantization)
        given: dict[str, Any] = {
            "beam_size": beam_size,
            "length_penalty": length_penalty,
            "max_source_length": max_source_length,
            "max_output_length": max_output_length,
            "split_sentences": split_sentences,
        }
        settings = self.settings() | {name: v for name, v in given.items() if v is not None}
        tokenizer = self.tokenizer
        if source_numbers or target_numbers:
            if isinstance(tokenizer, TranslatorTokenizer):
                raise InputError("A pretrained translator writes numbers itself.")
            if not self.copy:
                raise InputError("This translator has `copy` off, so it converts no numbers.")
            tokenizer = tokenizer.with_number_formats(source_numbers, target_numbers)
        plain = Translator(plain_copy(self.model), tokenizer, **settings)
        return chosen.write(Path(path), plain, quantization, check)

    def _write_saved_model(self, base: Path, check: bool) -> Path:
        handling = self._line_handling(self.split_sentences)
        signatures = _signatures(self.model, self.tokenizer, self._graph_settings(), handling)
        resources, assets = [weight.value for weight in self.model.weights], {}
        if isinstance(self.tokenizer, TranslatorTokenizer):
            assets[run_folder.TRANSLATOR_TOKENIZER] = self.tokenizer.proto
            if spec := self.tokenizer.library_spec:
                logger.warning(writer.TAKES_IDS)
                assets[run_folder.PRETRAINED_TOKENIZER] = json.dumps(spec).encode()
        if self.tokenizer.operations is not None:
            resources.append(self.tokenizer.operations)
        config = keras.saving.serialize_keras_object(self.model)["config"]
        header = {"kind": self.kind, "settings": self.settings(), "model": config}
        return writer.write(base, signatures, resources, header, check, assets)


def _signatures(
    model: Transformer, tokenizer: EitherTokenizer, settings: dict[str, Any], handling: LineHandling
) -> writer.Signatures:
    """Returns an export's signatures, fixed to `TextSearch`'s settings. See docs/export.md."""
    rows = [tf.TensorSpec([None, None], tf.int32)]
    stepper = TransformerStepper(model, tf.function(input_signature=rows, autograph=False))
    search = TextSearch(stepper, tokenizer, **settings)
    texts = [tf.TensorSpec([None], tf.string)]
    from_text = tf.function(search.from_text, input_signature=texts, autograph=False)
    limit = settings["max_source_length"]

    def tokenize(text: tf.Tensor) -> Found:
        ids, truncated = tokenize_start(tokenizer, text, limit)
        return {"token_ids": with_end(ids, tokenizer.special_ids), "truncated": truncated}

    def detokenize(token_ids: tf.Tensor) -> Found:
        return {"text": as_line(tokenizer, before_end(token_ids, tokenizer))}

    def ranked(text: tf.Tensor) -> Found:
        found = handling.translate(within_limit(text), lambda sentences, _: from_text(sentences))
        return {**found, "scores": tf.maximum(found["scores"], NO_SCORE)}

    def translate(text: tf.Tensor) -> Found:
        found = n_best(text)
        return {"translation": found["translations"][:, 0], "score": found["scores"][:, 0]}

    def score(text: tf.Tensor, translation: tf.Tensor) -> Found:
        sides = handling.for_scoring(within_limit(text), within_limit(translation))
        found = score_pairs(stepper.logits, tokenizer, *tokenize_pairs(tokenizer, *sides, limit))
        divisor = tf.cast(found["length"], tf.float32) ** settings["length_penalty"]
        return {"score": found["log_probability"] / divisor, **found}

    text = tf.constant(writer.SAMPLE_TEXTS)
    token_ids = tokenize(text)["token_ids"]
    signatures = writer.Signatures()
    if tokenizer.operations is None:
        from_ids = signatures.add("ids", search.from_ids, token_ids=token_ids)
        signatures.add("detokenize", detokenize, token_ids=token_ids)

        def translate_ids(token_ids: tf.Tensor) -> Found:
            found = from_ids(token_ids)
            translation = detokenize(found["translation_ids"])["text"]
            return {"translation": translation, "score": found["score"]}

        signatures.add("serving_default", translate_ids, token_ids=token_ids)
        return signatures
    signatures.add("serving_default", translate, text=text)
    n_best = signatures.add("n_best", ranked, text=text)
    signatures.add("score", score, text=text, translation=text)
    signatures.add("ids", search.from_ids, token_ids=token_ids)
    signatures.add("tokenize", tokenize, text=text)
    signatures.add("detokenize", detokenize, token_ids=token_ids)
    return signatures
