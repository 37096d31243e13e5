"""The data that a run's `data` settings name."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.readers.tfds import tfds_splits
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

Options = Mapping[str, Any]


def pairs_in(settings: Options, *files: PathLike) -> tf.data.Dataset:
    """Reads a source and a target file, or one tab-separated file."""
    if len(files) == 2:
        return data.read_parallel(*files, encoding=settings["encoding"])
    return data.read_tsv(*files, **_some(settings, "columns", "header", "encoding"))


def pairs_of_split(settings: Options, split: str) -> tf.data.Dataset:
    """Reads a split of the settings' TFDS data set."""
    options = {"languages": settings["languages"], "data_dir": settings["tfds_dir"]}
    return data.read_tfds(settings["tfds"], split, **options)


def examples_in(settings: Options, file: PathLike) -> tf.data.Dataset:
    """Reads a file of labelled text."""
    return data.read_labelled(file, **_some(settings, "text", "label", "encoding"))


def examples_of_split(settings: Options, split: str) -> tf.data.Dataset:
    """Reads a split of the settings' TFDS data set as labelled text."""
    options = {**_some(settings, "text", "label"), "data_dir": settings["tfds_dir"]}
    return data.read_labelled_tfds(settings["tfds"], split, **options)


def read_pairs(settings: Options) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns the training and the validation pairs. The latter are held out if need be."""
    given = [name for name in ("source", "tsv", "tfds") if settings[name]]
    if len(given) != 1:
        raise InputError(
            "Name the training data in one way: --source with --target, or --tsv, or --tfds."
        )
    valid, train = (
        pairs_in(settings, *files) if files else None
        for files in (pair_files(settings, "valid_"), pair_files(settings))
    )
    if train is None:
        train = pairs_of_split(settings, "train")
        if valid is None and (split := _validation_split(settings)):
            valid = pairs_of_split(settings, split)
    return data.hold_out(train) if valid is None else (train, valid)


def pair_files(settings: Options, prefix: str = "") -> list[str]:
    """Returns the settings' source and target files, or their tab-separated one, or none."""
    source, target, tsv = (settings[prefix + name] for name in ("source", "target", "tsv"))
    flag = "--" + prefix.replace("_", "-")
    if bool(source) != bool(target) or (source and tsv):
        raise InputError(f"Give {flag}source and {flag}target together, or {flag}tsv alone.")
    return [file for file in (source, target, tsv) if file]


def read_examples(settings: Options) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Does for labelled text what `read_pairs` does, with a stratified split."""
    if bool(settings["train"]) == bool(settings["tfds"]):
        raise InputError("Name the training data in one way: --train or --tfds.")
    train, valid = (
        examples_in(settings, file) if file else None
        for file in (settings["train"], settings["valid"])
    )
    if train is None:
        train = examples_of_split(settings, "train")
        if valid is None and (split := _validation_split(settings)):
            valid = examples_of_split(settings, split)
    return data.stratified_split(train) if valid is None else (train, valid)


def _validation_split(settings: Options) -> str | None:
    splits = tfds_splits(settings["tfds"], data_dir=settings["tfds_dir"])
    usual = ("validation", "valid", "dev", "validation_matched")
    return next((name for name in usual if name in splits), None)


def _some(settings: Options, *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names}
