"""Placeholders for what a translation must copy: numbers, addresses, codes and emoji.

The model sees one subword in the place of each such literal, and learns only where to put it.
"""

from typing import NamedTuple

import tensorflow as tf

# Unicode keeps these code points for a program's internal use, and `tidy` removes them from text.
NUMBER_PLACEHOLDERS = "\ufdd0\ufdd1\ufdd2\ufdd3"
OTHER_PLACEHOLDERS = "\ufdd4\ufdd5\ufdd6\ufdd7"
PLACEHOLDERS = NUMBER_PLACEHOLDERS + OTHER_PLACEHOLDERS
_TURNS = len(NUMBER_PLACEHOLDERS)

# These two are for Python too.
NUMBER = r"[0-9]+(?:[.,:/-][0-9]+)*"
# The model sees these itself at first, as grammar depends on them: "1 day", "May 3rd".
SMALL_NUMBER = r"[0-9]{1,2}"

_LETTER = "0-9A-Za-zÀ-ÖØ-öø-ӿ"  # Latin, Greek and Cyrillic: Chinese may follow with no space.
_PATH = rf"(?:[{_LETTER}!#-'*-/:;=?@_|~]*(?:[{_LETTER}#%&+/=_~-]|\([{_LETTER}%,._-]*\)))+"
_HOST = rf"[{_LETTER}-]+(?:\.[{_LETTER}-]+)"
_ENDINGS = "com|org|net|edu|gov|info|io|dev|eu|de|at|ch|uk|fr|nl|cn|jp|ru"
_LITERAL = "|".join(
    (
        rf"(?:[A-Za-z]+://|mailto:|www\.){_PATH}",
        rf"[{_LETTER}][{_LETTER}._%+-]*@{_HOST}+",
        rf"{_HOST}*\.(?:{_ENDINGS})\b(?:/(?:{_PATH})?)?",
        r"\b[A-Z]+-?[0-9][A-Z0-9]*(?:[./-][A-Z0-9]*[0-9][A-Z0-9]*)*\b",  # A380
        NUMBER,
        r"[\x{2600}-\x{27bf}\x{1f000}-\x{1faff}][\x{2600}-\x{27bf}\x{1f000}-\x{1faff}\x{200d}\x{fe0f}]*",
    )
)
CUT = "\x01"
# Without a space, these would read as another number or address. "100km" and "user100" do not.
_RUN_TOGETHER = (
    f"([0-9{PLACEHOLDERS}])([{PLACEHOLDERS}])",
    f"([{PLACEHOLDERS}])([{PLACEHOLDERS}])",  # Matches do not overlap, so the first left some.
    f"([{PLACEHOLDERS}])([0-9])",
    f"([A-Za-z])([{OTHER_PLACEHOLDERS}])",
    f"([{OTHER_PLACEHOLDERS}])([A-Za-z])",
)


def mark_literals(sentences: tf.Tensor) -> tf.Tensor:
    """Puts `CUT` on both sides of each literal in tidy text."""
    return tf.strings.regex_replace(sentences, _LITERAL, rf"{CUT}\0{CUT}")


def without_literals(sentences: tf.Tensor) -> tf.Tensor:
    """Removes the literals from tidy text."""
    return tf.strings.regex_replace(sentences, _LITERAL, "")


class Literals(NamedTuple):
    """What `hide` took out of some sentences.

    Attributes:
        texts: The literals, by sentence. Each sentence's numbers come before its others.
        counts: `(sentences, 2)`, how many numbers and how many others each has.
    """

    texts: tf.Tensor
    counts: tf.Tensor

    def of_sentences(self, rows: tf.Tensor) -> "Literals":
        """Returns those of the given sentences, which may repeat."""
        totals = tf.reduce_sum(self.counts, 1)
        starts = tf.gather(tf.cumsum(totals, exclusive=True), rows)
        places = tf.ragged.range(starts, starts + tf.gather(totals, rows)).values
        return Literals(tf.gather(self.texts, places), tf.gather(self.counts, rows))


def hide(sentences: tf.Tensor, small_too: tf.Tensor) -> tuple[tf.Tensor, Literals]:
    """Replaces the literals in tidy text. Each kind takes its four placeholders in turn.

    `small_too` says of each sentence whether its small numbers are replaced as well.
    """
    found = _Found.in_text(sentences, small_too)
    groups, stand_ins = found.stand_ins()
    counts = tf.math.unsorted_segment_sum(tf.ones_like(groups), groups, 2 * tf.size(sentences))
    literals = Literals(
        tf.gather(found.texts, tf.argsort(groups, stable=True)), tf.reshape(counts, [-1, 2])
    )
    return found.replaced(stand_ins), literals


def hide_in_pairs(sources: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Hides the sources' literals as `hide` does, and the same ones in their translations."""
    source, target = (_Found.in_text(s, tf.zeros_like(s, tf.bool)) for s in (sources, targets))
    _, stand_ins = source.stand_ins()
    # Each literal of a target looks for the first equal one, among the sources' and then its own.
    first = first_equal(tf.concat([source.keys(), target.keys()], 0))
    new = tf.gather(tf.concat([stand_ins, target.texts], 0), first)
    return source.replaced(stand_ins), target.replaced(new[tf.size(stand_ins) :])


def loses_literals(sources: tf.Tensor, translations: tf.Tensor) -> tf.Tensor:
    """Whether each translation lacks a literal that its source shows, a small number included."""
    everywhere = tf.ones_like(sources, tf.bool)
    source, target = (_Found.in_text(side, everywhere) for side in (sources, translations))
    written = tf.size(target.texts)
    is_lost = first_equal(tf.concat([target.keys(), source.keys()], 0))[written:] >= written
    rows = tf.gather(source.rows, source.places)
    return tf.math.unsorted_segment_sum(tf.cast(is_lost, tf.int32), rows, source.size) > 0


def restore(translations: tf.Tensor, literals: Literals) -> tf.Tensor:
    """Reverses `hide` in each sentence's translation, so that each literal is there exactly once.

    A placeholder that stands for nothing is removed. A literal that has none goes to the end.
    """
    size, counts = tf.size(translations), tf.reshape(literals.counts, [-1])
    for pattern in _RUN_TOGETHER:
        translations = tf.strings.regex_replace(translations, pattern, r"\1 \2")
    marked = tf.strings.regex_replace(translations, f"[{PLACEHOLDERS}]", rf"{CUT}\0{CUT}")
    pieces, rows, places = _cut(marked)
    which = tf.argmax(tf.gather(pieces, places)[:, None] == list(PLACEHOLDERS), 1, tf.int32)
    own_rows = tf.gather(rows, places)
    groups = 2 * own_rows + which // _TURNS
    in_group = _occurrence(own_rows * len(PLACEHOLDERS) + which) * _TURNS + which % _TURNS
    nothing = tf.size(literals.texts)
    chosen = tf.gather(tf.cumsum(counts, exclusive=True), groups) + in_group
    chosen = tf.where(in_group < tf.gather(counts, groups), chosen, nothing)
    found = tf.gather(tf.concat([literals.texts, [""]], 0), chosen)
    pieces = tf.tensor_scatter_nd_update(pieces, places[:, None], found)

    left_out = tf.math.unsorted_segment_sum(tf.ones_like(chosen), chosen, nothing + 1)[:-1] == 0
    owners = tf.ragged.row_splits_to_segment_ids(
        tf.pad(tf.cumsum(tf.reduce_sum(literals.counts, 1)), [[1, 0]]), out_type=tf.int32
    )
    pieces = tf.concat([pieces, " " + literals.texts[left_out]], 0)
    joined = tf.strings.unsorted_segment_join(pieces, tf.concat([rows, owners[left_out]], 0), size)
    return tf.strings.strip(tf.strings.regex_replace(joined, "  +", " "))


class _Found(NamedTuple):
    """Sentences in pieces, of which some are literals."""

    size: tf.Tensor  # The number of sentences.
    pieces: tf.Tensor
    rows: tf.Tensor  # The sentence of each piece.
    places: tf.Tensor  # Which pieces are literals.
    texts: tf.Tensor  # Those pieces.

    @classmethod
    def in_text(cls, sentences: tf.Tensor, small_too: tf.Tensor) -> "_Found":
        pieces, rows, places = _cut(mark_literals(sentences))
        is_small = tf.strings.regex_full_match(tf.gather(pieces, places), SMALL_NUMBER)
        places = places[~is_small | tf.gather(small_too, tf.gather(rows, places))]
        return cls(tf.size(sentences), pieces, rows, places, tf.gather(pieces, places))

    def stand_ins(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each literal's group, which is its sentence and its kind, and its placeholder."""
        kinds = tf.cast(~tf.strings.regex_full_match(self.texts, NUMBER), tf.int32)
        groups = 2 * tf.gather(self.rows, self.places) + kinds
        return groups, tf.gather(list(PLACEHOLDERS), kinds * _TURNS + _occurrence(groups) % _TURNS)

    def keys(self) -> tf.Tensor:
        """Returns a string for each literal that only an equal one of its sentence shares."""
        keys = tf.strings.as_string(tf.gather(self.rows, self.places)) + " " + self.texts
        return keys + " " + tf.strings.as_string(_occurrence(tf.unique(keys).idx))

    def replaced(self, new: tf.Tensor) -> tf.Tensor:
        pieces = tf.tensor_scatter_nd_update(self.pieces, self.places[:, None], new)
        return tf.strings.unsorted_segment_join(pieces, self.rows, self.size)


def _cut(marked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns all pieces between the marks, the row of each, and the places of the marked ones."""
    indices, pieces, _ = tf.raw_ops.StringSplitV2(input=marked, sep=CUT)
    rows, columns = tf.unstack(tf.cast(indices, tf.int32), 2, axis=1)
    return pieces, rows, tf.cast(tf.where(columns % 2 == 1)[:, 0], tf.int32)


def first_equal(keys: tf.Tensor) -> tf.Tensor:
    """Returns for each of a vector's keys the place of the first one that equals it."""
    different, which = tf.unique(keys)
    places = tf.range(tf.size(keys))
    return tf.gather(tf.math.unsorted_segment_min(places, which, tf.size(different)), which)


def _occurrence(keys: tf.Tensor) -> tf.Tensor:
    """Returns how many equal keys come before each key."""
    order = tf.argsort(keys, stable=True)
    ordered = tf.gather(keys, order)
    ranks = tf.range(tf.size(keys)) - tf.searchsorted(ordered, ordered)
    return tf.gather(ranks, tf.math.invert_permutation(order))
