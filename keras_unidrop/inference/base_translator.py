"""What a live translator and an exported one have in common."""

import abc
import functools
import secrets
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding import lines
from keras_unidrop.decoding.search import Sampling
from keras_unidrop.decoding.sentences import NO_SCORE, longest_translation
from keras_unidrop.decoding.text_search import TextSearch, score_pairs, tokenize_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import translation as metrics
from keras_unidrop.inference.text import as_lines, as_references, as_requests
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.models.transformer import Transformer
from keras_unidrop.utils import checks

_TEXT = tf.TensorSpec([None], tf.string)
_INTEGER, _NUMBER = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)
_SEEDS = tf.TensorSpec([None, 2], tf.int64)

MAX_BEAM_SIZE = 256
_LONGEST_SOURCE = 4096
_LARGEST_INT32 = 2**31 - 1


class ModelGraphs:
    """Searching, sampling and scoring single sentences, each traced at its first use."""

    def __init__(self, model: Transformer, tokenizer: EitherTokenizer, **limits: Any) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self._limits = limits  # `max_source_length` and `max_output_length`.
        traced = functools.partial(tf.function, autograph=False)
        self.search = traced(self._search, input_signature=[_TEXT, _INTEGER, _NUMBER])
        self.sample = traced(
            self._sample, input_signature=[_TEXT, _SEEDS, _NUMBER, _INTEGER, _NUMBER]
        )
        self.score = traced(self._score, input_signature=[_TEXT, _TEXT])

    def _text_search(self, beam_size: Any = 1, length_penalty: Any = 1.0) -> TextSearch:
        search = {"beam_size": beam_size, "length_penalty": length_penalty, **self._limits}
        return TextSearch(TransformerStepper(self.model), self.tokenizer, **search)

    def _search(self, text: tf.Tensor, beam_size: Any, length_penalty: Any) -> dict[str, Any]:
        return self._text_search(beam_size, length_penalty).from_text(text)

    def _sample(self, text: tf.Tensor, seeds: tf.Tensor, *how: tf.Tensor) -> dict[str, Any]:
        return self._text_search().sample(text, seeds, Sampling(*how))

    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        pairs = tokenize_pairs(self.tokenizer, text, translation, self._limits["max_source_length"])
        return score_pairs(TransformerStepper(self.model).logits, self.tokenizer, *pairs)


class Hypothesis(NamedTuple):
    """A translation, and its log-probability / length ** length_penalty.

    For a line of several sentences, the score is the mean of theirs.
    """

    text: str
    score: float


class BaseTranslator(abc.ABC):
    """Translating and evaluating, on top of a search graph.

    Attributes:
        beam_size: The beam of calls that name none.
        length_penalty: Their length penalty.
        max_source_length: A sentence of more subwords is translated in parts.
        max_output_length: The most subwords of a translation, if not `None`.
        split_sentences: Whether calls that do not say translate a line sentence by sentence.
        copy: Whether what needs no translation is copied.
    """

    kind = "translator"
    beam_size: int
    length_penalty: float
    max_source_length: int
    max_output_length: int | None
    split_sentences: bool
    copy: bool

    def _set_settings(
        self,
        beam_size: int,
        length_penalty: float,
        max_source_length: int,
        max_output_length: int | None,
        split_sentences: bool,
        copy: bool,
    ) -> None:
        self.split_sentences = checks.check_flag("split_sentences", split_sentences)
        self.copy = checks.check_flag("copy", copy)
        self.beam_size, self.length_penalty = self._search_settings(beam_size, length_penalty)
        self.max_source_length = checks.check_integer(
            "max_source_length", max_source_length, maximum=_LONGEST_SOURCE
        )
        if max_output_length is not None:
            checks.check_integer(
                "max_output_length", max_output_length, maximum=longest_translation(_LONGEST_SOURCE)
            )
        self.max_output_length = max_output_length and int(max_output_length)

    @abc.abstractmethod
    def _model_and_tokenizer(self) -> tuple[Transformer, EitherTokenizer]:
        """Returns them. An export reads them back from its files."""

    @functools.cached_property
    def _graphs(self) -> ModelGraphs:
        limits = {name: getattr(self, name) for name in ("max_source_length", "max_output_length")}
        return ModelGraphs(*self._model_and_tokenizer(), **limits)

    def _own_tokenizer(self) -> EitherTokenizer:
        return self._graphs.tokenizer

    def _search_sentences(self, text: tf.Tensor, beam_size: int, length_penalty: float) -> Any:
        """Returns what `TextSearch.from_text` does."""
        return self._graphs.search(text, beam_size, length_penalty)

    def _score_sentences(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        """Returns what `score_pairs` does."""
        return self._graphs.score(text, translation)

    def _search(self, text: tf.Tensor, beam_size: int, length_penalty: float, split: bool) -> Any:
        return self._by_sentence(
            text,
            split,
            lambda sentences, _: self._search_sentences(sentences, beam_size, length_penalty),
        )

    def _score(self, text: tf.Tensor, translation: tf.Tensor) -> dict[str, Any]:
        return self._score_sentences(*self._line_handling(False).for_scoring(text, translation))

    def _line_handling(self, split: bool) -> lines.LineHandling:
        return lines.LineHandling(self._own_tokenizer(), self.max_source_length, split, self.copy)

    def _by_sentence(self, text: tf.Tensor, split: bool, search: Callable) -> lines.Found:
        """Translates lines with a `search` that takes sentences, and the line of each."""
        handling = self._line_handling(split)
        return handling.translate(text, search, lines.traced(handling))

    def translate(
        self,
        texts: str | Iterable[str],
        beam_size: int | None = None,
        length_penalty: float | None = None,
        *,
        split_sentences: bool | None = None,
    ) -> Any:
        """Returns a list with each line's best translation, or for one string a string.

        A blank line gives an empty translation, and no translation holds a line break. The other
        arguments are by default the translator's attributes.
        """
        search = beam_size, length_penalty
        if isinstance(texts, str):
            return self.translate([texts], *search, split_sentences=split_sentences)[0]
        found = self.n_best(texts, 1, *search, split_sentences=split_sentences)
        return [ranked[0].text for ranked in found]

    def n_best(
        self,
        texts: Iterable[str],
        n: int,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        *,
        split_sentences: bool | None = None,
    ) -> list[list[Hypothesis]]:
        """Returns up to `n` distinct translations of each line, best first."""
        beam_size, length_penalty = self._search_settings(beam_size, length_penalty)
        checks.check_integer("n", n, maximum=beam_size)
        split = self._splits(split_sentences)
        results: list[list[Hypothesis]] = []
        for (chunk,) in as_requests(texts):
            found = self._search(chunk, beam_size, length_penalty, split)
            self._warn_of_cuts(found["truncated"])
            for row in zip(found["translations"].numpy(), found["scores"].numpy(), strict=True):
                ranked = [Hypothesis(t.decode(), float(s)) for t, s in zip(*row, strict=True)]
                results.append(ranked[:1] + [h for h in ranked[1:n] if h.score > NO_SCORE])
        return results

    def sample(
        self,
        texts: str | Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
        split_sentences: bool | None = None,
    ) -> Any:
        """Returns a list with a random translation of each line, or for one string a string.

        Args:
            texts: The lines. One that is repeated gets a draw of its own each time.
            temperature: Divides the logits. Below 1, likely tokens become likelier still.
            top_k: Draws each token from only so many of the likeliest.
            top_p: And from only the fewest of those that have this share of their probability.
            seed: With the same one, the same line at the same place gets the same translation.
            split_sentences: As in `translate`.
        """
        draw = self._sampler(temperature, top_k, top_p, seed, split_sentences)
        return draw([texts])[0] if isinstance(texts, str) else draw(texts)

    def _sampler(
        self,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
        split_sentences: bool | None = None,
    ) -> Callable[[Iterable[str]], list[str]]:
        """Returns a function that samples, and whose calls go on counting the lines."""
        # In float32 a smaller temperature would be 0, and this one is greedy already.
        temperature = max(checks.check_number("temperature", temperature), 1e-30)
        top_k = _LARGEST_INT32 if top_k is None else checks.check_integer("top_k", top_k)
        if not checks.check_probability("top_p", top_p):
            raise InputError("`top_p` must be above 0. For the likeliest token, set `top_k` to 1.")
        how = min(temperature, 1e30), min(top_k, _LARGEST_INT32), max(float(top_p), 1e-30)
        seed = secrets.randbits(63) if seed is None else checks.check_integer("seed", seed, 0)
        split, done = self._splits(split_sentences), 0

        def search(sentences: tf.Tensor, own_lines: tf.Tensor) -> lines.Found:
            rows = own_lines.numpy().astype("int64")
            in_line = np.arange(len(rows)) - np.searchsorted(rows, rows)
            places = (done + rows) * lines.MOST_REQUEST_BYTES + in_line
            return self._graphs.sample(sentences, np.stack([places * 0 + seed, places], 1), *how)

        def draw(texts: Iterable[str]) -> list[str]:
            nonlocal done
            results: list[str] = []
            for (chunk,) in as_requests(texts):
                found = self._by_sentence(chunk, split, search)
                self._warn_of_cuts(found["truncated"])
                results += map(bytes.decode, found["translations"].numpy()[:, 0])
                done += len(chunk)
            return results

        return draw

    def score(
        self,
        sources: Iterable[str],
        translations: Iterable[str],
        length_penalty: float | None = None,
    ) -> list[float]:
        """Returns what beam search would score the given translations. Higher is better.

        Each pair is taken as one sentence, and as it is written: capitals stay.
        """
        sources, translations = as_lines(sources), as_lines(translations)
        metrics.check_aligned(sources, translations, ("sources", "translations"))
        length_penalty = self._search_settings(None, length_penalty)[1]
        scores = []
        for source, target in as_requests(sources, translations):
            found = self._score(source, target)
            self._warn_of_cuts(found["truncated"])
            divisors = np.asarray(found["length"]) ** length_penalty
            scores += (np.asarray(found["log_probability"]) / divisors).tolist()
        return scores

    def evaluate(
        self,
        sources: Iterable[str],
        references: Iterable[str] | Iterable[Iterable[str]],
        beam_size: int | None = None,
        length_penalty: float | None = None,
        tokenize: str | None = None,
        *,
        split_sentences: bool | None = None,
    ) -> dict[str, Any]:
        """Translates `sources`. Returns `bleu`, `chrf`, `signature` and `chrf_signature`.

        Args:
            sources: The lines.
            references: A translation of each. Or, as in sacreBLEU, several such lists.
            beam_size: As in `translate`.
            length_penalty: As in `translate`.
            tokenize: The tokenizer of sacreBLEU's BLEU: "13a", "intl", "zh", "char", "ja-mecab",
                "ko-mecab" or "none". By default the one that suits the references' script.
            split_sentences: As in `translate`.
        """
        sources, every = as_lines(sources), as_references(references)
        for each in every:
            metrics.check_aligned(sources, each, ("sources", "references"))
        if tokenize is not None:
            metrics.bleu_metric(tokenize)
        found = self.translate(sources, beam_size, length_penalty, split_sentences=split_sentences)
        return metrics.corpus_scores(found, every, tokenize)

    def _splits(self, given: bool | None) -> bool:
        return (
            self.split_sentences if given is None else checks.check_flag("split_sentences", given)
        )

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
                f"{count} overlong line(s) were cut. A sentence may have {self.max_source_length} "
                "subwords.",
                stacklevel=4,
            )
