"""The training and validation pairs that a run's `data` settings name."""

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
        name, folder = settings["tfds"], settings["tfds_dir"]
        options = {"languages": settings["languages"], "data_dir": folder}
        train = data.read_tfds(name, "train", **options)
        splits = sorted({"validation", "valid", "dev"} & set(tfds_splits(name, data_dir=folder)))
        if valid is None and splits:
            valid = data.read_tfds(name, splits[-1], **options)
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
