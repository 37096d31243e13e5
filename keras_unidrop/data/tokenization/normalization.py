"""The normalisation that a tokenizer carries inside its SentencePiece model.

SentencePiece's built-in rules are all NFKC, under which a translator could never write "m²", "…"
or Chinese punctuation. These rules only compose accents (NFC) and tidy invisible characters.
"""

import functools
import unicodedata

_LAST_COMPOSED = 0x2FFFF


@functools.cache
def normalization_rules() -> str:
    """Returns the rules as SentencePiece's table of hexadecimal code points."""
    rules = {"\ufeff": ""}
    for character in map(chr, range(1, _LAST_COMPOSED)):
        if character.isspace():
            rules[character] = " "
        elif unicodedata.category(character) == "Cc":
            rules[character] = ""
        elif (decomposed := unicodedata.normalize("NFD", character)) != character:
            composed = unicodedata.normalize("NFC", character)
            rules[decomposed] = rules[character] = composed
    return "".join(f"{_hex(old)}\t{_hex(new)}\n" for old, new in rules.items() if old != new)


def _hex(text: str) -> str:
    return " ".join(f"{ord(character):X}" for character in text)
