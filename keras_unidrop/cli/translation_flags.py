"""The flags of the commands that run or export a translator."""

from typing import Any

from keras_unidrop.cli import data_flags

_SEARCH = ("beam_size", "length_penalty")
# Those that only a translator takes.
EVALUATE = (*data_flags.PAIRS, "tokenize", *_SEARCH)
EXPORT = ("max_source_length", "max_output_length", "quantization", *_SEARCH)


def _add_search(flags: Any) -> None:
    flags.add_argument("--beam-size", type=int, metavar="N", help="default: 5")
    flags.add_argument("--length-penalty", type=float, metavar="ALPHA", help="default: 1")


def add_translate(flags: Any) -> None:
    """Adds the flags of `translate`."""
    _add_search(flags)
    flags.add_argument(
        "--n-best", type=int, metavar="N", help="print N rows of line number, score and text"
    )
    data_flags.add_encoding(flags)


def add_evaluate(flags: Any) -> None:
    """Adds a translator's flags of `evaluate`."""
    _add_search(flags)
    flags.add_argument(
        "--tokenize", metavar="T", help="BLEU's: 13a (default), intl, zh, char, none"
    )


def add_export(flags: Any) -> None:
    """Adds a translator's flags of `export`."""
    _add_search(flags)
    flags.add_argument("--max-source-length", type=int, metavar="N", help="in subwords")
    flags.add_argument("--max-output-length", type=int, metavar="N", help="in subwords")
