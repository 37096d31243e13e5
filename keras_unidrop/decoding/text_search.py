"""Translating and scoring raw text or ids: the graphs that Python and the export both run."""

import warnings
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from keras_unidrop.data.tokenization.sentencepiece_tokenizer import tokenize_start
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding.search import Beams, Sampling, Step, beam_search, sample
from keras_unidrop.decoding.sentences import (
    before_end,
    longest_translation,
    ranked_texts,
    source_rows,
    with_end,
    with_start,
)

_CHUNK_SENTENCES, _CHUNK_PAIRS = 64, 32


class Stepper(Protocol):
    """A model as `beam_search` needs it."""

    def start(self, source: tf.Tensor) -> tuple[Step, Any, Any]:
        """Returns the step, the beam state and the sentence state for padded source ids."""


class TextSearch:
    """Translates a chunk of similar lengths at a time. The beam and the penalty may be tensors."""

    def __init__(
        self,
        model: Stepper,
        tokenizer: EitherTokenizer,
        *,
        beam_size: Any,
        length_penalty: Any,
        max_source_length: int,
        max_output_length: int | None = None,
    ) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._beam_size = beam_size
        self._max_source_length = max_source_length
        self._max_output_length = longest_translation(max_source_length)
        if max_output_length is not None:
            self._max_output_length = min(max_output_length, self._max_output_length)

        def search(source: tf.Tensor, max_lengths: tf.Tensor) -> Beams:
            settings = max_lengths, beam_size, length_penalty, *_rules(tokenizer)
            return beam_search(*_begin(model, source, tokenizer), *settings)

        # A function of its own, so that an export holds the model's graph once.
        signature = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]
        self._search = tf.function(search, input_signature=signature, autograph=False)

    def from_text(self, text: tf.Tensor) -> dict[str, tf.Tensor]:
        """Translates a vector of strings.

        Returns:
            `translations` and `scores`, each `(batch, beam_size)` and best first, and
            `truncated`, `(batch,)`. A blank input gets one empty translation with a score of 0.
            Slots for which there is no further distinct text are empty, with a score of -inf.
        """
        return self._decode_to_text(text, self._beam_size, self._search_rows)

    def sample(self, text: tf.Tensor, seeds: tf.Tensor, how: Sampling) -> dict[str, tf.Tensor]:
        """Draws a translation of each string, from two seeds each, in the form of `from_text`."""

        def sample_rows(rows: tf.Tensor, source: tf.Tensor, max_lengths: tf.Tensor) -> Beams:
            uniform = tf.map_fn(
                lambda seed: tf.random.stateless_uniform([self._max_output_length + 1], seed),
                tf.gather(seeds, rows),
                fn_output_signature=tf.float32,
            )
            settings: tuple = max_lengths, uniform, how, *_rules(self._tokenizer)
            return sample(*_begin(self._model, source, self._tokenizer), *settings)

        return self._decode_to_text(text, 1, sample_rows)

    def _search_rows(self, rows: tf.Tensor, source: tf.Tensor, max_lengths: tf.Tensor) -> Beams:
        return self._search(source, max_lengths)

    def _decode_to_text(self, text: tf.Tensor, slots: Any, find: Callable) -> dict[str, tf.Tensor]:
        ids, truncated = tokenize_start(self._tokenizer, text, self._max_source_length)
        blank = (
            tf.fill([tf.size(text), slots], ""),
            tf.one_hot(tf.zeros_like(text, tf.int32), slots, 0.0, float("-inf")),
        )
        texts, scores = self._for_each_sentence(
            ids, find, lambda beams: ranked_texts(self._tokenizer, *beams), blank
        )
        return {"translations": texts, "scores": scores, "truncated": truncated}

    def from_ids(self, token_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        """Translates rows as `with_end` gives them, into such rows."""
        limit, special = self._max_source_length, self._tokenizer.special_ids
        ids = before_end(token_ids[:, : limit + 1], self._tokenizer)
        width = self._max_output_length + 1

        def best(beams: Beams) -> tuple:
            gap = [[0, 0], [0, width - tf.shape(beams.ids)[2]]]
            return tf.pad(beams.ids[:, 0], gap, constant_values=special.padding), beams.scores[:, 0]

        zeros = tf.zeros(tf.shape(token_ids)[:1], tf.int32)
        blank = tf.one_hot(zeros, width, special.end, special.padding), tf.cast(zeros, tf.float32)
        found, scores = self._for_each_sentence(ids[:, :limit], self._search_rows, best, blank)
        used = tf.math.count_nonzero(tf.reduce_any(found != special.padding, 0), dtype=tf.int32)
        truncated = ids.row_lengths() > limit
        return {"translation_ids": found[:, :used], "score": scores, "truncated": truncated}

    def _for_each_sentence(
        self, ids: tf.RaggedTensor, find: Callable, finish: Callable, blank: tuple
    ) -> tuple:
        """Returns `blank`, with `finish(find(...))` in the rows of the sentences that have ids."""
        lengths = tf.cast(ids.row_lengths(), tf.int32)
        order = tf.argsort(lengths, stable=True)
        max_lengths = tf.minimum(longest_translation(lengths), self._max_output_length)

        def work(rows: tf.Tensor) -> tuple:
            source = source_rows(tf.gather(ids, rows), self._tokenizer)
            return finish(find(rows, source, tf.gather(max_lengths, rows)))

        return _in_chunks(work, order[tf.gather(lengths, order) > 0], _CHUNK_SENTENCES, blank)


def _begin(model: Stepper, source: tf.Tensor, tokenizer: EitherTokenizer) -> tuple[Step, Any, Any]:
    """Returns what `model.start` does, for a search that starts with the prompt's target id."""
    step, own, shared = model.start(source)
    if tokenizer.prompt.target is None:
        return step, own, shared
    first = tf.fill([tf.shape(source)[0], 1], tokenizer.special_ids.start)
    with warnings.catch_warnings():  # Keras takes a softmax over one position for a mistake.
        warnings.filterwarnings("ignore", "You are using a softmax")
        _, own = step(first, tf.constant(0), own, shared)
    return lambda ids, position, *states: step(ids, position + 1, *states), own, shared


def _rules(tokenizer: EitherTokenizer) -> tuple:
    """Returns a search's last arguments: the blank, the special and the banned ids."""
    special, prompt = tokenizer.special_ids, tokenizer.prompt
    special = special if prompt.target is None else special._replace(start=prompt.target)
    return sorted({*tokenizer.blank_ids} - {*prompt.banned}), special, prompt.banned


def tokenize_pairs(
    tokenizer: EitherTokenizer, sources: tf.Tensor, targets: tf.Tensor, max_source_length: int
) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.Tensor]:
    """Returns both sides' ids, and which pairs had to be cut."""
    message = "The two sides must have equally many entries."
    tf.debugging.assert_equal(tf.size(sources), tf.size(targets), message)
    source, source_cut = tokenize_start(tokenizer, sources, max_source_length)
    longest = longest_translation(max_source_length)
    target, target_cut = tokenize_start(tokenizer.target, targets, longest)
    return source, target, source_cut | target_cut


def score_pairs(
    logits_of: Callable,
    tokenizer: EitherTokenizer,
    source: tf.RaggedTensor,
    target: tf.RaggedTensor,
    truncated: tf.Tensor,
) -> dict[str, tf.Tensor]:
    """Returns each target's `log_probability` and `length`, which both count its end."""
    special, first = tokenizer.special_ids, tokenizer.prompt.target
    given = [] if first is None else [first]
    lengths = tf.cast(target.row_lengths(), tf.int32) + 1

    def work(rows: tf.Tensor) -> tf.Tensor:
        labels = with_end(with_start(tf.gather(target, rows), given), special)
        previous = tf.pad(labels[:, :-1], [[0, 0], [1, 0]], constant_values=special.start)
        logits = logits_of(source_rows(tf.gather(source, rows), tokenizer), previous)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))
        return -tf.reduce_sum(tf.where(labels != special.padding, losses, 0.0)[:, len(given) :], 1)

    order = tf.argsort(lengths, stable=True)
    totals = _in_chunks(work, order, _CHUNK_PAIRS, tf.zeros_like(lengths, tf.float32))
    return {"log_probability": totals, "length": lengths, "truncated": truncated}


def _in_chunks(work: Callable[[tf.Tensor], Any], rows: tf.Tensor, size: int, results: Any) -> Any:
    """Returns `results` with the given rows replaced, in one graph loop.

    It takes a few rows at a time, so that a request's size does not set the memory.

    Args:
        work: Takes at most `size` row numbers. Returns their part of each of the results.
        rows: The row numbers, ordered so that neighbours have like lengths.
        size: The most rows in a chunk.
        results: Tensors with one row for each of the request's.
    """

    def advance(start: tf.Tensor, so_far: Any) -> tuple:
        chosen = rows[start : start + size]

        def place(whole: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_update(whole, chosen[:, None], part)

        return start + size, tf.nest.map_structure(place, so_far, work(chosen))

    initial = tf.constant(0), results
    return tf.while_loop(
        lambda start, _: start < tf.size(rows),
        advance,
        initial,
        shape_invariants=tf.nest.map_structure(
            lambda tensor: tf.TensorShape([None] * tensor.shape.rank), initial
        ),
        parallel_iterations=1,
    )[1]
