"""Parallel text, in two files or in one table, as a `tf.data.Dataset` of string pairs."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from keras_unidrop.data.in_memory import as_pairs as as_pairs
from keras_unidrop.data.readers.lines import count_lines, read_lines
from keras_unidrop.data.readers.tsv import TsvPairs
from keras_unidrop.errors import InputError

# Each step from Python into TensorFlow is slow, so pairs cross in chunks of about this size.
_CHUNK_CHARACTERS = 1 << 18


def read_parallel(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    encoding: str | None = None,
) -> tf.data.Dataset:
    """Reads two text files in which line n of one translates line n of the other.

    Both files are checked in full now, and streamed again on each pass over the dataset.
    Pairs with a blank side are kept. Extra blank lines at the end of one file are ignored.

    Args:
        source: The source sentences, one a line, plain or gzipped.
        target: Their translations.
        encoding: The encoding of files without a byte-order mark. The default is UTF-8.

    Returns:
        A dataset of (source, target) scalar strings in NFC, of known cardinality.

    Raises:
        InputError: If a file is unreadable, empty or a pipe, or the line counts differ.
    """
    source_lines, source_text_end = count_lines(source, encoding)
    target_lines, target_text_end = count_lines(target, encoding)
    count = min(source_lines, target_lines)
    if max(source_text_end, target_text_end) > count:
        raise InputError(
            f"The files are not aligned: {os.fspath(source)} has {source_lines} lines and "
            f"{os.fspath(target)} has {target_lines} lines. Each line of one must be the "
            "translation of the same line of the other."
        )
    paths = os.path.abspath(source), os.path.abspath(target)

    def read() -> Iterator[tuple[str, str]]:
        return zip(read_lines(paths[0], encoding), read_lines(paths[1], encoding), strict=False)

    return _as_dataset(read, count, " or ".join(paths))


def read_tsv(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[int | str] = (0, 1),
    header: bool | None = None,
    encoding: str | None = None,
) -> tf.data.Dataset:
    """Reads sentence pairs from two columns of a tab-separated file.

    The file is checked in full now, and streamed again on each pass over the dataset. Other
    columns, empty rows and a title above the header are ignored. A spreadsheet's quoting is
    undone; any other quote is text. Pairs with a blank side are kept.

    Args:
        path: The file, plain or gzipped.
        columns: The source and the target column, each an index from 0 or a header name in any
            letter case.
        header: Whether the file has a header. With `None` it has one if `columns` holds a name,
            or if its first row names two sides ("source", "tgt") or languages ("de", "English").
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.

    Returns:
        A dataset of (source, target) scalar strings in NFC, of known cardinality.

    Raises:
        InputError: If the file is unreadable, empty, a pipe or not separated by tabs, or if a
            row lacks one of the columns.
    """
    pairs = TsvPairs(path, columns=columns, header=header, encoding=encoding)
    return _as_dataset(lambda: pairs, len(pairs), os.fspath(path))


def _as_dataset(
    read: Callable[[], Iterable[tuple[str, str]]], count: int, name: str
) -> tf.data.Dataset:
    def generate() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        seen = 0
        for chunk in _chunks(read()):
            seen += len(chunk)
            if seen > count:
                break
            # As objects, since a NumPy string array would pad every line to the longest.
            table = np.array(chunk, dtype=object)
            yield table[:, 0], table[:, 1]
        if seen != count:
            raise InputError(f"{name} changed while in use: it no longer holds {count} pairs.")

    strings = tf.TensorSpec([None], tf.string)
    chunks = tf.data.Dataset.from_generator(generate, output_signature=(strings, strings))
    return chunks.unbatch().apply(tf.data.experimental.assert_cardinality(count))


def _chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[list[tuple[bytes, bytes]]]:
    chunk, size = [], 0
    for source, target in pairs:
        chunk.append((source.encode(), target.encode()))
        size += len(source) + len(target) + 2
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
