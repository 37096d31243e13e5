"""Which subwords begin a word."""

import re
from collections.abc import Mapping

HAN = "\u3400-\u9fff"  # Chinese characters.
# The letters of scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, kana and
# Chinese characters. It is the inside of a character class, for Python and for TensorFlow.
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{HAN}"

_SPACE_MARKS = ("▁", "Ġ")


def word_start_ids(ids: Mapping[str, int]) -> list[int]:
    """Returns the ids that begin a word, given each subword's id.

    The vocabulary marks either a word's first subword, or with "##" the others. In a script without
    spaces, each subword counts as a word.
    """
    marks = [sum(piece.startswith(each) for piece in ids) for each in ("##", _SPACE_MARKS)]
    if marks[0] >= marks[1]:
        return [i for piece, i in ids.items() if not piece.startswith("##")]
    return [
        i
        for piece, i in ids.items()
        if piece.startswith(_SPACE_MARKS) or re.match(f"[{UNSPACED}]", piece)
    ]
