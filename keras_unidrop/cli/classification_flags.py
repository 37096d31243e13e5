"""The flags of the commands that run or export a classifier."""

from typing import Any

from keras_unidrop.cli import data_flags

# Those that only a classifier takes.
EVALUATE = (*data_flags.LABELLED, "confusion", "per_class")
EXPORT = ("max_length",)


def add_classify(flags: Any) -> None:
    """Adds the flags of `classify`."""
    flags.add_argument("--json", action="store_true", help="print objects with the probabilities")
    data_flags.add_unlabelled(flags)
    flags.add_argument(
        "--out", metavar="F", help="a new table: the rows and columns of --data, and the answers"
    )


def add_evaluate(flags: Any) -> None:
    """Adds a classifier's flags of `evaluate`."""
    flags.add_argument(
        "--per-class", action="store_true", default=None, help="list precision, recall and F1"
    )
    flags.add_argument("--confusion", metavar="F.png", help="draw the confusion matrix")


def add_export(flags: Any) -> None:
    """Adds a classifier's flags of `export`."""
    flags.add_argument("--max-length", type=int, metavar="N", help="cut texts to so many subwords")
