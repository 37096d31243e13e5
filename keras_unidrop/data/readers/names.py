"""What a column's name says: that it holds text, labels, one side of a corpus, or a language."""

import functools
import re
import unicodedata

Column = int | str

LABEL_NAME = re.compile(
    r"(gold[ _])?(labels?|class|category|intent|target|sentiment|quality|score|is_duplicate|y)"
    r"([ _](id|index|name|text))?"
)
TEXT_NAME = re.compile(
    r"(#\d )?(text|sentence|question|string|premise|hypothesis|utterance|review)"
    r"([ _]?[12ab]|_pair)?"
)
_SIDES = {
    **dict.fromkeys(("source", "src", "quelle", "original", "input"), "source"),
    **dict.fromkeys(("target", "tgt", "trg", "ziel", "translation", "übersetzung"), "target"),
    **dict.fromkeys(("reference", "output"), "target"),
}
# A name may come with a noun, a script or a region: "source_text", "zh-Hans-CN", "German (de)".
_SIDE_NAME = re.compile(
    r"(?:#\s*)?(?:(?:text|sentence)[ _-])?([^\W_]+)(?:[ _-](?:text|sentence|segment)s?| ?\(\w+\)"
    r"|((?:[_-](?:latn|cyrl|arab|deva|hang|jpan|han[st]))?(?:[_-](?:[a-z]{2}|\d{3}))?)(?:@\w+)?)"
)


def fold(name: Column) -> str:
    """Returns a name in the form in which names are compared."""
    return unicodedata.normalize("NFC", " ".join(str(name).split())).casefold()


def is_usual(name: Column) -> bool:
    """Whether this is a usual name for the column of the texts or of the labels."""
    return bool(LABEL_NAME.fullmatch(fold(name)) or TEXT_NAME.fullmatch(fold(name)))


def side_of(name: str) -> tuple[str | None, set[str]]:
    """Returns "source", "target", a language's code or `None`, and any script and region."""
    if not (match := _SIDE_NAME.fullmatch(fold(name))):
        return None, set()
    variant = set(re.findall(r"[^_-]+", match[2] or ""))
    return _SIDES.get(match[1]) or _language_codes().get(match[1]), variant


@functools.cache
def _language_codes() -> dict[str, str]:
    """Maps the codes and names of the languages that have a two-letter code to that code."""
    import babel.core

    found: dict[str, str] = {}
    for locale in ("nl", "it", "pt", "es", "fr", "de", "en"):
        for code, name in babel.core.Locale(locale).languages.items():
            found |= {name.casefold(): code, code: code} if len(code) == 2 else {}
    aliases = babel.core.get_global("language_aliases").items()
    return {alias: code for alias, code in aliases if found.get(code) == code} | found
