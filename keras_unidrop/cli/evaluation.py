"""The command `evaluate` for each kind of model: reading what the flags name, and scoring it."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.readers.parallel import as_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.runs.tasks import sources
from keras_unidrop.settings.resolve import resolve
from keras_unidrop.settings.schemas import CLASSIFICATION, TRANSLATION, Schema
from keras_unidrop.storage import run_folder

_TFDS_FLAGS = ("split", "tfds_dir", "languages")


Report = tuple[dict[str, Any], list[str]]  # The scores, and the lines that show them.


def evaluate_translator(translator: Any, arguments: Namespace) -> Report:
    """Returns BLEU and chrF."""
    texts, references = zip(*as_pairs(_pairs(arguments)), strict=True)
    search = arguments.beam_size, arguments.length_penalty
    scores = translator.evaluate(texts, references, *search, arguments.tokenize or "13a")
    return scores, [
        f"BLEU {scores['bleu']:.2f}  {scores['signature']}",
        f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}",
    ]


def evaluate_classifier(classifier: Any, arguments: Namespace) -> Report:
    """Returns the scores that fit its labels."""
    scores = classifier.evaluate(_examples(arguments), picture=arguments.confusion)
    return scores, [f"{name} {v:.4f}" for name, v in scores.items() if isinstance(v, float)]


def _pairs(arguments: Namespace) -> tf.data.Dataset:
    """Reads sentences with their references."""
    files = sources.pair_files(vars(arguments))
    _check(arguments, bool(files), "a translator, which needs --source with --target, or --tsv,")
    if arguments.columns and not arguments.tsv:
        raise InputError("--columns is for --tsv.")
    settings = _settings(arguments, TRANSLATION, "columns", "header", "languages")
    if files:
        return sources.pairs_in(settings, *files)
    return sources.pairs_of_split(settings, arguments.split or "test")


def _examples(arguments: Namespace) -> tf.data.Dataset:
    """Reads labelled text."""
    _check(arguments, bool(arguments.data), "a classifier, which needs --data")
    settings = _settings(arguments, CLASSIFICATION, "text", "label")
    if arguments.data:
        return sources.examples_in(settings, arguments.data)
    return sources.examples_of_split(settings, arguments.split or "test")


def _check(arguments: Namespace, has_files: bool, needs: str) -> None:
    if has_files == bool(arguments.tfds):
        raise InputError(f"The model is {needs} or else --tfds.")
    for name in _TFDS_FLAGS:
        if has_files and getattr(arguments, name):
            raise InputError(f"--{name.replace('_', '-')} is for --tfds.")


def _settings(arguments: Namespace, schema: Schema, *layout: str) -> dict[str, Any]:
    """Returns the flags. Where they leave the layout open, it is that of the training data."""
    config = Path(arguments.model, run_folder.CONFIG)
    needed = arguments.source is None and config.is_file()  # Two plain files have no layout.
    trained_on = resolve(*([config] if needed else []), schema=schema)["data"]
    settings = dict(vars(arguments))
    for name in (*layout, "tfds_dir"):
        if settings.get(name) is None:
            settings[name] = trained_on[name]
    return settings
