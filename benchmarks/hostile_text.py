"""Checks that a translator's text handling takes linear time, on strings made to be slow.

python -m benchmarks.hostile_text saved_models/de_en

Each string repeats a few characters. The model is left out: its translation is its input.
"""

import argparse
import itertools
import time

import tensorflow as tf

from keras_unidrop.decoding import lines
from keras_unidrop.inference.loading import load_trainable_translator

_SIZES = 20_000, 200_000  # Bytes.
_MOST_GROWTH = 25  # Linear time grows 10 times between the sizes, and quadratic time 100 times.
_UNITS = [
    *'0aA.<{%("„😀東\u200d\u0301\n`@-_',
    *("3fa9", "a.", "1.", "1,", "1-", "1 ", "1 000 ", "+1 ", "a@", "a.de+", "a.de-", "a/", "a1 "),
    *("<a ", "<a b=", "<a>", "</a>", ".</a>", "{a", "{}", "%s", "%(", "&#", "://", "www.", "a://"),
    *(
        "A. ",
        "a. ",
        "Dr. ",
        "3. ",
        "1. und ",
        ". „",
        "„A. ",
        "a 😀 ",
        ":)",
        "€1",
        "€ ",
        "a-1",
        "1a+",
    ),
    *("a.b.", "1.a-", "a-a.", "a.a/,", "http://(", "\n ", "Version 1.", "1:", "0 (", "я ", "1+a"),
]


def _echo(sentences: tf.Tensor, _: tf.Tensor) -> lines.Found:
    scores = tf.zeros([len(sentences), 1])
    return {"translations": sentences[:, None], "scores": scores, "truncated": scores[:, 0] > 0}


def main() -> None:
    """Prints the slowest strings, and fails if any grows too fast."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    handling = load_trainable_translator(parser.parse_args().model)._line_handling(split=True)

    def seconds(text: str) -> float:
        start = time.process_time()
        handling.translate(tf.constant([text]), _echo, lines.traced(handling))
        return time.process_time() - start

    seconds("Warm up. 1,5 <b>€</b>")
    found = []
    for start, unit in itertools.product(("", "<a {„"), _UNITS):
        short, long = (seconds(start + unit * (size // len(unit.encode()))) for size in _SIZES)
        found.append((long, long / max(short, 0.01), start + unit))
    for long, growth, unit in sorted(found, reverse=True)[:8]:
        print(f"{unit!r:20} {long:6.2f} s for {_SIZES[1]:,} bytes, {growth:.0f} times a tenth's")
    if steep := [unit for _, growth, unit in found if growth > _MOST_GROWTH]:
        raise SystemExit(f"These take more than linear time: {steep}")


if __name__ == "__main__":
    main()
