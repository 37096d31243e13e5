"""The flags that name data for commands other than those that train."""

import argparse
from typing import Any

from keras_unidrop.utils.setting import column

# Those of `evaluate` that only one kind of model takes.
PAIRS = ("source", "target", "tsv", "columns", "languages")
LABELLED = ("data", "text", "label")


def add_encoding(parser: Any) -> None:
    """Adds `--encoding`."""
    parser.add_argument("--encoding", metavar="NAME", help="the input's encoding (default: UTF-8)")


def add_evaluation_data(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name what `evaluate` scores."""
    add_encoding(parser)
    flags = parser.add_argument_group("a translator's data")
    flags.add_argument("--source", metavar="F", help="sentences, one a line")
    flags.add_argument("--target", metavar="F", help="their reference translations")
    flags.add_argument("--tsv", metavar="F", help="or: one tab-separated file")
    flags.add_argument(
        "--columns", nargs=2, type=column, metavar="COL", help="its source and target"
    )

    flags = parser.add_argument_group("a classifier's data")
    flags.add_argument("--data", metavar="F", help="labelled text, as for train-classifier")
    flags.add_argument(
        "--text",
        nargs="+",
        action="extend",
        type=column,
        metavar="COL",
        help="the text's column, or a pair's two",
    )
    flags.add_argument("--label", type=column, metavar="COL", help="the label's column")

    flags = parser.add_argument_group("TensorFlow Datasets, in place of files")
    flags.add_argument("--tfds", metavar="NAME", help="a name or a folder")
    flags.add_argument("--split", metavar="NAME", help="default: test")
    flags.add_argument("--tfds-dir", metavar="DIR", help="where TFDS keeps its data")
    flags.add_argument("--languages", nargs=2, metavar="LANG", help="the source and the target")


def add_test_data(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name what `ablate` scores."""
    flags = parser.add_argument_group("test data (default: the validation data is scored)")
    flags.add_argument("--test-source", metavar="F", help="sentences, one a line")
    flags.add_argument("--test-target", metavar="F", help="their reference translations")
    flags.add_argument("--test", metavar="F", help="or: labelled text, or tab-separated pairs")
