"""The export formats, and the translators and classifiers that run from an export.

Exporting and loading both go by `EXPORT_FORMATS`, at the end of this file.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data import PretrainedTokenizer
from keras_unidrop.data.tokenization.base import tensorflow_text
from keras_unidrop.data.tokenization.classifier_inputs import encode_texts
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer, tokenize_start
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding.sentences import longest_translation, ranked_texts
from keras_unidrop.decoding.text_search import tokenize_pairs
from keras_unidrop.errors import ExportError, InputError
from keras_unidrop.inference.base_classifier import BaseClassifier
from keras_unidrop.inference.base_translator import BaseTranslator
from keras_unidrop.models import Transformer
from keras_unidrop.storage import ctranslate2_spec, run_folder
from keras_unidrop.storage.rebuilding import (
    pretrained_tokenizer_in,
    read_ctranslate2,
    read_saved_model,
    reading_model,
)
from keras_unidrop.storage.saved_model import verification, writer
from keras_unidrop.utils import checks
from keras_unidrop.utils.files import atomically, read_header

_CTRANSLATE2_VERSION = 4  # Of our header in that folder.
_CHUNK_SENTENCES = 64
# How far a score may be from the model's: rounding to int8 moves it, wrong weights far more.
_TOLERANCES = {None: 0.01, "int8": 1.0}


class ExportedClassifier(BaseClassifier):
    """An exported classifier. If its graph takes ids, the text is tokenized here."""

    def __init__(self, folder: Path, settings: dict[str, Any], loaded: Any) -> None:
        self.folder = folder
        self.labels = settings["labels"]
        self.pairs = settings["pairs"]
        self.max_length = settings["max_length"]
        self.thresholds = settings.get("thresholds")
        self._loaded = loaded
        self._tokenizer = None
        if "detailed" not in loaded.signatures:
            path = folder / writer.ASSETS / run_folder.PRETRAINED_TOKENIZER
            self._tokenizer = PretrainedTokenizer.load(path)

    def _answer(self, *sides: tf.Tensor) -> dict[str, tf.Tensor]:
        signatures = self._loaded.signatures
        if self._tokenizer is None:
            return signatures["detailed"](**dict(zip(("text", "text_pair"), sides, strict=False)))
        rows, truncated = encode_texts(self._tokenizer, sides, self.max_length)
        ids = rows.to_tensor(self._tokenizer.framing.padding)
        return {**signatures["ids"](token_ids=ids), "truncated": truncated}


class ExportedTranslator(BaseTranslator):
    """An exported translator. Its beam and length penalty were fixed at export.

    To sample, to split lines otherwise than its graph does, or if that takes no text, it rebuilds
    the model.
    """

    def __init__(self, folder: Path, settings: dict[str, Any], loaded: Any) -> None:
        self.folder = folder
        self._set_settings(**settings)
        self._loaded = loaded
        self._graph_splits = self.split_sentences
        self._takes_text = "n_best" in loaded.signatures

    def _model_and_tokenizer(self) -> tuple[Transformer, EitherTokenizer]:
        header = read_header(self.folder / writer.SETTINGS_FILE, writer.FORMAT_VERSION)
        with reading_model(self.folder):
            return read_saved_model(self.folder, header, self._loaded)

    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float, split: bool) -> Any:
        if (beam_size, length_penalty) != (self.beam_size, self.length_penalty):
            raise InputError(
                f"{self.folder} was exported with a beam size of {self.beam_size} and a length "
                f"penalty of {self.length_penalty}. For others, use the run folder or export again."
            )
        if split != self._graph_splits or not self._takes_text:
            return super()._search(text, beam_size, length_penalty, split)
        return self._loaded.signatures["n_best"](text=text)

    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        if not self._takes_text:
            return super()._score(text, translation)
        if "score" not in self._loaded.signatures:
            raise InputError(f"{self.folder} has no signature for scoring. Export its run again.")
        return self._loaded.signatures["score"](text=text, translation=translation)


CLASSES: dict[str, Any] = {each.kind: each for each in (ExportedTranslator, ExportedClassifier)}


def _find_saved_model(folder: Path) -> Path | None:
    """Returns the folder if it is a SavedModel, or else the newest of its numbered versions."""
    candidates = (folder, *reversed(writer.versions(folder)))
    return next((path for path in candidates if (path / writer.GRAPH_FILE).exists()), None)


def _open_saved_model(folder: Path) -> ExportedTranslator | ExportedClassifier:
    """Opens a version's folder, unless its graph could reach outside the model."""
    tensorflow_text()
    if not (folder / writer.SETTINGS_FILE).exists():
        raise InputError(f"{folder} is a SavedModel, but not an export from keras_unidrop.")
    header = read_header(folder / writer.SETTINGS_FILE, writer.FORMAT_VERSION)
    verification.check_inert(folder)
    try:
        settings = migration.predictor_settings(header["kind"], header["settings"])
        return CLASSES[header["kind"]](folder, settings, tf.saved_model.load(str(folder)))
    except (OSError, LookupError, TypeError, ValueError, tf.errors.OpError) as error:
        raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error


def _write_ctranslate2(
    folder: Path, translator: Any, quantization: str | None, check: bool
) -> Path:
    """Writes a float32 `Translator` to a new folder, and returns that."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is taken. A CTranslate2 export needs a new or empty folder.")
    positions = longest_translation(translator.max_source_length) + 2
    positions += len(translator.tokenizer.prompt.source)
    spec = ctranslate2_spec.specification(translator.model, translator.tokenizer, positions)
    spec.optimize(quantization)
    with atomically(folder.resolve()) as partial:
        partial.mkdir()
        spec.save(str(partial))
        translator.tokenizer.save(partial / run_folder.tokenizer_name(translator.tokenizer))
        config = translator.model.get_config()
        is_plain = config["use_bias"] and not config["architecture"]
        header = {"kind": translator.kind, "settings": translator.settings(), "is_plain": is_plain}
        writer.write_header(partial / writer.HEADER, _CTRANSLATE2_VERSION, **header)
        if check:
            found, expected = (
                each.score(writer.SAMPLE_TEXTS, writer.SAMPLE_TEXTS, length_penalty=1.0)
                for each in (CTranslate2Translator(partial), translator)
            )
            if not np.allclose(found, expected, atol=_TOLERANCES[quantization]):
                raise ExportError(
                    f"The export was not kept: CTranslate2 gives sample sentences the scores "
                    f"{found}, and the model gives them {expected}."
                )
    return folder


def _find_ctranslate2(folder: Path) -> Path | None:
    """Returns the folder if it holds such an export."""
    return folder if (folder / writer.HEADER).exists() else None


class CTranslate2Translator(BaseTranslator):
    """Our tokenizer around CTranslate2's own beam search, on the CPU."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        header = read_header(folder / writer.HEADER, _CTRANSLATE2_VERSION)
        try:
            self._set_settings(**migration.predictor_settings(self.kind, header["settings"]))
            tokenizer: EitherTokenizer = pretrained_tokenizer_in(folder) or Tokenizer.load(
                folder / run_folder.TOKENIZER
            )
            self._engine = ctranslate2_spec.library().Translator(str(folder))
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, MemoryError) as error:
            raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error
        self._tokenizer = tokenizer
        self._is_plain = header.get("is_plain", True)
        first = tokenizer.prompt.target
        self._given = [] if first is None else [tokenizer.vocabulary[first]]
        self._pieces = tokenizer.vocabulary
        self._ids = {piece: index for index, piece in enumerate(self._pieces)}
        # Run eagerly, these two would take longer than translating a sentence does.
        traced = functools.partial(tf.function, autograph=False)
        self._tokenize = traced(
            lambda text: tokenize_start(tokenizer, text, self.max_source_length),
            input_signature=[tf.TensorSpec([None], tf.string)],
        )
        self._spell = traced(
            lambda ids, scores: ranked_texts(tokenizer, ids, scores),
            input_signature=[tf.TensorSpec([None] * 3, tf.int32), tf.TensorSpec([None] * 2)],
        )

    def _model_and_tokenizer(self) -> tuple[Transformer, EitherTokenizer]:
        with reading_model(self.folder):
            if not self._is_plain:
                raise ValueError("that works only for the standard architecture")
            return read_ctranslate2(self.folder / "model.bin"), self._tokenizer

    def _own_tokenizer(self) -> EitherTokenizer:
        return self._tokenizer

    def _search_sentences(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> Any:
        ids, truncated = self._tokenize(text)
        sources, lengths = self._sources(ids), ids.row_lengths().numpy().tolist()
        special, given = self._tokenizer.special_ids, self._given
        banned = {
            *special,
            *self._tokenizer.prompt.banned,
            *(self._ids[piece] for piece in given),
        } - {special.end}
        most = self.max_output_length or longest_translation(self.max_source_length)
        limits = [min(longest_translation(length), most) for length in lengths]
        found = np.full((len(sources), beam_size, max(limits)), special.padding, "int32")
        scores = np.full((len(sources), beam_size), -np.inf, "float32")
        scores[:, 0] = 0

        def search(rows: list[int]) -> list[Any]:
            return self._engine.translate_batch(
                [sources[row] for row in rows],
                beam_size=beam_size,
                num_hypotheses=beam_size,
                length_penalty=length_penalty,
                max_input_length=0,
                max_decoding_length=limits[rows[-1]] + len(given),
                min_decoding_length=1 + len(given),
                target_prefix=[given] * len(rows) if given else None,
                suppress_sequences=[[self._pieces[i]] for i in sorted(banned)],
                return_scores=True,
            )

        order = sorted(
            (row for row, length in enumerate(lengths) if length), key=lengths.__getitem__
        )
        for start in range(0, len(order), _CHUNK_SENTENCES):
            rows = order[start : start + _CHUNK_SENTENCES]
            for row, result in zip(rows, search(rows), strict=True):
                # It takes one length limit for a batch, and ours is each sentence's own.
                longest = max(map(len, result.hypotheses)) - len(given)
                if limits[row] < limits[rows[-1]] and longest >= limits[row]:
                    (result,) = search([row])
                for slot, pieces in enumerate(result.hypotheses):
                    own = [self._ids[piece] for piece in pieces[len(given) :]]
                    found[row, slot, : len(own)] = own
                scores[row, : len(result.scores)] = result.scores
        texts, ranked = self._spell(found, scores)
        return {"translations": texts, "scores": ranked, "truncated": truncated}

    def _score_sentences(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        *sides, cut = tokenize_pairs(self._tokenizer, text, translation, self.max_source_length)
        targets = [self._given + pieces for pieces in self._as_pieces(sides[1])]
        results = self._engine.score_batch(
            self._sources(sides[0]), targets, max_batch_size=_CHUNK_SENTENCES, max_input_length=0
        )
        return {
            "log_probability": [sum(result.log_probs[len(self._given) :]) for result in results],
            "length": sides[1].row_lengths() + 1,
            "truncated": cut,
        }

    def _sources(self, ids: tf.RaggedTensor) -> list[list[str]]:
        """Adds the prompt. CTranslate2 adds the end id, unless that is not the last."""
        prompt = self._tokenizer.prompt
        start = [self._pieces[index] for index in prompt.source]
        rows = [start + row for row in self._as_pieces(ids)]
        end = self._pieces[self._tokenizer.special_ids.end]
        return [[*row[1:], end, row[0]] for row in rows] if prompt.language_is_last else rows

    def _as_pieces(self, ids: tf.RaggedTensor) -> list[list[str]]:
        rows = np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
        return [[self._pieces[index] for index in row] for row in rows]


class ExportFormat(NamedTuple):
    """One format.

    Attributes:
        kinds: The kinds of model that it holds.
        quantizations: The names of the ways in which it can shrink the weights.
        write: Takes a path, a float32 `Translator` or `Classifier`, a quantization or `None`, and
            whether to check the result. Returns the new folder.
        find: Returns the export in a folder, or `None` if that holds none of this format.
        open: Opens what `find` returned.
    """

    kinds: tuple[str, ...]
    quantizations: tuple[str, ...]
    write: Callable[[Path, Any, str | None, bool], Path]
    find: Callable[[Path], Path | None]
    open: Callable[[Path], Any]


EXPORT_FORMATS = {
    "saved_model": ExportFormat(
        tuple(CLASSES),
        (),
        lambda base, predictor, quantization, check: predictor._write_saved_model(base, check),
        _find_saved_model,
        _open_saved_model,
    ),
    "ctranslate2": ExportFormat(
        ("translator",),
        ("int8",),
        _write_ctranslate2,
        _find_ctranslate2,
        CTranslate2Translator,
    ),
}


def get_export_format(name: str, kind: str, quantization: str | None = None) -> ExportFormat:
    """Returns a format, if it holds this kind of model and has this quantization."""
    chosen = EXPORT_FORMATS[checks.check_choice("format", name, EXPORT_FORMATS)]
    if kind not in chosen.kinds:
        raise InputError(f"The model is a {kind}. {name} is for {'s and '.join(chosen.kinds)}s.")
    if quantization is not None and not chosen.quantizations:
        able = ", ".join(other for other, each in EXPORT_FORMATS.items() if each.quantizations)
        raise InputError(f"Only the format {able} takes a `quantization`.")
    if quantization is not None:
        checks.check_choice("quantization", quantization, chosen.quantizations)
    return chosen
