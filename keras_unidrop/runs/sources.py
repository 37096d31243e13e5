"""The training and validation data that a run's `data` settings name."""

import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.tfds import tfds_splits
from keras_unidrop.errors import InputError


def read_pairs(settings: Mapping[str, Any]) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Returns both sets. Where the settings name no validation data, some pairs are held out."""
    given = [name for name in ("source", "tsv", "tfds") if settings[name]]
    if len(given) != 1:
        raise InputError(
            "Name the training data in one way: --source with --target, or --tsv, or --tfds."
        )
    valid = _read_files(settings, "valid_")
    train = _read_files(settings, "")
    if train is None:
        options = {"languages": settings["languages"], "data_dir": settings["tfds_dir"]}
        train = data.read_tfds(settings["tfds"], "train", **options)
        if valid is None and (split := _validation_split(settings)):
            valid = data.read_tfds(settings["tfds"], split, **options)
    return data.hold_out(train) if valid is None else (train, valid)


def _read_files(settings: Mapping[str, Any], prefix: str) -> tf.data.Dataset | None:
    source, target, tsv = (settings[prefix + name] for name in ("source", "target", "tsv"))
    flag = "--" + prefix.replace("_", "-")
    if bool(source) != bool(target) or (source and tsv):
        raise InputError(f"Give {flag}source and {flag}target together, or {flag}tsv alone.")
    if source:
        return data.read_parallel(source, target, encoding=settings["encoding"])
    if tsv:
        options = {name: settings[name] for name in ("columns", "header", "encoding")}
        return data.read_tsv(tsv, **options)
    return None


def read_examples(settings: Mapping[str, Any]) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Does the same for labelled text, with a stratified split."""
    if bool(settings["train"]) == bool(settings["tfds"]):
        raise InputError("Name the training data in one way: --train or --tfds.")
    columns = {name: settings[name] for name in ("text", "label")}
    train, valid = (
        data.read_labelled(path, **columns, encoding=settings["encoding"]) if path else None
        for path in (settings["train"], settings["valid"])
    )
    if train is None:
        read = functools.partial(
            data.read_labelled_tfds, settings["tfds"], **columns, data_dir=settings["tfds_dir"]
        )
        train = read(split="train")
        if valid is None and (split := _validation_split(settings)):
            valid = read(split=split)
    return data.stratified_split(train) if valid is None else (train, valid)


def _validation_split(settings: Mapping[str, Any]) -> str | None:
    splits = tfds_splits(settings["tfds"], data_dir=settings["tfds_dir"])
    usual = ("validation", "valid", "dev", "validation_matched")
    return next((name for name in usual if name in splits), None)
