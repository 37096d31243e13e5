"""How a language writes numbers: learning that from pairs, and rewriting one way as another."""

import collections
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

import tensorflow as tf

from keras_unidrop.data.text import patterns

_OTHER_MARK = {".": ",", ",": "."}
_FEWEST_VOTES = 2

# Digits, with whatever may stand between the digits of one number. For Python and RE2.
_DIGITS = r"[0-9]{1,3}(?: [0-9]{3})+\b(?:[.,][0-9]+)*|[0-9]+(?:[.,'’][0-9]+)*"
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([., '’])[0-9]{3}(?:\1[0-9]{3})*(?:([.,])[0-9]+)?")
_FRACTION = re.compile(r"[0-9]+([.,])[0-9]+")
_BYTE = "(?:1?[0-9]?[0-9]|2[0-4][0-9]|25[0-5])"
# Telephone numbers, IP addresses and ".5" only look like numbers with separators.
_TELEPHONE = r"\+\d+(?:[ /-][^,]*\d){2}[^,]*|0\d.*|\(\d+\).*"
_NO_AMOUNT = rf"\D*(?:{_TELEPHONE}|{_BYTE}(?:\.{_BYTE}){{3}}(?:[:/]\d+)?|\.\d+)\D*"


class NumberFormat(NamedTuple):
    """The marks between thousands and before a fraction. The first may be empty."""

    group: str
    decimal: str

    @classmethod
    def parse(cls, example: str) -> Self:
        """Reads a thousand and a half, such as "1,000.5"."""
        return cls(example[1:-5], example[-2])

    def __str__(self) -> str:
        return f"1{self.group}000{self.decimal}5"


def convert(amounts: tf.Tensor, source: NumberFormat, target: NumberFormat) -> tf.Tensor:
    """Rewrites the numbers in each amount, such as "-1.000,5 €" or "1,5–2,5".

    What is no number in the source's format, as a date or a version is not, stays as it is.
    """
    groups = f"[{_OTHER_MARK[source.decimal]} '’]"
    fraction = rf"\{source.decimal}\d+"
    number = rf"[1-9]\d{{0,2}}(?:{groups}\d{{3}})+(?:{fraction})?|(?:0|[1-9]\d*){fraction}"
    marks = [(groups, "_"), (rf"\{source.decimal}", target.decimal), ("_", target.group)]

    def rewrite(digits: tf.Tensor) -> tf.Tensor:
        is_number = tf.strings.regex_full_match(digits, number)
        return tf.where(is_number, patterns.rewritten(digits, marks), digits)

    stays = tf.strings.regex_full_match(amounts, _NO_AMOUNT)
    return tf.where(stays, amounts, patterns.change_matches(amounts, _DIGITS, rewrite))


def learn(pairs: Iterable[tuple[str, str]]) -> tuple[NumberFormat | None, NumberFormat | None]:
    """Returns the formats of the sources and of the targets, or `None` where few pairs show it."""
    find = re.compile(_DIGITS, re.ASCII).findall
    votes: tuple[list, list] = [], []
    for pair in pairs:
        sides = [{re.sub("[^0-9]", "", number): number for number in find(s)} for s in pair]
        for own, other, found in zip(sides, sides[::-1], votes, strict=True):
            found += (_marks_in(number, other.get(digits, "")) for digits, number in own.items())
    return _majority(votes[0]), _majority(votes[1])


def _marks_in(number: str, translation: str) -> tuple[str | None, str | None]:
    """Returns the two marks as far as this number shows them."""
    if match := _GROUPED.fullmatch(number):
        group = match[1].replace("’", "'")
        return group, match[2] or {**_OTHER_MARK, "'": "."}.get(group)
    group = "" if number.isdigit() and _GROUPED.fullmatch(translation) else None
    match = _FRACTION.fullmatch(number)
    # "2.30" may be a time or a version, unless the other side has a comma for the point.
    if match and (match[1] == "," or "," in translation):
        return group, match[1]
    return group, None


def _majority(votes: list[tuple[str | None, str | None]]) -> NumberFormat | None:
    groups, decimals = (
        collections.Counter(vote[index] for vote in votes if vote[index] is not None)
        for index in (0, 1)
    )
    if not decimals and groups[" "] >= _FEWEST_VOTES:
        return NumberFormat(" ", ",")
    decimal = max(_OTHER_MARK, key=decimals.__getitem__)
    if decimals[decimal] < max(_FEWEST_VOTES, 2 * decimals[_OTHER_MARK[decimal]]):
        return None
    # Without any example of thousands, they get the mark that fractions leave free.
    return NumberFormat(max((_OTHER_MARK[decimal], " ", "'", ""), key=groups.__getitem__), decimal)
