"""A translator in CTranslate2's format: writing its folder, and running it."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data.tokenization.sentencepiece_tokenizer import Tokenizer, tokenize_start
from keras_unidrop.decoding.sentences import longest_translation, ranked_texts
from keras_unidrop.decoding.text_search import tokenize_pairs
from keras_unidrop.errors import ExportError, InputError
from keras_unidrop.inference.base_translator import BaseTranslator
from keras_unidrop.models import Transformer
from keras_unidrop.storage import ctranslate2_spec, run_folder
from keras_unidrop.storage.ctranslate2_reader import read_model
from keras_unidrop.storage.rebuilding import reading_model
from keras_unidrop.storage.saved_model.writer import HEADER, SAMPLE_TEXTS, write_header
from keras_unidrop.utils.files import atomically, read_header

FORMAT_VERSION = 2

_CHUNK_SENTENCES = 64
# How far a score may be from the model's: rounding to int8 moves it, wrong weights far more.
_TOLERANCES = {None: 0.01, "int8": 1.0}


def write(folder: Path, translator: Any, quantization: str | None, check: bool) -> Path:
    """Writes a float32 `Translator` to a new folder, and returns that."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is taken. A CTranslate2 export needs a new or empty folder.")
    positions = longest_translation(translator.max_source_length) + 2
    spec = ctranslate2_spec.specification(translator.model, translator.tokenizer, positions)
    spec.optimize(quantization)
    with atomically(folder.resolve()) as partial:
        partial.mkdir()
        spec.save(str(partial))
        translator.tokenizer.save(partial / run_folder.TOKENIZER)
        write_header(partial / HEADER, FORMAT_VERSION, "translator", translator.settings())
        if check:
            found, expected = (
                each.score(SAMPLE_TEXTS, SAMPLE_TEXTS, length_penalty=1.0)
                for each in (CTranslate2Translator(partial), translator)
            )
            if not np.allclose(found, expected, atol=_TOLERANCES[quantization]):
                raise ExportError(
                    f"The export was not kept: CTranslate2 gives sample sentences the scores "
                    f"{found}, and the model gives them {expected}."
                )
    return folder


def find(folder: Path) -> Path | None:
    """Returns the folder if it holds such an export."""
    return folder if (folder / HEADER).exists() else None


class CTranslate2Translator(BaseTranslator):
    """Our tokenizer around CTranslate2's own beam search, on the CPU."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        header = read_header(folder / HEADER, FORMAT_VERSION)
        try:
            self._set_settings(**migration.predictor_settings(self.kind, header["settings"]))
            tokenizer = Tokenizer.load(folder / run_folder.TOKENIZER)
            self._engine = ctranslate2_spec.library().Translator(str(folder))
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, MemoryError) as error:
            raise InputError(f"The export in {folder} is incomplete or damaged: {error}") from error
        self._tokenizer = tokenizer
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

    def _model_and_tokenizer(self) -> tuple[Transformer, Tokenizer]:
        with reading_model(self.folder):
            return read_model(self.folder / "model.bin"), self._tokenizer

    def _has_placeholders(self) -> bool:
        return self._tokenizer.has_placeholders

    def _search_sentences(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> Any:
        ids, truncated = self._tokenize(text)
        sources = self._as_pieces(ids)
        special = self._tokenizer.special_ids
        most = self.max_output_length or longest_translation(self.max_source_length)
        limits = [min(longest_translation(len(source)), most) for source in sources]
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
                max_decoding_length=limits[rows[-1]],
                disable_unk=True,
                suppress_sequences=[[self._pieces[i]] for i in (special.padding, special.start)],
                return_scores=True,
            )

        order = sorted((row for row, s in enumerate(sources) if s), key=lambda r: len(sources[r]))
        for start in range(0, len(order), _CHUNK_SENTENCES):
            rows = order[start : start + _CHUNK_SENTENCES]
            for row, result in zip(rows, search(rows), strict=True):
                # It takes one length limit for a batch, and ours is each sentence's own.
                longest = max(map(len, result.hypotheses))
                if limits[row] < limits[rows[-1]] and longest >= limits[row]:
                    (result,) = search([row])
                for slot, pieces in enumerate(result.hypotheses):
                    found[row, slot, : len(pieces)] = [self._ids[piece] for piece in pieces]
                scores[row, : len(result.scores)] = result.scores
        texts, ranked = self._spell(found, scores)
        return {"translations": texts, "scores": ranked, "truncated": truncated}

    def _score_sentences(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        *sides, cut = tokenize_pairs(self._tokenizer, text, translation, self.max_source_length)
        results = self._engine.score_batch(
            *map(self._as_pieces, sides), max_batch_size=_CHUNK_SENTENCES, max_input_length=0
        )
        return {
            "log_probability": [sum(result.log_probs) for result in results],
            "length": sides[1].row_lengths() + 1,
            "truncated": cut,
        }

    def _as_pieces(self, ids: tf.RaggedTensor) -> list[list[str]]:
        rows = np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
        return [[self._pieces[index] for index in row] for row in rows]
