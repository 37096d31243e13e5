"""The flags that name data for commands other than those that train."""

import argparse
from typing import Any

from keras_unidrop.utils.setting import column

# Those of `evaluate` that only one kind of model takes.
PAIRS = ("source", "target", "pairs", "columns", "languages")
LABELLED = ("data", "text", "label", "multi_label", "skip_unlabelled", "decimal")
TABLE = ("header", "separator", "quote", "sheet")  # Those for any table in a file.

_FILES: dict[str, Any] = {"metavar": "F", "action": "append"}  # A repeated flag adds a file.


def add_encoding(parser: Any) -> None:
    """Adds `--encoding`."""
    parser.add_argument("--encoding", metavar="NAME", help="the input's encoding (default: UTF-8)")


def _add_layout(parser: Any) -> None:
    """Adds the flags in `TABLE`."""
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="default: find out")
    parser.add_argument("--separator", metavar="MARK", help="between a table's cells, or tab")
    parser.add_argument("--quote", metavar="MARK", help="around a table's cells, or none")
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def _add_text(parser: Any) -> None:
    """Adds `--text`."""
    parser.add_argument(
        "--text",
        nargs="+",
        action="extend",
        type=column,
        metavar="COL",
        help="the text's column, or a pair's two",
    )


def add_unlabelled(parser: Any) -> None:
    """Adds the flags that name what `classify` reads."""
    parser.add_argument("--data", **_FILES, help="a table of texts, in place of standard input")
    _add_text(parser)
    add_encoding(parser)
    _add_layout(parser)


def add_evaluation_data(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name what `evaluate` scores."""
    add_encoding(parser)
    _add_layout(parser)
    flags = parser.add_argument_group("a translator's data")
    flags.add_argument("--source", **_FILES, help="sentences, one a line or in IWSLT's XML")
    flags.add_argument("--target", **_FILES, help="their translations; repeat for more references")
    flags.add_argument("--pairs", **_FILES, help="or: pairs in one file, as for train")
    flags.add_argument("--languages", nargs=2, metavar="LANG", help="the source and the target")
    flags.add_argument("--columns", nargs=2, type=column, metavar="COL", help="or: their columns")

    flags = parser.add_argument_group("a classifier's data")
    flags.add_argument("--data", **_FILES, help="labelled text, as for train-classifier")
    _add_text(flags)
    flags.add_argument(
        "--label",
        action="append",
        type=column,
        metavar="COL",
        help="the label's column; repeat for several of 0s and 1s",
    )
    flags.add_argument(
        "--multi-label",
        action=argparse.BooleanOptionalAction,
        help="whether an example may have several labels (default: as the model was trained)",
    )
    flags.add_argument(
        "--skip-unlabelled",
        action=argparse.BooleanOptionalAction,
        help="leave out rows whose label is blank or NA; or take NA for a class",
    )
    flags.add_argument("--decimal", metavar="MARK", help="in scores such as 1,150: . or ,")

    flags = parser.add_argument_group("TensorFlow Datasets, in place of files")
    flags.add_argument("--tfds", metavar="NAME", help="a name or a folder")
    flags.add_argument("--split", metavar="NAME", help="default: test")
    flags.add_argument("--tfds-dir", metavar="DIR", help="where TFDS keeps its data")


def add_test_data(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name what `ablate` scores."""
    flags = parser.add_argument_group("test data (default: the validation data is scored)")
    flags.add_argument("--test-source", **_FILES, help="sentences, one a line")
    flags.add_argument("--test-target", **_FILES, help="their reference translations")
    flags.add_argument("--test", **_FILES, help="or: labelled text, or pairs in one file")
