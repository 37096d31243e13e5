"""Reading the texts that a caller passes: strings, bytes or string tensors."""

from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from keras_unidrop.data.in_memory import is_frame
from keras_unidrop.decoding.lines import MOST_REQUEST_BYTES
from keras_unidrop.errors import InputError

_REQUEST_LINES = 2048


def _refuse_one_string(texts: Any) -> None:
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list of sentences, but got a single string.")


def _each_line(texts: Iterable[Any]) -> Iterator[str]:
    _refuse_one_string(texts)
    if hasattr(texts, "columns"):  # Going through it would give the names of its columns.
        raise TypeError("Expected a list of sentences, but got a table. Pass one of its columns.")
    for text in texts:
        text = text.numpy() if tf.is_tensor(text) else text
        if not isinstance(text, str | bytes):
            raise TypeError(f"Expected sentences as strings. Received: {text!r}")
        yield text.decode(errors="replace") if isinstance(text, bytes) else text


def as_lines(texts: Iterable[Any]) -> list[str]:
    """Returns strings, bytes or string tensors as a list of strings."""
    return list(_each_line(texts))


def as_references(references: Any) -> list[list[str]]:
    """Returns one list of lines, several such lists, or a table's columns, as a list of lists."""
    if is_frame(references):
        return [as_lines(references[name]) for name in getattr(references, "columns", references)]
    _refuse_one_string(references)
    items = [item.numpy() if tf.is_tensor(item) else item for item in references]
    if items and isinstance(items[0], Iterable) and not isinstance(items[0], str | bytes):
        return [as_lines(each) for each in items]
    return [as_lines(items)]


def as_requests(*sides: Iterable[Any], first_line: int = 1) -> Iterator[tuple[tf.Tensor, ...]]:
    """Yields the lines of each side as string tensors, as many at once as a request may have."""
    rows: list[list[bytes]] = []
    size = 0
    for number, texts in enumerate(zip(*map(_each_line, sides), strict=True), first_line):
        row = [text.encode(errors="replace") for text in texts]
        if (own := max(map(len, row)) + 1) > MOST_REQUEST_BYTES:
            raise InputError(
                f"Line {number} has {own - 1:,} bytes, and a line must have less than "
                f"{MOST_REQUEST_BYTES:,}. Pass its paragraphs as lines of their own."
            )
        if len(rows) == _REQUEST_LINES or size + own > MOST_REQUEST_BYTES:
            yield tuple(map(tf.constant, zip(*rows, strict=True)))
            rows, size = [], 0
        rows.append(row)
        size += own
    if rows:
        yield tuple(map(tf.constant, zip(*rows, strict=True)))
