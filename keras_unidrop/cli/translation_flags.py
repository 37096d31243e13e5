"""The flags of the commands that run or export a translator."""

import argparse
from typing import Any

from keras_unidrop.cli import data_flags
from keras_unidrop.settings.keys import KEYS, flag_of

SAMPLING = ("temperature", "top_k", "top_p", "seed")
DIRECTION = ("source_prefix", "source_language", "target_language")
_SEARCH = ("beam_size", "length_penalty", "split_sentences")
# Those that only a translator takes.
EVALUATE = (*data_flags.PAIRS, "tokenize", *_SEARCH)
_NUMBERS = ("source_numbers", "target_numbers")
EXPORT = ("max_source_length", "max_output_length", "quantization", *_NUMBERS, *_SEARCH)


def direction(arguments: argparse.Namespace) -> dict[str, str | None]:
    """Returns what the flags tell a pretrained translator."""
    return {name: getattr(arguments, name) for name in DIRECTION}


def _add_search(flags: Any) -> None:
    for name in DIRECTION:
        setting = KEYS["translator"][name]
        flags.add_argument(flag_of(name, setting), help=setting.help, **setting.type.flag_options)
    flags.add_argument("--beam-size", type=int, metavar="N", help="default: 5")
    flags.add_argument("--length-penalty", type=float, metavar="ALPHA", help="default: 1")
    flags.add_argument(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate a line sentence by sentence (default: as the model says)",
    )


def add_translate(flags: Any) -> None:
    """Adds the flags of `translate`."""
    _add_search(flags)
    flags.add_argument(
        "--n-best", type=int, metavar="N", help="print N rows of line number, score and text"
    )
    data_flags.add_encoding(flags)
    group = flags.add_argument_group("sampling")
    group.add_argument("--sample", action="store_true", help="draw a random translation")
    group.add_argument("--temperature", type=float, metavar="T", help="default: 1")
    group.add_argument("--top-k", type=int, metavar="N", help="from the N likeliest tokens only")
    group.add_argument(
        "--top-p", type=float, metavar="P", help="from the fewest tokens that have P together"
    )
    group.add_argument("--seed", type=int, metavar="N", help="default: another one each time")


def add_evaluate(flags: Any) -> None:
    """Adds a translator's flags of `evaluate`."""
    _add_search(flags)
    flags.add_argument(
        "--tokenize",
        "--bleu-tokenize",
        metavar="T",
        help="BLEU's: 13a, intl, zh, char or none (default: by the references' script)",
    )


def add_export(flags: Any) -> None:
    """Adds a translator's flags of `export`."""
    _add_search(flags)
    flags.add_argument("--max-source-length", type=int, metavar="N", help="in subwords")
    flags.add_argument("--max-output-length", type=int, metavar="N", help="in subwords")
    flags.add_argument("--source-numbers", metavar="EXAMPLE", help="how the input writes 1,000.5")
    flags.add_argument("--target-numbers", metavar="EXAMPLE", help="how to write it, or keep")
