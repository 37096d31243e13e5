"""From lines as people write them to sentences as a model knows them, and back, as graphs."""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from keras_unidrop.data.tokenization import placeholders
from keras_unidrop.data.tokenization.placeholders import Literals
from keras_unidrop.data.tokenization.sentence_ends import split_sentences, tidy
from keras_unidrop.decoding.sentences import distinct

LONGEST_LINE_BYTES = 2**18  # It bounds the work that one entry of a request can cause.

_NEVER = float("-inf")
_HAS_LETTER = r".*\pL.*"
_NO_SMALL_LETTER = r"[^\p{Ll}\p{Lo}]*(?:ß[^\p{Ll}\p{Lo}]*)*"  # "ß" seldom has a capital.
_TWO_CAPITALS = r".*\p{Lu}.*\p{Lu}.*"
_TAKES_NO_SPACE = r".*[。！？｡」』）】》][”’]?"

Found = dict[str, tf.Tensor]  # What `TextSearch.from_text` returns.
Search = Callable[[tf.Tensor, tf.Tensor], Found]


class Sentences(NamedTuple):
    """The sentences of some lines, in order. Each line has at least one."""

    for_model: tf.Tensor  # Blank for a sentence that the model need not translate.
    original: tf.Tensor
    lines: tf.Tensor  # The line of each.
    is_copied: tf.Tensor
    in_capitals: tf.Tensor
    literals: Literals
    line_was_cut: tf.Tensor  # (lines,)


def has_no_words(text: tf.Tensor) -> tf.Tensor:
    """Whether tidy text has no letter outside its addresses and codes."""
    return ~tf.strings.regex_full_match(placeholders.without_literals(text), _HAS_LETTER)


def is_in_capitals(text: tf.Tensor) -> tf.Tensor:
    """Whether tidy text has capitals and no other letters."""
    match = tf.strings.regex_full_match
    return match(text, _NO_SMALL_LETTER) & match(text, _TWO_CAPITALS)


class LineHandling(NamedTuple):
    """What is done around the model.

    Attributes:
        split: Whether each sentence of a line is translated by itself.
        copy: Whether a sentence without words is its own translation.
        placeholders: Whether the model was trained with `copy_examples`. It then gets
            placeholders for literals, and small letters for a sentence in capitals.
    """

    split: bool
    copy: bool
    placeholders: bool

    def translate(self, lines: tf.Tensor, search: Search, steps: Any = None) -> Found:
        """Returns for lines what `search` returns for sentences.

        Args:
            lines: A vector of any strings.
            search: Takes sentences, and the line of each.
            steps: The result of `traced`, to use in place of this object's methods.
        """
        if not any(self):
            return search(lines, tf.range(tf.size(lines)))
        steps = steps or self
        sentences = steps.prepare(lines)
        found = search(sentences.for_model, sentences.lines)
        if self.placeholders:
            sentences = steps.prepare_again(sentences, found)
            is_again = sentences.for_model != ""
            if not tf.executing_eagerly() or tf.reduce_any(is_again):
                again = search(sentences.for_model, sentences.lines)
                for name in ("translations", "scores"):
                    found = {**found, name: tf.where(is_again[:, None], again[name], found[name])}
        return steps.assemble(sentences, found)

    def prepare(self, lines: tf.Tensor) -> Sentences:
        """Splits the lines, and gives each sentence the form that the model knows."""
        was_cut = tf.strings.length(lines) > LONGEST_LINE_BYTES
        original = tidy(tf.strings.substr(lines, 0, LONGEST_LINE_BYTES))
        rows = tf.range(tf.size(lines))
        if self.split:
            original, rows = split_sentences(original)
        nowhere = tf.zeros_like(rows, tf.bool)
        text, in_capitals = original, nowhere
        literals = Literals(tf.constant([], tf.string), tf.zeros([tf.size(rows), 2], tf.int32))
        if self.placeholders:
            text, literals = placeholders.hide(original, small_too=nowhere)
            in_capitals = is_in_capitals(text)
            text = _in_small_letters(text, in_capitals)
        is_copied = has_no_words(original) if self.copy else nowhere
        text = tf.where(is_copied, "", text)
        return Sentences(text, original, rows, is_copied, in_capitals, literals, was_cut)

    def prepare_again(self, sentences: Sentences, found: Found) -> Sentences:
        """Hides the small numbers too where the model lost one, and leaves it only those to do."""
        is_again = placeholders.loses_literals(sentences.for_model, found["translations"][:, 0])
        text, literals = placeholders.hide(sentences.original, small_too=is_again)
        text = tf.where(is_again, _in_small_letters(text, sentences.in_capitals), "")
        return sentences._replace(for_model=text, literals=literals)

    def assemble(self, sentences: Sentences, found: Found) -> Found:
        """Takes what the search found for the sentences, and returns it for the lines."""
        texts, scores = found["translations"], found["scores"]  # (sentences, beams)
        if self.placeholders:
            texts = tf.where(
                sentences.in_capitals[:, None], tf.strings.upper(texts, "utf-8"), texts
            )
            owners = tf.range(tf.size(texts)) // tf.shape(texts)[1]
            flat = placeholders.restore(
                tf.reshape(texts, [-1]), sentences.literals.of_sentences(owners)
            )
            texts = tf.reshape(flat, tf.shape(scores))
        texts = tf.where(sentences.is_copied[:, None], sentences.original[:, None], texts)
        count = tf.size(sentences.line_was_cut)
        if self.split:
            texts, scores = _join(texts, scores, sentences.lines, count)
        texts, scores = distinct(texts, scores)
        cuts = tf.math.unsorted_segment_sum(
            tf.cast(found["truncated"], tf.int32), sentences.lines, count
        )
        truncated = sentences.line_was_cut | (cuts > 0)
        return {"translations": texts, "scores": scores, "truncated": truncated}

    def for_scoring(self, sources: tf.Tensor, targets: tf.Tensor) -> tuple[Any, Any]:
        """Returns pairs, each taken as one sentence, as the search would see and write them."""
        if not self.placeholders:
            return sources, targets
        sources, targets = (
            tidy(tf.strings.substr(side, 0, LONGEST_LINE_BYTES)) for side in (sources, targets)
        )
        return placeholders.hide_in_pairs(sources, targets)


@functools.cache
def traced(handling: LineHandling) -> types.SimpleNamespace:
    """Returns the steps of `translate` as graph functions, for a search that runs in Python."""
    lines = tf.TensorSpec([None], tf.string)
    prepare = tf.function(handling.prepare, input_signature=[lines], autograph=False)
    sentences = tf.nest.map_structure(
        lambda tensor: tf.TensorSpec([None] * tensor.shape.rank, tensor.dtype),
        prepare.get_concrete_function().structured_outputs,
    )
    found = {
        "translations": tf.TensorSpec([None, None], tf.string),
        "scores": tf.TensorSpec([None, None]),
        "truncated": tf.TensorSpec([None], tf.bool),
    }
    later = tf.function(input_signature=[sentences, found], autograph=False)
    return types.SimpleNamespace(
        prepare=prepare,
        prepare_again=later(handling.prepare_again),
        assemble=later(handling.assemble),
    )


def _in_small_letters(text: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    return tf.where(chosen, tf.strings.lower(text, "utf-8"), text)


def _join(
    texts: tf.Tensor, scores: tf.Tensor, lines: tf.Tensor, count: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Joins the sentences' ranked translations into the lines'. A line scores their mean.

    A line's first translation joins the best ones. Each further one differs in one sentence.
    """
    beams = tf.shape(scores)[1]
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(lines), lines, count)
    starts = tf.cumsum(sizes, exclusive=True)
    # What it costs to take each hypothesis for its sentence's best. Changing nothing counts once.
    is_first = tf.range(tf.size(lines)) == tf.gather(starts, lines)
    counts_once = is_first[:, None] | (tf.range(beams) > 0)
    changes = tf.reshape(tf.where(counts_once, scores - scores[:, :1], _NEVER), [-1])
    order = tf.argsort(changes, direction="DESCENDING", stable=True)
    order = tf.gather(order, tf.argsort(tf.gather(lines, order // beams), stable=True))
    chosen = tf.gather(order, starts[:, None] * beams + tf.range(beams))  # (lines, beams)

    own = tf.gather(chosen, lines)  # (sentences, beams)
    ranks = tf.where(own // beams == tf.range(tf.size(lines))[:, None], own % beams, 0)
    parts = tf.gather(texts, ranks, batch_dims=1)
    parts = tf.where(tf.strings.regex_full_match(parts, _TAKES_NO_SPACE), parts, parts + " ")
    best = tf.math.unsorted_segment_sum(scores[:, :1], lines, count)
    return (
        tf.strings.strip(tf.strings.unsorted_segment_join(parts, lines, count)),
        (best + tf.gather(changes, chosen)) / tf.cast(sizes[:, None], tf.float32),
    )
