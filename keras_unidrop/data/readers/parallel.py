"""Parallel text, in two files or in one, as a `tf.data.Dataset` of string pairs."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from keras_unidrop.data.pair_chunks import Chunk, from_chunks
from keras_unidrop.data.readers import bitext, checks, formats
from keras_unidrop.data.readers.lines import File
from keras_unidrop.data.readers.pair_columns import TablePairs
from keras_unidrop.data.readers.tables import as_sources, read_table
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

logger = logging.getLogger(__name__)

Paths = PathLike | Sequence[PathLike]
Pair = tuple[str, str]

# Each step from Python into TensorFlow is slow, so pairs cross in chunks.
_CHUNK_PAIRS = 1024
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
    """
    sources, targets = ([_side(p, encoding) for p in as_sources(side)] for side in (source, target))
    if len(sources) != len(targets):
        counts = f"{len(sources)} source file(s) and {len(targets)} target file(s)"
        raise InputError(f"There are {counts}. Give one target for each source, in its order.")
    files = list(zip(sources, targets, strict=True))
    return _as_dataset(
        lambda: (pair for both in files for pair in zip(*map(_sentences, both), strict=False)),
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
    sheet: str | None = None,
) -> tf.data.Dataset:
    """Reads a parallel corpus that is in one file, as `read_parallel` reads two.

    Other columns, empty rows, a title, and the untranslated and fuzzy entries of TMX, XLIFF and
    gettext are left out. `encoding`, `separator`, `quote` and `sheet` are as in `read_labelled`.

    Args:
        path: CSV, TSV, JSON, JSON Lines, Parquet, xlsx, TMX, XLIFF, gettext or `source ||| target`
            lines, plain or packed; Tatoeba's zip; a DataFrame; or a list of these.
        languages: The source and the target language, such as ("de", "en"), where the file names
            its languages. By default the only two, in the file's order.
        columns: Or the two columns, each a number from 0 or a name in any letter case.
        header: Whether the file has a header. With `None` it has one if its first row has the
            given names, or names two sides ("source", "tgt") or languages ("de", "English").
    """
    layout = encoding, separator, quote, sheet
    tables = [read_table(source, "pairs", *layout) for source in as_sources(path)]
    parts = [TablePairs(table, languages, columns, header) for table in tables]
    sources, targets = ({part.sides[side] for part in parts} - {None} for side in (0, 1))
    is_mixed = len(parts) > 1 and (sources & targets or len(targets - {"target"}) > 1)
    if is_mixed and not (columns or languages):
        raise InputError("The files have other languages, or different orders. Pass --languages.")
    names = " or ".join(table.name for table in tables)
    return _as_dataset(lambda: itertools.chain(*parts), sum(map(len, parts)), names)


def _side(path: PathLike, encoding: str | None) -> File:
    file = File(path, encoding)
    if (name := formats.format_of(file)) not in ("text", "segments"):
        raise InputError(f"{file.name} is {name}, not one side of a corpus. Give it as --pairs.")
    return file


def _sentences(file: File) -> Iterator[str]:
    if formats.format_of(file) == "segments":
        lines = bitext.segments(file)
    elif _TALK_TAG.match(file.start):
        lines = itertools.filterfalse(_TALK_TAG.match, file.lines())
    else:
        lines = file.lines()
    return (unicodedata.normalize("NFC", line) for line in lines)


def _count_pairs(source: File, target: File) -> int:
    """Reads both files in full, and checks that they are aligned."""
    counts, text_ends = [], []
    for file in (source, target):
        count = text_end = 0
        for count, line in enumerate(_sentences(file), 1):
            text_end = count if line.strip() else text_end
        if not text_end:
            raise InputError(f"{file.name} is empty.")
        counts.append(count)
        text_ends.append(text_end)
    if max(text_ends) > min(counts):
        raise InputError(
            f"The files are not aligned: {source.name} has {counts[0]} lines and {target.name} has "
            f"{counts[1]} lines. Each line of one must translate the same line of the other."
        )
    names = f"{source.name} and {target.name}"
    pairs = zip(_sentences(source), _sentences(target), strict=False)
    first = list(itertools.islice(pairs, checks.SAMPLE_ROWS))
    checks.check_pairs(first, f"{names}, line 1")
    shown = "".join(f"\n  {checks.show(pair, ' -> ')}" for pair in first[:2])
    logger.info("%s: %s pairs.%s", names, f"{min(counts):,}", shown)
    return min(counts)


def _as_dataset(read: Callable[[], Iterator[Pair]], count: int, name: str) -> tf.data.Dataset:
    def generate() -> Iterator[Chunk]:
        pairs, seen = read(), 0
        while chunk := list(itertools.islice(pairs, _CHUNK_PAIRS)):
            if (seen := seen + len(chunk)) > count:
                break
            yield [source.encode() for source, _ in chunk], [target.encode() for _, target in chunk]
        if seen != count:
            raise InputError(f"{name} changed while in use: it no longer holds {count} pairs.")

    return from_chunks(generate, count)
