"""What a live translator and an exported one have in common."""

import abc
import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop.decoding.sentences import cap
from keras_unidrop.evaluation import translation as metrics
from keras_unidrop.inference.text import as_lines, text_chunks
from keras_unidrop.utils import checks

MAX_BEAM_SIZE = 256
_LONGEST_SOURCE = 4096
_REQUEST_LINES = 2048


class Hypothesis(NamedTuple):
    """A translation, and its log-probability / length ** length_penalty."""

    text: str
    score: float


class BaseTranslator(abc.ABC):
    """Translating and evaluating, on top of a search graph.

    Attributes:
        beam_size: The beam of calls that name none.
        length_penalty: Their length penalty.
        max_source_length: A source is cut to this many subwords, with a warning.
        max_output_length: The most subwords of a translation, if not `None`.
    """

    kind = "translator"
    beam_size: int
    length_penalty: float
    max_source_length: int
    max_output_length: int | None

    def _set_settings(
        self,
        beam_size: int,
        length_penalty: float,
        max_source_length: int,
        max_output_length: int | None = None,
    ) -> None:
        self.beam_size, self.length_penalty = self._search_settings(beam_size, length_penalty)
        self.max_source_length = checks.check_integer(
            "max_source_length", max_source_length, maximum=_LONGEST_SOURCE
        )
        if max_output_length is not None:
            checks.check_integer(
                "max_output_length", max_output_length, maximum=cap(_LONGEST_SOURCE)
            )
        self.max_output_length = max_output_length and int(max_output_length)

    @abc.abstractmethod
    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> dict[str, Any]:
        """Returns what `TextSearch.from_text` does."""

    @abc.abstractmethod
    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        """Returns what `score_pairs` does."""

    def translate(
        self,
        texts: str | Iterable[str],
        beam_size: int | None = None,
        length_penalty: float | None = None,
    ) -> Any:
        """Returns a list with each sentence's best translation, or for one string a string.

        A blank sentence gives an empty translation, and no translation holds a line break.
        """
        if isinstance(texts, str):
            return self.translate([texts], beam_size, length_penalty)[0]
        return [found[0].text for found in self.n_best(texts, 1, beam_size, length_penalty)]

    def n_best(
        self,
        texts: Iterable[str],
        n: int,
        beam_size: int | None = None,
        length_penalty: float | None = None,
    ) -> list[list[Hypothesis]]:
        """Returns up to `n` distinct translations of each sentence, best first."""
        beam_size, length_penalty = self._search_settings(beam_size, length_penalty)
        checks.check_integer("n", n, maximum=beam_size)
        results: list[list[Hypothesis]] = []
        for chunk in text_chunks(texts, _REQUEST_LINES):
            found = self._search(chunk, beam_size, length_penalty)
            self._warn_of_cuts(found["truncated"])
            for row in zip(found["translations"].numpy(), found["scores"].numpy(), strict=True):
                ranked = [Hypothesis(t.decode(), float(s)) for t, s in zip(*row, strict=True)]
                results.append(ranked[:1] + [h for h in ranked[1:n] if math.isfinite(h.score)])
        return results

    def score(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        length_penalty: float | None = None,
    ) -> list[float]:
        """Returns what beam search would score the given translations. Higher is better."""
        sources, translations = as_lines(sources), as_lines(translations)
        metrics.check_aligned(sources, translations, ("sources", "translations"))
        length_penalty = self._search_settings(None, length_penalty)[1]
        scores = []
        chunks = (text_chunks(side, _REQUEST_LINES) for side in (sources, translations))
        for source, target in zip(*chunks, strict=True):
            found = self._score(source, target)
            self._warn_of_cuts(found["truncated"])
            divisors = np.asarray(found["length"]) ** length_penalty
            scores += (np.asarray(found["log_probability"]) / divisors).tolist()
        return scores

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str],
        beam_size: int | None = None,
        length_penalty: float | None = None,
        tokenize: str = "13a",
    ) -> dict[str, Any]:
        """Translates `sources`. Returns `bleu`, `chrf`, `signature` and `chrf_signature`.

        `tokenize` is the tokenizer of sacreBLEU's BLEU: "13a", "intl", "zh", "char" or "none".
        """
        sources, references = as_lines(sources), as_lines(references)
        metrics.check_aligned(sources, references, ("sources", "references"))
        checks.check_choice("tokenize", tokenize, metrics.BLEU_TOKENIZERS)
        translations = self.translate(sources, beam_size, length_penalty)
        return metrics.corpus_scores(translations, references, tokenize)

    def _search_settings(
        self, beam_size: int | None, length_penalty: float | None
    ) -> tuple[int, float]:
        beam_size = self.beam_size if beam_size is None else beam_size
        length_penalty = self.length_penalty if length_penalty is None else length_penalty
        return (
            checks.check_integer("beam_size", beam_size, maximum=MAX_BEAM_SIZE),
            checks.check_number("length_penalty", length_penalty, allow_zero=True),
        )

    def _warn_of_cuts(self, truncated: tf.Tensor) -> None:
        if count := int(tf.math.count_nonzero(truncated)):
            warnings.warn(
                f"{count} overlong line(s) were cut to their first {self.max_source_length} "
                "subwords. Put one sentence on each line.",
                stacklevel=4,
            )
