"""Reading the texts that a caller passes: strings, bytes or string tensors."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf


def _each_line(texts: Iterable[Any]) -> Iterator[str]:
    if isinstance(texts, str | bytes):
        raise TypeError("Expected a list of sentences, but got a single string.")
    for text in texts:
        text = text.numpy() if tf.is_tensor(text) else text
        if not isinstance(text, str | bytes):
            raise TypeError(f"Expected sentences as strings. Received: {text!r}")
        yield text.decode(errors="replace") if isinstance(text, bytes) else text


def as_lines(texts: Iterable[Any]) -> list[str]:
    """Returns strings, bytes or string tensors as a list of strings."""
    return list(_each_line(texts))


def text_chunks(texts: Iterable[Any], size: int) -> Iterator[tf.Tensor]:
    """Yields the sentences as string tensors of at most `size` entries."""
    lines = _each_line(texts)
    while chunk := list(itertools.islice(lines, size)):
        yield tf.constant([line.encode(errors="replace") for line in chunk])
