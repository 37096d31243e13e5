"""The commands and their flags. Nothing here loads TensorFlow."""

import argparse
from typing import Any

from keras_unidrop.presets import PRESETS
from keras_unidrop.version import __version__

_MODEL_HELP = "a run folder or an export"


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser. A flag of `train` is stored under the key of the setting that it sets."""
    parser = argparse.ArgumentParser(
        prog="keras-unidrop", description="Train, run and export Transformers with UniDrop."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, summary in (
        ("demo", _demo, "train, evaluate, export and query a small translator"),
        ("train", _train, "train a translator, or resume its run"),
        ("translate", _translate, "translate the lines of standard input"),
        ("evaluate", _evaluate, "compute BLEU and chrF"),
        ("export", _export, "write a SavedModel for TF Serving"),
    ):
        # An abbreviation that works today would break when a later release adds a flag.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_flags(command)
        command.add_argument(
            "--verbose", action="store_true", help="show TensorFlow's log and tracebacks"
        )
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="default: unidrop-demo-DATASET")
    parser.add_argument(
        "--dataset",
        choices=("toy", "multi30k"),
        default="toy",
        help="a generated corpus (the default), or real image captions",
    )
    parser.add_argument("--data-dir", metavar="DIR", help="Multi30k's files, instead of a download")
    parser.add_argument("--minutes", type=float, metavar="M", help="how long to train")


def _train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    parser.add_argument("--config", metavar="F.yaml", help="settings over the preset, under flags")

    def group(title: str, section: str) -> Any:
        flags = parser.add_argument_group(title)

        def add(flag: str, metavar: str | None, text: str, **options: Any) -> None:
            key = section + options.pop("key", flag[2:].replace("-", "_"))
            options |= {"metavar": metavar} if metavar else {}
            flags.add_argument(flag, dest=key, default=argparse.SUPPRESS, help=text, **options)

        return add

    add = group("data", "data.")
    add("--source", "F", "source sentences, one a line")
    add("--target", "F", "their translations")
    add("--tsv", "F", "or: one tab-separated file")
    add("--tfds", "NAME", "or: a TensorFlow Datasets name or folder")
    add("--valid-source", "F", "validation sentences (default: some pairs are held out)")
    add("--valid-target", "F", "their translations")
    add("--valid-tsv", "F", "or: one tab-separated file")
    add("--columns", "COL", "the TSV's source and target, by name or from 0", nargs=2, type=_column)
    add("--languages", "LANG", "the TFDS source and target", nargs=2)
    add("--tfds-dir", "DIR", "where TFDS keeps its data")
    add("--encoding", "NAME", "the files' encoding (default: UTF-8)")
    add("--vocabulary-size", "N", "the most subwords", type=int)
    add("--max-length", "N", "drop pairs with a side of more subwords", type=int)

    add = group("model", "")
    add("--preset", None, "the size and its recipe (default: mini)", choices=tuple(PRESETS))
    add("--unidrop", None, "default: on", choices=("on", "off"))
    add("--from", "MODEL", "fine-tune this run folder's model", key="start_from")
    add("--seed", "N", "default: 1", type=int)

    add = group("budget (default: until validation stops improving)", "training.")
    add("--steps", "N", "updates", type=int)
    add("--epochs", "N", "passes over the data", type=int)
    add("--minutes", "M", "training time", type=float)
    add("--patience", "N", "stop after so many validations without a gain", type=int)

    add = group("training", "training.")
    add("--batch-tokens", "N", "tokens in a batch, over all devices", type=int)
    add("--accumulation-steps", "N", "batches in an update", type=int)
    add("--peak-rate", "R", "the learning rate after the warm-up", type=float)
    add("--warmup-steps", "N", "the warm-up's length", type=int)
    add("--weight-decay", "W", "decoupled weight decay", type=float)
    add("--clip-norm", "C", "the largest global norm of the gradient", type=float)
    add("--precision", "P", "float32 (the default), mixed_float16 or mixed_bfloat16")
    add("--devices", "D", "auto (the default), cpu, a number, or names such as gpu:0,gpu:1")
    add("--validate-every", "N", "updates between validations", type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_loss (the default) or val_bleu")
    add("--keep", "N", "how many of the best checkpoints to keep and average", type=int)
    add("--checkpoint-steps", "N", "also save after each so many updates", type=int)
    add("--checkpoint-minutes", "M", "also save this often (default: 5)", type=float)
    add("--tensorboard", None, "write TensorBoard logs into the run folder", action="store_true")


def _column(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _search_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beam-size", type=int, metavar="N", help="default: 5")
    parser.add_argument("--length-penalty", type=float, metavar="ALPHA", help="default: 1")


def _translate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    _search_flags(parser)
    parser.add_argument(
        "--n-best", type=int, metavar="N", help="print N rows of line number, score and text"
    )
    parser.add_argument("--encoding", metavar="NAME", help="the input's encoding (default: UTF-8)")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("--source", required=True, metavar="F", help="sentences, one a line")
    parser.add_argument("--target", required=True, metavar="F", help="their reference translations")
    _search_flags(parser)
    parser.add_argument(
        "--tokenize", default="13a", metavar="T", help="BLEU's: 13a, intl, zh, char or none"
    )
    parser.add_argument("--encoding", metavar="NAME", help="the files' encoding (default: UTF-8)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets the next DIR/<version>/")
    parser.add_argument("--format", choices=("saved_model",), default="saved_model")
    _search_flags(parser)
