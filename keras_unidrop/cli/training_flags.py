"""The flags of `train` and `train-classifier`. Each is stored under the key of its setting."""

import argparse
from collections.abc import Callable
from typing import Any

from keras_unidrop.presets import PRESETS

Add = Callable[..., None]


def column(text: str) -> int | str:
    """Reads a column's number or name."""
    return int(text) if text.isdecimal() else text


def translator_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of `train`."""
    add = _group(parser, "data", "data.")
    add("--source", "F", "source sentences, one a line")
    add("--target", "F", "their translations")
    add("--tsv", "F", "or: one tab-separated file")
    add("--tfds", "NAME", "or: a TensorFlow Datasets name or folder")
    add("--valid-source", "F", "validation sentences (default: some pairs are held out)")
    add("--valid-target", "F", "their translations")
    add("--valid-tsv", "F", "or: one tab-separated file")
    add("--columns", "COL", "the TSV's source and target, by name or from 0", nargs=2, type=column)
    add("--languages", "LANG", "the TFDS source and target", nargs=2)
    add("--tfds-dir", "DIR", "where TFDS keeps its data")
    add("--encoding", "NAME", "the files' encoding (default: UTF-8)")
    add("--vocabulary-size", "N", "the most subwords", type=int)
    add("--max-length", "N", "drop pairs with a side of more subwords", type=int)

    add = _model_flags(parser)
    add("--from", "MODEL", "fine-tune this run folder's model", key="start_from")

    add = _training_flags(parser)
    add("--batch-tokens", "N", "tokens in a batch, over all devices", type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_loss (the default) or val_bleu")


def classifier_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of `train-classifier`."""
    add = _group(parser, "data", "data.")
    add("--train", "F", "CSV, TSV, JSON Lines or `label text` lines")
    add("--tfds", "NAME", "or: a TensorFlow Datasets name or folder")
    add("--valid", "F", "validation examples (default: a stratified tenth is held out)")
    add(
        "--text",
        "COL",
        "the text's column, or a pair's two",
        nargs="+",
        action="extend",
        type=column,
    )
    add("--label", "COL", "the label's column, by name or from 0", type=column)
    add(
        "--regression", None, "whether the labels are scores", action=argparse.BooleanOptionalAction
    )
    add("--tfds-dir", "DIR", "where TFDS keeps its data")
    add("--encoding", "NAME", "the files' encoding (default: UTF-8)")
    add("--vocabulary-size", "N", "the most subwords, when training from scratch", type=int)
    add("--max-length", "N", "cut examples to so many subwords (default: 128)", type=int)

    add = _model_flags(parser)
    add("--pretrained", "NAME", "a BERT or RoBERTa encoder: a Hugging Face name or a folder")

    add = _training_flags(parser)
    add("--batch-size", "N", "examples in a batch, over all devices (default: 32)", type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_accuracy (the default) or val_loss")


def _group(parser: argparse.ArgumentParser, title: str, section: str) -> Add:
    flags = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None, text: str, **options: Any) -> None:
        key = section + options.pop("key", flag[2:].replace("-", "_"))
        options |= {"metavar": metavar} if metavar else {}
        flags.add_argument(flag, dest=key, default=argparse.SUPPRESS, help=text, **options)

    return add


def _model_flags(parser: argparse.ArgumentParser) -> Add:
    add = _group(parser, "model", "")
    add("--preset", None, "the size and its recipe (default: mini)", choices=tuple(PRESETS))
    add("--unidrop", None, "default: on", choices=("on", "off"))
    add("--seed", "N", "default: 1", type=int)
    return add


def _training_flags(parser: argparse.ArgumentParser) -> Add:
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    parser.add_argument("--config", metavar="F.yaml", help="settings over the preset, under flags")

    add = _group(parser, "budget (default: until validation stops improving)", "training.")
    add("--steps", "N", "updates", type=int)
    add("--epochs", "N", "passes over the data", type=int)
    add("--minutes", "M", "training time", type=float)
    add("--patience", "N", "stop after so many validations without a gain", type=int)

    add = _group(parser, "training", "training.")
    add("--accumulation-steps", "N", "batches in an update", type=int)
    add("--peak-rate", "R", "the learning rate after the warm-up", type=float)
    add("--warmup-steps", "N", "the warm-up's length", type=int)
    add("--weight-decay", "W", "decoupled weight decay", type=float)
    add("--clip-norm", "C", "the largest global norm of the gradient", type=float)
    add("--precision", "P", "float32 (the default), mixed_float16 or mixed_bfloat16")
    add("--devices", "D", "auto (the default), cpu, a number, or names such as gpu:0,gpu:1")
    add("--validate-every", "N", "updates between validations", type=int)
    add("--keep", "N", "how many of the best checkpoints to keep and average", type=int)
    add("--checkpoint-steps", "N", "also save after each so many updates", type=int)
    add("--checkpoint-minutes", "M", "also save this often (default: 5)", type=float)
    add("--tensorboard", None, "write TensorBoard logs into the run folder", action="store_true")
    return add
