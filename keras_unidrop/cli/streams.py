"""Standard input and output for a filter that may be typed at, or be fed a huge file."""

import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from keras_unidrop.data.readers.lines import read_stream

Report = tuple[dict[str, Any], list[str]]  # Scores, and the lines that show them.

_MOST_LINES = 2048


def print_lines(lines: Iterable[str]) -> None:
    """Writes UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()


def arrivals(lines: Iterator[str]) -> Iterator[list[str]]:
    """Yields the lines that have come so far, so that none waits for a batch to fill."""
    waiting: queue.Queue[str | Exception | None] = queue.Queue(_MOST_LINES)

    def read() -> None:
        try:
            for line in lines:
                waiting.put(line)
        except Exception as error:
            waiting.put(error)
        else:
            waiting.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch = []
        item = waiting.get()
        while isinstance(item, str):
            batch.append(item)
            if len(batch) == _MOST_LINES:
                break
            try:
                item = waiting.get(timeout=0.02)
            except queue.Empty:
                break
        if batch:
            yield batch
        if isinstance(item, Exception):
            raise item
        if item is None:
            return


def standard_input(encoding: str | None) -> Iterator[list[str]]:
    """Yields the lines of standard input, in groups as they arrive."""
    # The raw stream has no lock for the reading thread to hold when the process ends.
    stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return arrivals(read_stream(stream, "standard input", encoding))
