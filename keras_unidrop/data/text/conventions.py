"""What a corpus shows of its two languages' writing. A tokenizer with placeholders carries it."""

import collections
import itertools
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from keras_unidrop.data.text import number_formats
from keras_unidrop.data.text.number_formats import NumberFormat
from keras_unidrop.data.text.patterns import BRACES, QUOTES, TAG

# A script is a language's own if it has this share of the letters. ICU numbers the scripts, and
# Japanese mixes Han (17) with hiragana and katakana.
_OWN_SCRIPT_SHARE = 0.02
_SAME_SCRIPT = {20: 17, 22: 17}
# A model learns a symbol that it sees 100 times, or in a small corpus once in 50 sources.
_OFTEN, _OFTEN_SHARE, _OFTEN_AT_LEAST = 100, 0.02, 10
_NEVER_SEEN = re.compile(rf"{TAG}|{BRACES}|%[(\w]|://\S+")  # Training hides these.
_QUOTATION = re.compile(f"([{QUOTES}])[^{QUOTES}]+([{QUOTES}])")
_DIGIT = re.compile("[0-9]{4}|[0-9][., '’][0-9]")


class Conventions(NamedTuple):
    """The facts that decide what a translator copies, and how it writes it.

    Attributes:
        source_letters: The letters that the model has seen of the source language's scripts.
        target_letters: The same for the target language.
        symbols: The other characters that it has often seen in sources.
        source_numbers: The sources' number format, if it is known.
        target_numbers: The targets'.
        numbers_are_named: Whether the user chose one of the two.
        quotes: The targets' opening and closing quotation mark, or an empty string.
        longest: The most subwords that the model can take at once, if that is known.
    """

    source_letters: str
    target_letters: str
    symbols: str
    source_numbers: NumberFormat | None = None
    target_numbers: NumberFormat | None = None
    numbers_are_named: bool = False
    quotes: str = ""
    longest: int | None = None

    @classmethod
    def learn(cls, sources: Sequence[str], targets: Sequence[str]) -> Self:
        """Takes a sample of tidy pairs."""
        in_sources, in_targets = _count_characters(sources), _count_characters(targets)
        often = np.clip(_OFTEN_SHARE * len(sources), _OFTEN_AT_LEAST, _OFTEN)
        symbols = [c for c, count in in_sources.items() if count >= often and not _is_letter(c)]
        pairs = zip(sources, targets, strict=True)
        numbers = number_formats.learn(pair for pair in pairs if _DIGIT.search("\n".join(pair)))
        quotes = collections.Counter(
            match[1] + match[2] for match in map(_QUOTATION.search, targets) if match
        )
        return cls(
            _own_letters(in_sources, in_targets),
            _own_letters(in_targets, in_sources),
            # An emoji is copied however common it is.
            "".join(c for c in symbols if unicodedata.category(c) != "So"),
            *numbers,
            quotes=max(quotes, key=quotes.__getitem__, default=""),
        )

    def updated(self, later: "Conventions") -> Self:
        """Returns those of a model that has gone on to learn another corpus."""
        sets = {
            name: "".join(sorted({*getattr(self, name), *getattr(later, name)}))
            for name in ("source_letters", "target_letters", "symbols")
        }
        known = {name: value for name, value in later._asdict().items() if value}
        for name in ("source_numbers", "target_numbers"):
            own, new = getattr(self, name), getattr(later, name)
            # Pairs that have only fractions say nothing against the mark between thousands.
            is_guess = own and new and own.decimal == new.decimal and new.group in (".", ",")
            if self.numbers_are_named or is_guess:
                known[name] = own
        longest = self.longest and later.longest and max(self.longest, later.longest)
        return self._replace(**{**known, **sets, "longest": longest})

    def to_json(self) -> str:
        """Returns what `from_json` reads."""
        return json.dumps(self._asdict(), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Reverses `to_json`."""
        stored = json.loads(text)
        for name in ("source_numbers", "target_numbers"):
            stored[name] = stored[name] and NumberFormat(*stored[name])
        return cls(**stored)


def _count_characters(texts: Sequence[str]) -> dict[str, int]:
    text = "".join(_NEVER_SEEN.sub("", text) for text in texts)
    counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), "uint32"))
    return {chr(code): int(counts[code]) for code in np.flatnonzero(counts)}


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _own_letters(own: dict[str, int], other: dict[str, int]) -> str:
    """Returns the letters of one side's scripts, in both cases. The other side's count as seen."""
    letters = [c for c in own | other if _is_letter(c)]
    numbers = tf.strings.unicode_script(np.array(list(map(ord, letters)), "int32")).numpy()
    scripts = {c: _SAME_SCRIPT.get(n, n) for c, n in zip(letters, numbers, strict=True)}
    totals: collections.Counter[int] = collections.Counter()
    for letter, script in scripts.items():
        totals[script] += own.get(letter, 0)
    # Scripts 0 and 1 are the marks that several scripts share, such as Arabic's vowels.
    kept = [
        letter
        for letter, script in scripts.items()
        if totals[script] >= _OWN_SCRIPT_SHARE * totals.total() or (script < 2 and letter in own)
    ]
    return "".join(sorted(set(itertools.chain(*(c + c.swapcase() for c in kept)))))
