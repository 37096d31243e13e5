"""Translators' files: TMX, XLIFF, gettext, and the test sets of IWSLT and WMT."""

import collections
import gettext
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from lxml import etree

from keras_unidrop.data.readers.documents import Record
from keras_unidrop.data.readers.lines import File, explained
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

Entry = tuple[int, dict[str, str], bool]  # Its line, its texts by language, and if it is fuzzy.

_UNFINISHED = re.compile(r"new|initial|needs-.*|fuzzy-match")  # The states of XLIFF 1.2 and 2.
# Babel refuses a whole catalogue for an odd date, or for a rule that is still the template's.
_UNUSED_HEADER = re.compile(r'^"(POT?-\w+-Date:|Plural-Forms: nplurals=INTEGER).*\\n"$')


def tmx_records(file: File) -> Iterator[Record]:
    """Yields each translation unit's text by language, with the header's source language first."""
    source = ""
    for unit in _elements(file, "header", "tu"):
        source = source or unit.get("srclang", "").lower()[:2]
        texts = {
            segment.xpath("string(../@xml:lang | ../@lang)").lower(): _text(segment)
            for segment in unit.iterfind("{*}tuv/{*}seg")
        }
        if texts:
            yield unit.sourceline, dict(sorted(texts.items(), key=lambda x: x[0][:2] != source))


def xliff_entries(file: File) -> Iterator[Entry]:
    """Yields the units of XLIFF 1.2, or the segments of XLIFF 2."""
    for unit in _elements(file, "trans-unit", "segment"):
        source = unit.xpath("string(ancestor::*/@source-language | /*/@srcLang)") or "source"
        target = unit.xpath("string(ancestor::*/@target-language | /*/@trgLang)")
        texts = {source: _text(unit.find("{*}source"))}
        # XLIFF 1.2 may mark a unit's sentences, of which only some have a translation yet.
        has_gaps = unit.xpath("*[local-name() = 'target']//*[@mtype = 'seg'][not(node())]")
        if unit.xpath("string((ancestor-or-self::*/@translate)[last()])") != "no" and not has_gaps:
            texts["target" if target in ("", source) else target] = _text(unit.find("{*}target"))
        state = unit.xpath("string(@state | *[local-name() = 'target']/@state)")
        state = state or unit.xpath("string(*[local-name() = 'target']/@state-qualifier)")
        yield unit.sourceline, texts, bool(_UNFINISHED.fullmatch(state))


def gettext_entries(file: File) -> Iterator[Entry]:
    """Yields the messages of a .po file. One with plural forms gives a singular and a plural."""
    from babel.messages.pofile import read_po

    charset = re.search(r'^"Content-Type:.*charset=(?!CHARSET)([\w-]+)', file.start, re.MULTILINE)
    lines = File(file.path, charset[1]).lines() if charset and not file.encoding else file.lines()
    text = [_UNUSED_HEADER.sub("", line.strip()) for line in lines]
    for number, line in enumerate(text, 1):
        if line and line[0] != "#" and line[-1] != '"':  # Babel would drop its last character.
            raise InputError(f"{file.name}, line {number}: a line of gettext ends with a quote.")
    with explained(file.name):
        catalogue = read_po(text, ignore_obsolete=True, abort_invalid=True)
        language = catalogue.locale_identifier or "target"
        messages: Iterable[Any] = catalogue
        for message in filter(lambda message: message.id, messages):
            pairs = [(message.id, message.string)]
            if message.pluralizable:  # The catalogue's rule, if any, gives a number's form.
                forms = [message.string[gettext.c2py(catalogue.plural_expr)(n)] for n in (1, 5)]
                forms = forms if "plural=" in file.start else (message.string * 2)[:2]
                pairs = list(zip(message.id, forms, strict=True))
            for source, target in pairs:
                yield message.lineno or 0, {"source": source, language: target}, message.fuzzy


def finished(name: str, entries: Iterable[Entry]) -> list[Record]:
    """Returns the entries that are translated and not fuzzy, and logs how many others there are."""
    found = collections.defaultdict(list)
    for line, texts, is_fuzzy in entries:
        is_translated = len(texts) == 2 and all(map(str.strip, texts.values()))
        found[("fuzzy" if is_fuzzy else "done") if is_translated else "blank"].append((line, texts))
    others = f"{len(found['blank'])} untranslated and {len(found['fuzzy'])} fuzzy entries"
    if not found["done"]:
        raise InputError(f"{name} has no finished translation, only {others}.")
    if found["blank"] or found["fuzzy"]:
        logger.warning("%s: left out %s.", name, others)
    return found["done"]


def segments(file: File) -> Iterator[str]:
    """Yields the sentences of one side of a test set, in the XML of IWSLT or the SGML of WMT."""
    return map(_text, _elements(file, "seg"))


def _text(segment: Any) -> str:
    """Returns the text without inline markup. A tag that stands alone may part two words."""
    if segment is None:
        return ""
    for tag in segment.iter("{*}ph", "{*}x", "{*}ut", "{*}cp"):
        tag.tail = "\x7f" + (tag.tail or "")
    codes = (f"{{*}}{tag}" for tag in ("bpt", "ept", "it", "ph", "ut"))
    etree.strip_elements(segment, *codes, with_tail=False)
    text = re.sub(r"(?<![(\[„«])\x7f+(?=\w)", " ", "".join(segment.itertext())).replace("\x7f", "")
    return re.sub(r"[ \t\r\n]+", " ", text).strip()


def _elements(file: File, *tags: str) -> Iterator[Any]:
    is_sgml = file.suffix in ("sgm", "sgml")
    with file.open() as stream:
        for _, element in etree.iterparse(
            stream,
            tag=[f"{{*}}{tag}" for tag in tags],
            html=is_sgml,
            encoding=file.encoding or ("utf-8" if is_sgml else None),
            resolve_entities="internal",  # libxml2 limits how far they expand.
            no_network=True,
        ):
            yield element
            element.clear()
            while element.getprevious() is not None:  # Memory must not grow with the file.
                del element.getparent()[0]
