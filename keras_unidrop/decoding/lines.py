"""From lines as people write them to sentences as a model knows them, and back, as graphs."""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from keras_unidrop.data.text import literals
from keras_unidrop.data.text.patterns import tidy
from keras_unidrop.data.text.placeholders import PLACEHOLDERS, Placeholders, count_faults, restore
from keras_unidrop.data.text.sentence_ends import split_paragraphs, split_sentences
from keras_unidrop.data.tokenization.translator_tokenizer import EitherTokenizer
from keras_unidrop.decoding.parts import cut_into_parts
from keras_unidrop.decoding.sentences import distinct
from keras_unidrop.dropout.vocabulary import UNSPACED

# It bounds the work that a request can cause. Each entry counts with a line break.
MOST_REQUEST_BYTES = 2**20

_NEVER = float("-inf")
_NO_SMALL_LETTER = r"[^\p{Ll}\p{Lo}]*(?:ß[^\p{Ll}\p{Lo}]*)*"  # "ß" seldom has a capital.
_TWO_CAPITALS = r".*\p{Lu}.*\p{Lu}.*"
_TAKES_NO_SPACE = rf".*[。！？｡」』）】》，、][”’]?|[{UNSPACED}]+|"
_HAS_LITERAL = f".*[{''.join(literals.KINDS)}{PLACEHOLDERS}].*"
_SMALL_NUMBER = f"{literals.NUMBER}{literals.SMALL_NUMBER}{literals.NUMBER}"

Found = dict[str, tf.Tensor]  # What `TextSearch.from_text` returns.
Search = Callable[[tf.Tensor, tf.Tensor], Found]


class Sentences(NamedTuple):
    """The sentences of some lines, in order. Each line has at least one."""

    for_model: tf.Tensor  # Blank for a sentence that the model need not translate.
    marked: tf.Tensor  # With its literals marked, if the model has placeholders.
    lines: tf.Tensor  # The line of each.
    before: tf.Tensor  # What was peeled off its two ends.
    after: tf.Tensor
    is_copied: tf.Tensor
    in_capitals: tf.Tensor
    hides_small_numbers: tf.Tensor


def has_no_words(text: tf.Tensor) -> tf.Tensor:
    """Whether tidy text has no letter outside its addresses and codes."""
    return ~literals.has_words(literals.mark(text, letters=None))


def is_in_capitals(text: tf.Tensor) -> tf.Tensor:
    """Whether tidy text has capitals and no other letters."""
    match = tf.strings.regex_full_match
    return match(text, _NO_SMALL_LETTER) & match(text, _TWO_CAPITALS)


def within_limit(text: tf.Tensor) -> tf.Tensor:
    """Returns a request's text, or fails with `InvalidArgumentError` if there is too much."""
    size = tf.reduce_sum(tf.cast(tf.strings.length(text), tf.int64) + 1)
    message = f"A request may have at most {MOST_REQUEST_BYTES:,} bytes of text. This one has:"
    with tf.control_dependencies(
        [tf.debugging.Assert(size <= MOST_REQUEST_BYTES, [message, size])]
    ):
        return tf.identity(text)


class LineHandling(NamedTuple):
    """What is done around the model.

    Attributes:
        tokenizer: The model's.
        max_source_length: A sentence of more subwords is translated in parts.
        split: Whether each sentence of a line is translated by itself.
        copy: Whether a sentence without words is its own translation. If the tokenizer has
            placeholders, the model also gets those for literals, and small letters for capitals.
    """

    tokenizer: EitherTokenizer
    max_source_length: int
    split: bool
    copy: bool

    @property
    def _placeholders(self) -> Placeholders | None:
        return self.tokenizer.placeholders if self.copy else None

    def translate(self, lines: tf.Tensor, search: Search, steps: Any = None) -> Found:
        """Returns for lines what `search` returns for sentences.

        Args:
            lines: A vector of any strings.
            search: Takes sentences, and the line of each.
            steps: The result of `traced`, to use in place of this object's methods.
        """
        steps = steps or self
        sentences = steps.prepare(lines)
        found = search(sentences.for_model, sentences.lines)
        if self._placeholders:
            sentences = steps.prepare_again(sentences, found)
            is_again = sentences.hides_small_numbers
            if not tf.executing_eagerly() or tf.reduce_any(is_again):
                again = search(tf.where(is_again, sentences.for_model, ""), sentences.lines)
                for name in ("translations", "scores"):
                    found = {**found, name: tf.where(is_again[:, None], again[name], found[name])}
        return steps.assemble(sentences, found)

    def prepare(self, lines: tf.Tensor) -> Sentences:
        """Splits the lines, and gives each sentence the form that the model knows."""
        if self.split:
            paragraphs, owners = split_paragraphs(lines)
            text, rows = split_sentences(tidy(paragraphs))
            rows = tf.gather(owners, rows)
        else:
            text, rows = tidy(lines), tf.range(tf.size(lines))
        before = after = tf.zeros_like(text)
        if placeholders := self._placeholders:
            before, text, after = self._peel(text, placeholders.conventions.quotes)
            text = placeholders.mark(text)

        marked, whole = cut_into_parts(text, self._is_too_long)
        before = tf.where(whole != tf.concat([[-1], whole], 0)[:-1], tf.gather(before, whole), "")
        after = tf.where(whole != tf.concat([whole, [-1]], 0)[1:], tf.gather(after, whole), "")
        nowhere = is_copied = in_capitals = tf.zeros_like(whole, tf.bool)
        if placeholders:
            is_copied = ~literals.has_words(marked)
            in_capitals = is_in_capitals(tf.strings.regex_replace(marked, literals.LITERAL, ""))
        elif self.copy:
            is_copied = has_no_words(marked)
        fields = marked, tf.gather(rows, whole), before, after, is_copied, in_capitals, nowhere
        return self._for_model(Sentences(marked, *fields))

    @staticmethod
    def _peel(text: tf.Tensor, quotes: str) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        before, text, after = literals.peel(text)
        if quotes:
            before, after = map(literals.with_quotes, (before, after), quotes)
        return before, text, after

    def _is_too_long(self, marked: tf.Tensor) -> tf.Tensor:
        limit = self.max_source_length
        if self._placeholders:
            # A model loses words in a sentence that is far longer than those it has learnt.
            limit = min(limit, self._placeholders.conventions.longest or limit)
            # No small number or placeholder has more subwords than these two digits.
            marked = tf.strings.regex_replace(marked, literals.LITERAL, "00")
        return self.tokenizer.tokenize(marked).row_lengths() > limit

    def _for_model(self, sentences: Sentences) -> Sentences:
        text = sentences.marked
        if self._placeholders:
            text = self._placeholders.hide(text, sentences.hides_small_numbers)[0]
            text = tf.where(sentences.in_capitals, tf.strings.lower(text, "utf-8"), text)
        return sentences._replace(for_model=tf.where(sentences.is_copied, "", text))

    def prepare_again(self, sentences: Sentences, found: Found) -> Sentences:
        """Hides the small numbers of those sentences in which every hypothesis lost something."""
        has_small = tf.strings.regex_full_match(sentences.marked, f".*{_SMALL_NUMBER}.*")

        def hide_more() -> Sentences:
            is_again = has_small & (tf.reduce_min(_faults(sentences.for_model, found), 1) > 0)
            return self._for_model(sentences._replace(hides_small_numbers=is_again))

        return tf.cond(tf.reduce_any(has_small), hide_more, lambda: sentences)

    def _with_literals(self, sentences: Sentences, found: Found) -> tuple[tf.Tensor, ...]:
        """Returns the translations, their scores, and what stands for those that are copied."""
        texts, scores = found["translations"], found["scores"]  # (sentences, beams)
        if not (placeholders := self._placeholders):
            return texts, scores, sentences.marked
        texts = tf.where(sentences.in_capitals[:, None], tf.strings.upper(texts, "utf-8"), texts)

        def restored() -> tuple[tf.Tensor, ...]:
            hidden = placeholders.hide(sentences.marked, sentences.hides_small_numbers)[1]
            flat = restore(tf.reshape(texts, [-1]), hidden.repeated(tf.shape(texts)[1]))
            # Only the hypotheses that keep the most literals are left.
            faults = _faults(sentences.for_model, found)
            best = tf.where(faults > tf.reduce_min(faults, 1, keepdims=True), _NEVER, scores)
            return tf.reshape(flat, tf.shape(scores)), best, placeholders.copy(sentences.marked)

        # Most requests of one sentence have nothing to restore, and save a millisecond or two.
        every = tf.concat([sentences.marked, tf.reshape(texts, [-1])], 0)
        is_needed = tf.reduce_any(tf.strings.regex_full_match(every, _HAS_LITERAL))
        return tf.cond(is_needed, restored, lambda: (texts, scores, sentences.marked))

    def assemble(self, sentences: Sentences, found: Found) -> Found:
        """Takes what the search found for the sentences, and returns it for the lines."""
        texts, scores, copies = self._with_literals(sentences, found)
        texts = tf.where(sentences.is_copied[:, None], copies[:, None], texts)
        texts = sentences.before[:, None] + texts + sentences.after[:, None]
        count = tf.reduce_max(tf.concat([[0], sentences.lines + 1], 0))
        texts, scores = distinct(*_join(*distinct(texts, scores), sentences.lines, count))
        cuts = tf.math.unsorted_segment_sum(
            tf.cast(found["truncated"], tf.int32), sentences.lines, count
        )
        return {"translations": texts, "scores": scores, "truncated": cuts > 0}

    def for_scoring(self, sources: tf.Tensor, targets: tf.Tensor) -> tuple[Any, Any]:
        """Returns pairs, each taken as one sentence, as the search would see and write them."""
        sides = tidy(sources), tidy(targets)
        return self._placeholders.hide_in_pairs(*sides) if self._placeholders else sides


@functools.lru_cache(8)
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


def _faults(sources: tf.Tensor, found: Found) -> tf.Tensor:
    """Returns `count_faults` for each hypothesis. An empty slot has more than any of them."""
    texts = found["translations"]
    faults = count_faults(tf.repeat(sources, tf.shape(texts)[1]), tf.reshape(texts, [-1]))
    exists = found["scores"] > _NEVER
    return tf.where(exists, tf.reshape(faults, tf.shape(texts)), tf.int32.max)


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
