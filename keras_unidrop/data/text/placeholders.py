"""Hiding literals behind placeholders, and putting them back.

The model sees one subword in the place of each literal, and learns only where to put it. Training,
translating and scoring all go through `Placeholders`.
"""

from typing import NamedTuple

import tensorflow as tf

from keras_unidrop.data.text import literals, number_formats, patterns
from keras_unidrop.data.text.conventions import Conventions
from keras_unidrop.data.text.literals import GLUE, KINDS, SMALL_NUMBER
from keras_unidrop.data.text.patterns import CUT
from keras_unidrop.utils.matching import match_in_order, occurrence

# Each kind of literal takes its four placeholders in turn. Unicode keeps these code points for a
# program's internal use, and `tidy` removes them from text.
TURNS = 4
PLACEHOLDERS = "".join(chr(0xFDD0 + index) for index in range(len(KINDS) * TURNS))

_ANY, _NO_NUMBER = f"[{PLACEHOLDERS}]", f"[{PLACEHOLDERS[TURNS:]}]"
_SPACED_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
# Without a space, these would read as another number or address. "100km" and "user100" do not.
_RUN_TOGETHER = (
    f"([0-9{PLACEHOLDERS}])({_ANY})",
    f"({_ANY})({_ANY})",  # Matches do not overlap, so the first left some.
    f"({_ANY})([0-9])",
    f"({_SPACED_LETTER})({_NO_NUMBER})",
    f"({_NO_NUMBER})({_SPACED_LETTER})",
)
_DATE = r"\d{1,2}[./-]\d{1,2}[./-]\d\d(?:\d\d)?|\d{4}[./-]\d\d[./-]\d\d"
_TAG_WITHOUT_END = r"(?i:<(?:[!?]|br\b|hr\b|img\b|input\b|wbr\b)[^<]*)|<[^<]*/>"


class Hidden(NamedTuple):
    """The literals that were taken out of some sentences, in their order.

    Attributes:
        texts: As a translation is to write them.
        rows: The sentence of each.
        stand_ins: The number of each one's placeholder.
        is_tag: Whether it is a tag, or several that open or close together.
        positions: How far into its sentence it stood, from 0 to 1.
    """

    texts: tf.Tensor
    rows: tf.Tensor
    stand_ins: tf.Tensor
    is_tag: tf.Tensor
    positions: tf.Tensor

    def repeated(self, times: tf.Tensor) -> "Hidden":
        """Returns those of the same sentences, when each comes so many times in a row."""
        rows = tf.reshape(self.rows[:, None] * times + tf.range(times), [-1])
        order = tf.argsort(rows, stable=True)
        copies = Hidden(*(tf.gather(field, order // times) for field in self))
        return copies._replace(rows=tf.gather(rows, order))


class Placeholders(NamedTuple):
    """How one model's text is hidden.

    Attributes:
        conventions: Those of its corpus.
        kinds: For how many kinds its vocabulary has placeholders. With two, marks count as names.
    """

    conventions: Conventions
    kinds: int = len(KINDS)

    def mark(self, sentences: tf.Tensor) -> tf.Tensor:
        """Marks the literals in tidy sources."""
        return literals.mark(sentences, self.conventions.source_letters, self.conventions.symbols)

    def hide(self, marked: tf.Tensor, small_too: tf.Tensor) -> tuple[tf.Tensor, Hidden]:
        """Replaces the literals. `small_too` says of each sentence whether small numbers count."""
        found = _Found.in_text(marked, small_too)
        stand_ins = self._stand_ins(found, 0)
        is_tag = tf.strings.regex_full_match(found.texts, f"{GLUE}?(?:{patterns.TAG})+{GLUE}?")
        hidden = Hidden(self._written(found), found.rows, stand_ins, is_tag, found.positions())
        return found.replaced(tf.gather(list(PLACEHOLDERS), stand_ins)), hidden

    def copy(self, marked: tf.Tensor) -> tf.Tensor:
        """Returns the translation of sentences that have no words."""
        found = _Found.in_text(marked)
        return literals.glued(found.replaced(self._written(found)))

    def _written(self, found: "_Found") -> tf.Tensor:
        source, target = self.conventions.source_numbers, self.conventions.target_numbers
        if source is None or target is None:
            return found.texts
        return patterns.only_where(
            found.kinds == 0, found.texts, lambda text: number_formats.convert(text, source, target)
        )

    def _stand_ins(self, found: "_Found", first: tf.Tensor | int) -> tf.Tensor:
        kinds = tf.minimum(found.kinds, self.kinds - 1)
        return kinds * TURNS + (first + occurrence(found.rows * len(KINDS) + kinds)) % TURNS

    def hide_in_pairs(
        self, sources: tf.Tensor, targets: tf.Tensor, first: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns tidy pairs as the search would see their sources and write their targets.

        Args:
            sources: A vector of sentences.
            targets: Their translations.
            first: For training, the turn that each pair starts with, so that all are learnt. A
                literal that the target does not keep then stays in the source: behind a
                placeholder, it would teach the model to drop placeholders and to invent numbers.
        """
        (before, body, after), other = literals.peel(sources), literals.peel(targets)
        alike = ((before == "") == (other[0] == "")) & ((after == "") == (other[2] == ""))
        sources, targets = tf.where(alike, body, sources), tf.where(alike, other[1], targets)
        source = _Found.in_text(self.mark(sources))
        known = self.conventions.target_letters, self.conventions.symbols
        has_literals = tf.math.bincount(source.rows, minlength=source.size) > 0
        targets = patterns.only_where(has_literals, targets, lambda t: literals.mark(t, *known))
        target = _Found.in_text(targets, tf.ones_like(targets, tf.bool))

        turns = 0 if first is None else tf.gather(first, source.rows)
        stand_ins = tf.gather(list(PLACEHOLDERS), self._stand_ins(source, turns))
        partners = match_in_order(source.keys(), target.keys())
        written = tf.gather(tf.concat([target.texts, [""]], 0), partners)
        # The source's "100 Dollar" may be "$100". The model then writes the "$" itself.
        unit, other_unit = (_sign_and_unit(text) for text in (source.texts, written))
        is_bare = (source.kinds == 0) & (unit == "")
        is_kept = (partners < tf.size(target.texts)) & (is_bare | (unit == other_unit))
        start, end = (tf.strings.regex_replace(written, p, "") for p in (r"\.?\pN.*", r".*\pN"))
        new = tf.where(is_bare, start + stand_ins + end, stand_ins)
        new = tf.tensor_scatter_nd_update(target.texts, partners[is_kept][:, None], new[is_kept])
        if first is not None:
            stand_ins = tf.where(is_kept, stand_ins, source.texts)
        return literals.glued(source.replaced(stand_ins)), literals.glued(target.replaced(new))


def _sign_and_unit(text: tf.Tensor) -> tf.Tensor:
    return patterns.rewritten(text, [(rf"\pN(?:.*\pN)?|[ .{GLUE}]", ""), ("[−–]", "-")])


class _Found(NamedTuple):
    """Marked sentences in pieces, of which some are literals."""

    size: tf.Tensor  # The number of sentences.
    pieces: tf.Tensor
    piece_rows: tf.Tensor  # The sentence of each piece.
    places: tf.Tensor  # Which pieces are literals. The other fields are about those.
    texts: tf.Tensor
    rows: tf.Tensor
    kinds: tf.Tensor

    @classmethod
    def in_text(cls, marked: tf.Tensor, small_too: tf.Tensor | None = None) -> "_Found":
        cut = tf.strings.regex_replace(marked, literals.LITERAL, rf"{CUT}\0{CUT}")
        pieces, rows, columns = patterns.split(cut)
        places = tf.cast(tf.where(columns % 2 == 1)[:, 0], tf.int32)
        texts = tf.gather(pieces, places)
        kinds = tf.argmax(tf.strings.substr(texts, 0, 1)[:, None] == list(KINDS), 1, tf.int32)
        texts = tf.strings.regex_replace(texts, f"[{''.join(KINDS)}]", "")
        pieces = tf.tensor_scatter_nd_update(pieces, places[:, None], texts)
        counts = ~tf.strings.regex_full_match(texts, SMALL_NUMBER)
        if small_too is not None:
            counts |= tf.gather(small_too, tf.gather(rows, places))
        places = places[counts]
        own = texts[counts], tf.gather(rows, places), kinds[counts]
        return cls(tf.size(marked), pieces, rows, places, *own)

    def keys(self) -> tf.Tensor:
        """Returns a string for each literal, which is the same however a language writes it."""
        digits = patterns.rewritten(self.texts, [(f"^(?:{_DATE})$", "0"), (r"\PN", "")])
        keys = tf.where(self.kinds == 0, digits, tf.strings.regex_replace(self.texts, GLUE, ""))
        return tf.strings.as_string(self.rows) + " " + keys

    def positions(self) -> tf.Tensor:
        """Returns for each literal the share of its sentence's words that comes before it."""
        words = tf.strings.length(patterns.rewritten(self.pieces, [(r"\pL+", "x"), ("[^x]", "")]))
        words = tf.tensor_scatter_nd_update(words, self.places[:, None], 0 * self.places)
        totals = tf.math.unsorted_segment_sum(words, self.piece_rows, self.size)
        starts = tf.gather(tf.cumsum(totals, exclusive=True), self.rows)
        before = tf.gather(tf.cumsum(words), self.places) - starts
        return tf.cast(before / tf.maximum(tf.gather(totals, self.rows), 1), tf.float32)

    def replaced(self, new: tf.Tensor) -> tf.Tensor:
        pieces = tf.tensor_scatter_nd_update(self.pieces, self.places[:, None], new)
        return tf.strings.unsorted_segment_join(pieces, self.piece_rows, self.size)


def count_faults(sources: tf.Tensor, translations: tf.Tensor) -> tf.Tensor:
    """Counts the placeholders and small numbers that each translation loses or makes up.

    It may have numbers of its own, as "1,000" is a good translation of "tausend".
    """

    def items(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        cut = tf.strings.regex_replace(text, rf"{_ANY}|\d+(?:[.,:]\d+)*", rf"{CUT}\0{CUT}")
        pieces, rows, columns = patterns.split(cut)
        pieces, rows = pieces[columns % 2 == 1], rows[columns % 2 == 1]
        return tf.strings.as_string(rows) + " " + pieces, rows

    (given, given_rows), (written, written_rows) = items(sources), items(translations)
    is_lost = match_in_order(given, written) == tf.size(written)
    is_extra = match_in_order(written, given) == tf.size(given)
    is_extra &= tf.strings.regex_full_match(written, f".*{_ANY}")
    rows = tf.concat([given_rows[is_lost], written_rows[is_extra]], 0)
    return tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, tf.size(sources))


def restore(translations: tf.Tensor, hidden: Hidden) -> tf.Tensor:
    """Reverses `hide` in each sentence's translation, so that each literal is there exactly once.

    A placeholder that stands for nothing is removed. A literal that has none is put as far into
    the translation as it stood in the source.
    """
    translations = patterns.rewritten(translations, [(p, r"\1 \2") for p in _RUN_TOGETHER])
    pieces, rows, places, keys = _placeholders_in(_completed(translations, hidden))
    chosen = match_in_order(keys, _keys(hidden))
    tags = tf.where(tf.gather(tf.concat([hidden.is_tag, [False]], 0), chosen))
    in_order = _nested(tf.gather_nd(chosen, tags), hidden)
    chosen = tf.tensor_scatter_nd_update(chosen, tags, in_order)
    texts = tf.gather(tf.concat([hidden.texts, [GLUE * 2]], 0), chosen)
    pieces = tf.tensor_scatter_nd_update(pieces, places, texts)
    joined = tf.strings.unsorted_segment_join(pieces, rows, tf.size(translations))
    joined = tf.strings.regex_replace(joined, f" ?{GLUE * 2}", "")
    return tf.strings.strip(literals.glued(joined))


def _keys(hidden: Hidden) -> tf.Tensor:
    return hidden.rows * len(PLACEHOLDERS) + hidden.stand_ins


def _placeholders_in(text: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Returns the text's pieces, their rows, the places of the placeholders, and their keys."""
    cut = tf.strings.regex_replace(text, _ANY, rf"{CUT}\0{CUT}")
    pieces, rows, columns = patterns.split(cut)
    places = tf.where(columns % 2 == 1)
    which = tf.argmax(tf.gather_nd(pieces, places)[:, None] == list(PLACEHOLDERS), 1, tf.int32)
    return pieces, rows, places, tf.gather_nd(rows, places) * len(PLACEHOLDERS) + which


def _completed(translations: tf.Tensor, hidden: Hidden) -> tf.Tensor:
    """Puts the placeholders that the model left out between its words."""
    written = _placeholders_in(translations)[-1]
    is_missing = match_in_order(_keys(hidden), written) == tf.size(written)
    missing = Hidden(*(field[is_missing] for field in hidden))
    # Each word starts with its space. A last piece, which may be empty, is the final stop.
    rules = [(r"[.!?…。！？]+$|$", rf"{CUT}\0"), (" ", f"{CUT} ")]
    words, rows, columns = patterns.split(" " + patterns.rewritten(translations, rules))
    counts = tf.math.unsorted_segment_max(columns, rows, tf.size(translations))
    before = tf.round(missing.positions * tf.cast(tf.gather(counts, missing.rows), tf.float32))
    order = tf.argsort(tf.concat([tf.cast(before, tf.int32), columns], 0), stable=True)
    words = tf.concat([" " + tf.gather(list(PLACEHOLDERS), missing.stand_ins), words], 0)
    rows = tf.gather(tf.concat([missing.rows, rows], 0), order)
    return tf.strings.unsorted_segment_join(tf.gather(words, order), rows, tf.size(translations))


def _nested(tags: tf.Tensor, hidden: Hidden) -> tf.Tensor:
    """Takes the numbers of all tags as the translations order them, and mends that order.

    An element that no other encloses may move, with all that it holds. Where a translation has
    moved anything else, its tags get the source's order, and keep their places between the words.
    """
    in_source = tf.sort(tags)
    rows, texts = (tf.gather(field, in_source) for field in (hidden.rows, hidden.texts))
    texts = tf.strings.regex_replace(texts, GLUE, "")
    closes = tf.strings.regex_full_match(texts, "</.*")
    counts = tf.strings.length(patterns.rewritten(texts, [(_TAG_WITHOUT_END, ""), ("[^<]", "")]))
    steps = tf.where(closes, -counts, counts)
    depths = tf.cumsum(steps, exclusive=True)
    starts = tf.searchsorted(rows, rows)
    may_move = ~closes & (depths == tf.gather(depths, starts))

    is_first = tf.range(tf.size(tags)) == starts
    ranks = tf.searchsorted(in_source, tags)
    previous = tf.where(is_first, -1, tf.concat([[-1], ranks], 0)[:-1])
    expected = tf.where(tf.gather(is_first, ranks), -1, ranks - 1)
    is_wrong = (previous != expected) & ~tf.gather(may_move, ranks)
    wrong_rows = tf.math.unsorted_segment_sum(tf.cast(is_wrong, tf.int32), starts, tf.size(tags))
    return tf.where(tf.gather(wrong_rows, starts) > 0, in_source, tags)
