"""Parallel text, in two files or in one, as a `tf.data.Dataset` of string pairs."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.pair_chunks import Chunk, from_chunks
from keras_unidrop.data.readers import checks, documents
from keras_unidrop.data.readers.lines import File
from keras_unidrop.data.readers.pair_columns import TablePairs
from keras_unidrop.data.readers.tables import as_sources, read_table
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

Paths = PathLike | Sequence[PathLike]

# Each step from Python into TensorFlow is slow, so pairs cross in chunks of about this size.
_CHUNK_CHARACTERS = 1 << 18
# The lines between the talks of IWSLT's training files.
_TALK_TAG = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)[ >]"
)


def read_parallel(source: Paths, target: Paths, *, encoding: str | None = None) -> tf.data.Dataset:
    """Reads two files in which line n of one translates line n of the other.

    Both files are checked in full now, and streamed again on each pass over the dataset.
    Pairs with a blank side are kept. Extra blank lines at the end of one file are ignored.

    Args:
        source: The source sentences, one a line or in IWSLT's XML, plain or packed. Or a list of
            such files.
        target: Their translations, in as many files.
        encoding: The encoding of files without a byte-order mark. The default is UTF-8.

    Returns:
        A dataset of (source, target) scalar strings in NFC, of known cardinality.

    Raises:
        InputError: If a file is unreadable, empty or a pipe, or the line counts differ.
    """
    sources, targets = ([File(p, encoding) for p in as_sources(side)] for side in (source, target))
    if len(sources) != len(targets):
        raise InputError(
            f"There are {len(sources)} source file(s) and {len(targets)} target file(s). Give one "
            "target for each source, in the same order."
        )
    files = list(zip(sources, targets, strict=True))
    return _as_dataset(
        lambda: itertools.chain.from_iterable(itertools.starmap(_aligned, files)),
        sum(itertools.starmap(_count_pairs, files)),
        " or ".join(file.path for file in sources + targets),
    )


def read_pairs(
    path: Any,
    *,
    languages: Sequence[str] | None = None,
    columns: Sequence[int | str] | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
) -> tf.data.Dataset:
    """Reads a parallel corpus that is in one file.

    The file is checked in full now, and streamed again on each pass over the dataset. Other
    columns, empty rows and a title above the header are ignored. Pairs with a blank side are kept.

    Args:
        path: CSV, TSV, JSON, JSON Lines, Parquet, xlsx, TMX or `source ||| target` lines, plain
            or packed; Tatoeba's zip; a DataFrame; or a list of these.
        languages: The source and the target language, such as ("de", "en"), where the file names
            its languages. By default the only two, in the file's order.
        columns: Or the two columns, each a number from 0 or a name in any letter case.
        header: Whether the file has a header. With `None` it has one if its first row has the
            given names, or names two sides ("source", "tgt") or languages ("de", "English").
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.
        separator: What stands between the cells of a text file, such as ";" or "tab".
        quote: The character around its quoted cells, or "none".

    Returns:
        A dataset of (source, target) scalar strings in NFC, of known cardinality.
    """
    tables = [read_table(source, encoding, separator, quote) for source in as_sources(path)]
    parts = [TablePairs(table, languages, columns, header, bool(columns)) for table in tables]
    directions = {part.languages for part in parts}
    if not columns and any(each and each[::-1] in directions for each in directions):
        raise InputError("The files have their languages in different orders. Pass --languages.")
    return _joined(parts)


def read_tsv(
    path: Paths,
    *,
    columns: Sequence[int | str] = (0, 1),
    header: bool | None = None,
    encoding: str | None = None,
) -> tf.data.Dataset:
    """Reads sentence pairs from two columns of a tab-separated file, as `read_pairs` does."""
    tables = [read_table(source, encoding, "\t") for source in as_sources(path)]
    is_chosen = columns not in ((0, 1), [0, 1])
    return _joined([TablePairs(table, None, columns, header, is_chosen) for table in tables])


def _joined(parts: list[TablePairs]) -> tf.data.Dataset:
    names = " or ".join(part.name for part in parts)
    return _as_dataset(lambda: itertools.chain(*parts), sum(map(len, parts)), names)


def _sentences(file: File) -> Iterator[str]:
    if documents.XML_START.match(file.start):
        lines = documents.xml_segments(file)
    elif _TALK_TAG.match(file.start):
        lines = itertools.filterfalse(_TALK_TAG.match, file.lines())
    else:
        lines = file.lines()
    return (unicodedata.normalize("NFC", line) for line in lines)


def _aligned(source: File, target: File) -> Iterator[tuple[str, str]]:
    return zip(_sentences(source), _sentences(target), strict=False)


def _count_pairs(source: File, target: File) -> int:
    """Reads both files in full, and checks that they are aligned."""
    counts, text_ends = [], []
    for file in (source, target):
        count = text_end = 0
        for count, line in enumerate(_sentences(file), 1):
            text_end = count if line.strip() else text_end
        if not text_end or "<tmx" in file.start:
            raise InputError(f"{file.name} is empty, or is not one side of a corpus (see --pairs).")
        counts.append(count)
        text_ends.append(text_end)
    if max(text_ends) > min(counts):
        raise InputError(
            f"The files are not aligned: {source.name} has {counts[0]} lines and {target.name} has "
            f"{counts[1]} lines. Each line of one must be the translation of the same line of the "
            "other."
        )
    names = f"{source.name} and {target.name}"
    first = list(itertools.islice(_aligned(source, target), checks.SAMPLE_ROWS))
    checks.check_pairs(first, f"{names}, line 1")
    logger.info(
        "%s: %s pairs.\n  %s", names, f"{min(counts):,}", "\n  ".join(checks.show_pairs(first))
    )
    return min(counts)


def _as_dataset(
    read: Callable[[], Iterable[tuple[str, str]]], count: int, name: str
) -> tf.data.Dataset:
    def generate() -> Iterator[Chunk]:
        seen = 0
        for chunk in _chunks(read()):
            seen += len(chunk[0])
            if seen > count:
                break
            yield chunk
        if seen != count:
            raise InputError(f"{name} changed while in use: it no longer holds {count} pairs.")

    return from_chunks(generate, count)


def _chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[Chunk]:
    sources, targets, size = [], [], 0
    for source, target in pairs:
        sources.append(source.encode())
        targets.append(target.encode())
        size += len(source) + len(target) + 2
        if size >= _CHUNK_CHARACTERS:
            yield sources, targets
            sources, targets, size = [], [], 0
    if sources:
        yield sources, targets
