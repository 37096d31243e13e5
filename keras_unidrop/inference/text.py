"""Reading the texts that a caller passes: strings, bytes or string tensors."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from keras_unidrop.data.in_memory import is_frame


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


def text_chunks(texts: Iterable[Any], size: int) -> Iterator[tf.Tensor]:
    """Yields the sentences as string tensors of at most `size` entries."""
    lines = _each_line(texts)
    while chunk := list(itertools.islice(lines, size)):
        yield tf.constant([line.encode(errors="replace") for line in chunk])
