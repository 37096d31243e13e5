"""Reads the data to score that the flags of `evaluate` and `ablate` name."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.runs.tasks import sources
from keras_unidrop.settings.resolve import resolve
from keras_unidrop.settings.schemas import CLASSIFICATION, TRANSLATION, Schema
from keras_unidrop.storage import run_folder

_TFDS_FLAGS = ("split", "tfds_dir", "languages")


def sources_and_references(arguments: Namespace) -> tuple[list[str], list[list[str]]]:
    """Returns the sentences, and a list as long as theirs for each reference translation."""
    texts, references = zip(*as_pairs(_pairs(arguments)), strict=True)
    return list(texts), [list(references)]


def ablation_test_files(arguments: Namespace) -> Any:
    """Returns the `test` argument of `ablate`."""
    test = arguments.test_source, arguments.test_target
    if any(test) and (arguments.test or not all(test)):
        raise InputError("Give --test-source and --test-target together, or --test alone.")
    return test if any(test) else arguments.test


def _pairs(arguments: Namespace) -> tf.data.Dataset:
    files = sources.pair_files(vars(arguments))
    _check(arguments, bool(files), "a translator, which needs --source with --target, or --tsv,")
    if arguments.columns and not arguments.tsv:
        raise InputError("--columns is for --tsv.")
    settings = _settings(arguments, TRANSLATION, "columns", "header", "languages")
    if files:
        return sources.pairs_in(settings, *files)
    return sources.pairs_of_split(settings, arguments.split or "test")


def examples(arguments: Namespace, multi_label: bool | None = None) -> tf.data.Dataset:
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
