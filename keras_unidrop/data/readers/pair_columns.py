"""The sentence pairs in a table: its header, and the columns of the source and the target."""

import logging
import re
from collections.abc import Iterator, Sequence

from keras_unidrop.data.readers import checks, formats
from keras_unidrop.data.readers.columns import Columns, below_title, sample_rows
from keras_unidrop.data.readers.delimited import HEAD_ROWS
from keras_unidrop.data.readers.names import Column, fold, side_of
from keras_unidrop.data.readers.tables import Table, from_records
from keras_unidrop.errors import InputError

logger = logging.getLogger(__name__)


class TablePairs:
    """The pairs of a table: checked once, then read on demand. `read_pairs` has the arguments."""

    def __init__(
        self,
        table: Table,
        languages: Sequence[str] | None = None,
        columns: Sequence[Column] | None = None,
        header: bool | None = None,
    ) -> None:
        _check_arguments(languages, columns, header)
        self._columns = found = _find_columns(_unnested(table), columns or languages or (), header)
        if found.width < 2:
            raise found.error("its rows do not have two columns. Name their mark with --separator.")
        # A side has several columns where the file has several variants of its language.
        self._groups = [[found.index(c)] for c in columns] if columns else _choose(found, languages)
        self._languages = [*map(fold, languages or ("", ""))]
        indices = [group[0] for group in self._groups]
        if indices[0] == indices[1]:
            raise found.error("the source and the target must be two different columns.")
        found.check_text(indices)
        for index in indices:
            if found.width > 2 and not columns and checks.holds_ids(found.values[index]):
                raise found.error(
                    f"column {index} holds no text, only ids such as {found.values[index][0]!r} in "
                    f"{table.unit} {found.first_place}. Name the two to read with --columns."
                )
        # What the two columns are named for, such as "de".
        self.sides = [side_of(found.titles[i])[0] if found.titles else None for i in indices]
        # In TSV a further cell may be a note. In CSV it comes from a comma without quotes.
        found.ignores_extra_cells = bool(columns) and table.separator == "\t"
        self._keeps_blanks = not table.file or formats.format_of(table.file) not in ("TMX", "XLIFF")
        self._survey(found.describe(*self._groups[0], *self._groups[1]))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return (pair for pair in self._pairs() if self._keeps_blanks or all(pair))

    def _pairs(self) -> Iterator[tuple[str, str]]:
        sources, targets = self._groups
        for place, cells in self._columns.rows(sources + targets):
            if len(cells) > 2:
                sides = cells[: len(sources)], cells[len(sources) :]
                cells = [self._variant(place, side, texts) for side, texts in enumerate(sides)]
            yield cells[0], cells[1]

    def _variant(self, place: int, side: int, texts: list[str]) -> str:
        """Returns a row's text in the very language that was named, or in its only variant."""
        titles = [fold(self._columns.titles[index]) for index in self._groups[side]]
        found = {title: text for title, text in zip(titles, texts, strict=True) if text}
        if self._languages[side] not in found and len({*found.values()}) > 1:
            at = self._columns.table.at(place)
            raise InputError(f"{at}: it has each of {[*found]}. Name one with --languages.")
        return found.get(self._languages[side]) or next(iter(found.values()), "")

    def _survey(self, names: str) -> None:
        columns, table = self._columns, self._columns.table
        first: list[tuple[str, str]] = []
        rows = blanks = 0
        for pair in self._pairs():
            rows, blanks = rows + 1, blanks + (not self._keeps_blanks and not all(pair))
            if len(first) < checks.SAMPLE_ROWS and all(pair):
                first.append(pair)
        self._count = rows - blanks
        if not first:
            raise columns.error(f"no row has text in both of the columns {names}.")
        if blanks:
            logger.warning("%s: left out %d untranslated entries.", table.name, blanks)
        checks.check_pairs(first, table.at(columns.first_place))
        shown = [checks.show(pair, " -> ") for pair in first[:2]]
        columns.report(self._count, f"pairs in the columns {names}", shown)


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
    if "translation" not in (names := table.names or []):
        return table

    def records() -> Iterator[tuple[int, dict]]:
        return ((place, cells[names.index("translation")] or {}) for place, cells in table.rows())

    is_nested = all(isinstance(record, dict) for _, record in records())
    return from_records(table.name, records, table.unit) if is_nested else table


def _find_columns(table: Table, named: Sequence[Column], header: bool | None) -> Columns:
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


def _choose(columns: Columns, languages: Sequence[str] | None) -> list[list[int]]:
    titles, file = columns.titles, columns.table.file
    if not titles and file and (name := re.fullmatch(r"([a-z]{3})\.txt", file.inner_name)):
        titles = ["en", name[1]] if languages else []  # Tatoeba's, from manythings.org.
    meanings = _meanings(titles)
    if languages:
        groups = [_variants(titles, meanings, language) for language in languages]
        if any(groups) and len(titles) == 2:  # gettext names only the language of its target.
            rest = [index for index, each in enumerate(meanings) if each in ("source", "target")]
            groups = [group or rest for group in groups]
        if not all(groups):
            raise columns.error(
                f"no column is named for the language {languages[groups.index([])]!r}. Name two "
                "with --columns (columns= in Python) in place of the languages."
            )
        return groups
    if meanings.count("source") == meanings.count("target") == 1:
        return [[meanings.index("source")], [meanings.index("target")]]
    known = dict.fromkeys(filter(None, meanings))
    named = [[index for index, each in enumerate(meanings) if each == one] for one in known]
    if len(named) != 2 and len(titles) > 2:
        raise columns.error("name the source and the target with --languages or --columns.")
    return named if len(named) == 2 else [[0], [1]]


def _variants(titles: list[str], meanings: list[str | None], language: str) -> list[int]:
    """Returns the columns of a language. "pt" fits "pt-BR", which fits "pt" but not "pt-PT"."""
    code, wanted = side_of(language)
    found = []
    for index, title in enumerate(map(fold, titles)):
        variant = side_of(title)[1]
        is_alike = code and code == meanings[index] and (wanted <= variant or variant <= wanted)
        if is_alike or fold(language) in (title, title.split("-")[0]):
            found.append(index)
    return found


def _meanings(titles: list[str]) -> list[str | None]:
    # Beside two more columns "id" is a row's number, not Indonesian.
    return [None if fold(x) == "id" and len(titles) > 2 else side_of(x)[0] for x in titles]
