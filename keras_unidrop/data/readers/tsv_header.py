"""Recognises the header row of a table of sentence pairs."""

import re
from collections.abc import Sequence

# One meaning a line, then its other spellings.
_LABELS = """
source src quelle original input
target tgt trg ziel translation übersetzung reference output
ar ara arabic
bg bul bulgarian
bn ben bengali
ca cat catalan
cs ces czech
da dan danish
de deu ger german deutsch
el ell greek
en eng english englisch
es spa spanish español spanisch
et est estonian
fa fas persian
fi fin finnish
fr fra fre french français französisch
he heb hebrew
hi hin hindi
hr hrv croatian
hu hun hungarian
id ind indonesian
it ita italian italiano italienisch
ja jpn japanese
ko kor korean
lt lit lithuanian
lv lav latvian
nl nld dutch nederlands
no nb nob norwegian
pl pol polish
pt por portuguese português
ro ron romanian
ru rus russian
sk slk slovak
sl slv slovenian
sr srp serbian
sv swe swedish
sw swa swahili
ta tam tamil
th tha thai
tr tur turkish
uk ukr ukrainian
ur urd urdu
vi vie vietnamese
zh zho cmn chinese
"""
_MEANINGS = {word: line.split()[0] for line in _LABELS.splitlines() for word in line.split()}
# A label may come with a noun, a region or a script: "source_text", "en-US", "German (de)".
_LABEL = re.compile(
    r"(?:#\s*)?(?:(?:text|sentence)[ _-])?(?P<label>[^\W_]+)"
    r"(?:[ _-](?:text|sentence|segment)s?|[_-](?:[a-z]{2}|latn|cyrl|arab|han[st])| ?\(\w+\))?"
)


def column_meanings(cells: Sequence[str]) -> list[str | None]:
    """Returns what each cell would name in a header: "source", "target", a language or None."""
    meanings = []
    for cell in cells:
        match = _LABEL.fullmatch(cell.casefold())
        meaning = _MEANINGS.get(match["label"]) if match else None
        # Beside two more columns "id" is a row's number, not Indonesian.
        meanings.append(None if cell.casefold() == "id" and len(cells) > 2 else meaning)
    return meanings


def is_header(cells: Sequence[str]) -> bool:
    """Tells whether a row names two different sides or languages.

    "Deutsch, German" names one language twice, so it is a translation and not a header.
    """
    return len(set(column_meanings(cells)) - {None}) >= 2
