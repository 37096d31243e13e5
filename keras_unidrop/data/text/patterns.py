"""The regular expressions that several steps share, and ways to apply them inside a graph.

TensorFlow uses RE2, which cannot look ahead or behind. So the steps put control characters into
the text as marks, which is safe because `tidy` has removed them.

RE2 finds one match in linear time. Replacing all matches is linear too, as long as no alternative
can read far past the start of another one's matches and then fail. Keep each pattern so:
`python -m benchmarks.hostile_text` measures them.
"""

from collections.abc import Callable, Iterable

import tensorflow as tf

from keras_unidrop.data.tokenization.base import tensorflow_text

CUT = "\x01"

# A tag with several attributes has "=" in it. That keeps "a <b and c> d" a comparison.
TAG = r"<(?:/?[A-Za-z0-9][A-Za-z0-9:_.-]*(?: [^<>=]*=[^<>]*| [a-z]+)? ?/?|[!?][^<>]*)>"
BRACES = r"[$%#]?\{+[^{}]*\}+"
QUOTES = '"„“”«»「」'
_PICTURES = r"\x{231a}-\x{23ff}\x{2600}-\x{27bf}\x{2b00}-\x{2bff}\x{1f000}-\x{1faff}"
EMOJI = rf"(?:[{_PICTURES}][\x{{200d}}\x{{fe0f}}\x{{e0020}}-\x{{e007f}}]*|[:;]-?[()])"
NO_EMOJI = rf"[^ {_PICTURES}\x{{200d}}\x{{fe0f}}\x{{e0020}}-\x{{e007f}}]"

# Unicode's formatting characters, such as soft hyphens and direction marks, are removed. These
# stay: joiners, the tags that spell a flag, and signs that Arabic, Syriac and Mongolian write with.
KEPT_FORMATTING = "\u200c\u200d\U000e0020-\U000e007f\u0600-\u0605\u06dd\u070f\u180e"
_INVISIBLE = rf"[\p{{Cc}}\x{{34f}}\x{{fdd0}}-\x{{fdef}}]|[^\P{{Cf}}{KEPT_FORMATTING}]"
# Joiners shape Arabic and Indic letters, and emoji. After these they change nothing but ligatures.
_IDLE_JOINERS = r"(^|[ \p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\pP0-9])[\x{200c}\x{200d}]+"
_PLAIN_TEXT = r"(?:[!-~¡-¬®-ſ‐-‧]+(?: [!-~¡-¬®-ſ‐-‧]+)*)?"


def tidy(text: tf.Tensor) -> tf.Tensor:
    """Returns a vector of valid UTF-8 in NFC, with single spaces and nothing invisible."""

    def rewrite(odd: tf.Tensor) -> tf.Tensor:
        odd = tf.strings.unicode_transcode(odd, "UTF-8", "UTF-8")
        spaces = r"[\t-\r\x{1c}-\x{1f}\x{85}\pZ]", " "
        odd = rewritten(odd, [spaces, (_INVISIBLE, ""), (_IDLE_JOINERS, r"\1"), ("  +", " ")])
        return tensorflow_text().normalize_utf8(tf.strings.strip(odd), "NFC")

    text = tf.convert_to_tensor(text, tf.string)
    return only_where(~tf.strings.regex_full_match(text, _PLAIN_TEXT), text, rewrite)


def rewritten(text: tf.Tensor, rules: Iterable[tuple[str, str]]) -> tf.Tensor:
    """Applies each pattern and its replacement in turn."""
    for pattern, replacement in rules:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text


def only_where(
    chosen: tf.Tensor, text: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Changes the chosen entries of a vector, and spends no time on the others."""
    places = tf.where(chosen)
    return tf.tensor_scatter_nd_update(text, places, change(tf.gather_nd(text, places)))


def split(text: tf.Tensor, separator: str = CUT) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns all pieces of a vector of strings, and the row and the column of each."""
    indices, pieces, _ = tf.raw_ops.StringSplitV2(input=text, sep=separator)
    rows, columns = tf.unstack(tf.cast(indices, tf.int32), 2, axis=1)
    return pieces, rows, columns


def change_matches(
    text: tf.Tensor, pattern: str, change: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Replaces each match by what `change`, which takes a vector of them all, makes of it."""
    edge = "\x1f"  # Not `CUT`, which the text may hold.
    pieces, rows, columns = split(tf.strings.regex_replace(text, pattern, rf"{edge}\0{edge}"), edge)
    pieces = only_where(columns % 2 == 1, pieces, change)
    return tf.strings.unsorted_segment_join(pieces, rows, tf.size(text))
