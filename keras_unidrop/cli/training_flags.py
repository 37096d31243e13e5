"""The flags of the commands that train. Each is stored under the key of its setting."""

import argparse
from collections.abc import Callable
from typing import Any

from keras_unidrop.presets import PRESETS

Add = Callable[..., None]

_BATCH_TOKENS = "tokens in a translator's batch, over all devices"
_BATCH_SIZE = "examples in a classifier's batch, over all devices (default: 32)"
_PRETRAINED = "a BERT or RoBERTa encoder: a Hugging Face name or a folder"


def column(text: str) -> int | str:
    """Reads a column's number or name."""
    return int(text) if text.isdecimal() else text


def translator_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of `train`."""
    add = _group(parser, "data", "data.")
    _pair_flags(add)
    _data_flags(add, "drop pairs with a side of more subwords")
    add = _model_flags(parser)
    add("--seed", "N", "default: 1", type=int)
    add("--from", "MODEL", "fine-tune this run folder's model", key="start_from")
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    add = _training_flags(parser)
    add("--batch-tokens", "N", _BATCH_TOKENS, type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_loss (the default) or val_bleu")


def classifier_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of `train-classifier`."""
    add = _group(parser, "data", "data.")
    _example_flags(add)
    _data_flags(add, "cut examples to so many subwords (default: 128)")
    add = _model_flags(parser)
    add("--seed", "N", "default: 1", type=int)
    add("--pretrained", "NAME", _PRETRAINED)
    parser.add_argument("--out", required=True, metavar="RUN", help="the run folder")
    add = _training_flags(parser)
    add("--batch-size", "N", _BATCH_SIZE, type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_accuracy (the default) or val_loss")


def either_task_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of both that `ablate` takes."""
    _pair_flags(_group(parser, "a translator's data", "data."))
    _example_flags(_group(parser, "a classifier's data", "data."))
    _data_flags(_group(parser, "either's data", "data."), "as in train or train-classifier")
    add = _model_flags(parser, switch=False)
    add("--from", "MODEL", "fine-tune this run folder's translator", key="start_from")
    add("--pretrained", "NAME", _PRETRAINED)
    add = _training_flags(parser, open_ended=False)
    add("--batch-tokens", "N", _BATCH_TOKENS, type=int)
    add("--batch-size", "N", _BATCH_SIZE, type=int)
    add("--monitor", "LOG", "what ranks checkpoints: val_loss, val_bleu or val_accuracy")


def _pair_flags(add: Add) -> None:
    add("--source", "F", "source sentences, one a line")
    add("--target", "F", "their translations")
    add("--tsv", "F", "or: one tab-separated file")
    add("--valid-source", "F", "validation sentences (default: some pairs are held out)")
    add("--valid-target", "F", "their translations")
    add("--valid-tsv", "F", "or: one tab-separated file")
    add("--columns", "COL", "the TSV's source and target, by name or from 0", nargs=2, type=column)
    add("--languages", "LANG", "the TFDS source and target", nargs=2)


def _example_flags(add: Add) -> None:
    add("--train", "F", "CSV, TSV, JSON Lines or `label text` lines")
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


def _data_flags(add: Add, max_length: str) -> None:
    add("--tfds", "NAME", "in place of files: a TensorFlow Datasets name or folder")
    add("--tfds-dir", "DIR", "where TFDS keeps its data")
    add("--encoding", "NAME", "the files' encoding (default: UTF-8)")
    add("--vocabulary-size", "N", "the most subwords, when training from scratch", type=int)
    add("--max-length", "N", max_length, type=int)


def _group(parser: argparse.ArgumentParser, title: str, section: str) -> Add:
    flags = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None, text: str, **options: Any) -> None:
        key = section + options.pop("key", flag[2:].replace("-", "_"))
        options |= {"metavar": metavar} if metavar else {}
        flags.add_argument(flag, dest=key, default=argparse.SUPPRESS, help=text, **options)

    return add


def _model_flags(parser: argparse.ArgumentParser, switch: bool = True) -> Add:
    add = _group(parser, "model", "")
    add("--preset", None, "the size and its recipe (default: mini)", choices=tuple(PRESETS))
    if switch:
        add("--unidrop", None, "default: on", choices=("on", "off"))
    return add


def _training_flags(parser: argparse.ArgumentParser, open_ended: bool = True) -> Add:
    parser.add_argument("--config", metavar="F.yaml", help="settings over the preset, under flags")

    note = "default: until validation stops improving" if open_ended else "one is needed"
    add = _group(parser, f"budget ({note})", "training.")
    add("--steps", "N", "updates", type=int)
    add("--epochs", "N", "passes over the data", type=int)
    if open_ended:
        add("--minutes", "M", "training time", type=float)
        add("--patience", "N", "stop after so many validations without a gain", type=int)

    add = _group(parser, "training", "training.")
    add("--accumulation-steps", "N", "batches in an update", type=int)
    add("--peak-rate", "R", "the learning rate after the warm-up", type=float)
    add("--warmup-steps", "N", "the warm-up's length", type=int)
    add("--weight-decay", "W", "decoupled weight decay", type=float)
    add("--clip-norm", "C", "the largest global norm of the gradient", type=float)
    add("--consistency", "ALPHA", "R-Drop's weight: two passes a batch (default: 0)", type=float)
    add("--precision", "P", "float32 (the default), mixed_float16 or mixed_bfloat16")
    add("--devices", "D", "auto (the default), cpu, a number, or names such as gpu:0,gpu:1")
    add("--validate-every", "N", "updates between validations", type=int)
    add("--keep", "N", "how many of the best checkpoints to keep and average", type=int)
    add("--checkpoint-steps", "N", "also save after each so many updates", type=int)
    add("--checkpoint-minutes", "M", "also save this often (default: 5)", type=float)
    add("--tensorboard", None, "write TensorBoard logs into the run folder", action="store_true")
    return add
