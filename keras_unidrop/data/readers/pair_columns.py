"""The sentence pairs in a table: its header, and the columns of the source and the target."""

import functools
import logging
import re
from collections.abc import Iterator, Sequence

from keras_unidrop.data.readers import checks
from keras_unidrop.data.readers.columns import (
    HEAD_ROWS,
    Column,
    Columns,
    below_title,
    fold,
    sample_rows,
)
from keras_unidrop.data.readers.tables import Table, from_records
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)

_SIDES = {
    **dict.fromkeys(("source", "src", "quelle", "original", "input"), "source"),
    **dict.fromkeys(("target", "tgt", "trg", "ziel", "translation", "übersetzung"), "target"),
    **dict.fromkeys(("reference", "output"), "target"),
}
# A name may come with a noun, a region or a script: "source_text", "en-US", "German (de)".
_NAME = re.compile(
    r"(?:#\s*)?(?:(?:text|sentence)[ _-])?([^\W_]+)"
    r"(?:[ _-](?:text|sentence|segment)s?|[_-](?:[a-z]{2}|latn|cyrl|arab|han[st])| ?\(\w+\))?"
)


class TablePairs:
    """The pairs of a table: checked once, then read on demand. See `read_pairs` for the rest.

    Args:
        ignores_extra_cells: Whether a row of a TSV file that is wider than the rest gets a
            warning, and not an error.
    """

    def __init__(
        self,
        table: Table,
        languages: Sequence[str] | None = None,
        columns: Sequence[Column] | None = None,
        header: bool | None = None,
        ignores_extra_cells: bool = False,
    ) -> None:
        _check_arguments(languages, columns, header)
        self._columns = found = _find_columns(
            _unnested(table), [*(columns or languages or ())], header
        )
        if found.width < 2:
            raise found.error(
                "its rows do not have two columns. If they are not separated by tabs, read it with "
                "--pairs (`read_pairs` in Python), and name an unusual mark with --separator."
            )
        self._indices = [*map(found.index, columns)] if columns else _choose(found, languages)
        if len(set(self._indices)) < 2:
            raise found.error("the source and the target must be two different columns.")
        for index in self._indices:
            if (
                found.width > 2
                and not ignores_extra_cells
                and checks.holds_ids(found.values[index])
            ):
                raise found.error(
                    f"column {index} holds no text, only ids such as {found.values[index][0]!r} in "
                    f"{table.unit} {found.first_place}. Name the two to read with --columns."
                )
        self.name = table.name
        meanings = [_meaning(found.titles[index]) for index in self._indices if found.titles]
        self.languages = tuple(meanings) if len(set(meanings) - {None}) == 2 else ()
        self._may_be_wide = table.separator == "\t"  # In CSV, that is a comma without quotes.
        self._survey(ignores_extra_cells)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, str]]:
        rows = self._columns.rows(self._indices, [] if self._may_be_wide else None)
        return ((source, target) for _, (source, target) in rows)

    def _survey(self, ignores_extra_cells: bool) -> None:
        columns, table = self._columns, self._columns.table
        wide_rows: list[int] = []
        first: list[list[str]] = []
        self._count = 0
        for _, pair in columns.rows(self._indices, wide_rows if self._may_be_wide else None):
            self._count += 1
            if len(first) < checks.SAMPLE_ROWS and all(pair):
                first.append(pair)
        names = columns.describe(*self._indices)
        if not first:
            raise columns.error(f"no row has text in both of the columns {names}.")
        if wide_rows and not ignores_extra_cells:
            raise InputError(
                f"{table.at(wide_rows[0])}: this row is wider than the rest, which have "
                f"{columns.width} columns. If a text holds a tab, remove that. To ignore further "
                "cells, name the two columns with --columns (in Python, columns= of `read_pairs`)."
            )
        if wide_rows:
            message = (
                "%s: the first of %d row(s) wider than the rest. Their last cells are ignored."
            )
            logger.warning(message, table.at(wide_rows[0]), len(wide_rows))
        meanings = _meanings(columns.titles)
        is_header = len(set(meanings) - {None}) > 1
        if (
            is_header
            and self._indices == [0, 1]
            and (None in meanings[:2] or meanings[0] == "target")
        ):
            message = "%s: reading %s as source and target. If that is wrong, name the two columns."
            logger.warning(message, table.name, names)
        checks.check_pairs(first, table.at(columns.first_place))
        columns.report(self._count, f"pairs in the columns {names}", checks.show_pairs(first))


def _check_arguments(
    languages: Sequence[str] | None, columns: Sequence[Column] | None, header: bool | None
) -> None:
    for name, two, types in (("languages", languages, {str}), ("columns", columns, {str, int})):
        is_two = isinstance(two, tuple | list) and len(two) == 2 and set(map(type, two)) <= types
        if two is not None and not is_two:
            raise InputError(f"`{name}` must name a source and a target. Received: {name}={two!r}")
    if languages and columns:
        raise InputError("Give the languages or the columns, not both.")
    if header is False and any(isinstance(name, str) for name in columns or languages or ()):
        raise InputError("With header=False, the columns must be numbers.")


def _unnested(table: Table) -> Table:
    """Hugging Face keeps the texts of each pair in an object, under their languages."""
    if "translation" not in (table.names or ()):
        return table
    index = (table.names or []).index("translation")

    def records() -> Iterator[tuple[int, dict]]:
        return ((place, cells[index] or {}) for place, cells in table.rows())

    is_nested = all(isinstance(record, dict) for _, record in records())
    return from_records(table.name, records, table.unit) if is_nested else table


def _find_columns(table: Table, named: list[Column], header: bool | None) -> Columns:
    sample = sample_rows(table)
    start, names = below_title(sample), {fold(name) for name in named if isinstance(name, str)}
    if table.names is None and header is not False:
        for index, (_, cells) in enumerate(sample[:HEAD_ROWS]):
            # "Deutsch, German" names one language twice, so it is a translation.
            names_sides = len(set(_meanings(cells)) - {None}) > 1
            has_names = bool(names) and names <= set(map(fold, cells))
            if has_names or (index == start and (names_sides or header)):
                return Columns(table, sample[index:], has_header=True)
    return Columns(table, sample, has_header=False)


def _choose(columns: Columns, languages: Sequence[str] | None) -> list[int]:
    titles, file = columns.titles, columns.table.file
    if not titles and file and (name := re.fullmatch(r"([a-z]{3})\.txt", file.inner_name)):
        titles = ["en", name[1]] if languages else []  # Tatoeba's, from manythings.org.
    meanings = _meanings(titles)
    if languages:
        return [_index_of_language(columns, titles, language) for language in languages]
    if meanings.count("source") == meanings.count("target") == 1:
        return [meanings.index("source"), meanings.index("target")]
    named = [index for index, meaning in enumerate(meanings) if meaning]
    if len(named) != 2 and len(titles) > 2:
        raise columns.error("name the source and the target with --languages or --columns.")
    return named if len(named) == 2 else [0, 1]


def _index_of_language(columns: Columns, titles: list[str], language: str) -> int:
    found = [index for index, title in enumerate(titles) if fold(title) == fold(language)] or [
        index for index, each in enumerate(_meanings(titles)) if each and each == _meaning(language)
    ]
    if len(found) != 1:
        raise columns.error(
            f"no single column is named for the language {language!r}. Name two of them with "
            "--columns (columns= in Python) in place of the languages."
        )
    return found[0]


def _meanings(titles: list[str]) -> list[str | None]:
    # Beside two more columns "id" is a row's number, not Indonesian.
    return [
        None if fold(title) == "id" and len(titles) > 2 else _meaning(title) for title in titles
    ]


def _meaning(title: str) -> str | None:
    """Returns "source", "target", a language's code, or `None`."""
    match = _NAME.fullmatch(fold(title))
    return (_SIDES.get(match[1]) or _language_codes().get(match[1])) if match else None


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
