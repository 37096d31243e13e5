"""Sentence pairs and labelled text from TFDS, which is slow to import and so imported on use."""

import contextlib
import difflib
import os
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_unidrop.data.autotune import without_autotuning
from keras_unidrop.data.examples import as_dataset, as_weighted
from keras_unidrop.data.readers.columns import Column
from keras_unidrop.data.readers.selection import select
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.errors import InputError
from keras_unidrop.utils.text_operations import tensorflow_text

_INFO_FILE = "dataset_info.json"


def read_tfds(
    name: str | os.PathLike[str],
    split: str = "train",
    *,
    languages: Sequence[str] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
) -> tf.data.Dataset:
    """Reads one split of a TFDS data set, downloading and preparing it first if need be.

    Args:
        name: A registered builder with its config, such as "wmt14_translate/de-en", or a folder
            that holds one prepared data set.
        split: The split's name, or a slice of it such as "train[:10%]".
        languages: The source and the target feature, such as ("de", "en"). The default is the
            builder's `supervised_keys`.
        data_dir: Where TFDS keeps its data. The default is TFDS's own.

    Returns:
        A dataset of (source, target) scalar strings in NFC, of known cardinality and always in
        the same order.

    Raises:
        InputError: If the name, the split or a language is unknown, or the download fails.
    """
    with _without_gcs():
        builder = _builder(os.fspath(name), data_dir)
        source, target = _direction(builder, languages)  # Before a long download, not after.
        examples = _open_split(builder, split)
    return examples.map(lambda example: (_nfc(example[source]), _nfc(example[target])))


def read_labelled_tfds(
    name: str | os.PathLike[str],
    split: str = "train",
    *,
    text: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    multi_label: bool | None = None,
    weight: Column | None = None,
) -> tf.data.Dataset:
    """Reads one split of a TFDS data set, such as "glue/mrpc", as `read_labelled` reads a file.

    Its scalar features are the columns. Class labels become their names. `read_tfds` documents
    the other arguments.
    """
    with _without_gcs():
        builder = _builder(os.fspath(name), data_dir)
        examples = _open_split(builder, split)
    specs = examples.element_spec if isinstance(examples.element_spec, dict) else {}
    keys = sorted(key for key, spec in specs.items() if getattr(spec, "shape", None) == ())
    if len(keys) < 2:
        raise InputError(f"{builder.name} lacks a text and a label among its top-level features.")
    classes = [getattr(builder.info.features[key], "names", ()) for key in keys]
    columns = examples.map(lambda example: tuple(example[key] for key in keys))
    rows = [
        (number, list(map(_cell, values, classes)))
        for number, values in enumerate(without_autotuning(columns).as_numpy_iterator(), 1)
    ]
    table = Table(f"{builder.name}, split {split}", lambda: rows, keys, "example")
    return as_dataset(*as_weighted(select(table, text, label, multi_label, weight)))


def _cell(value: Any, classes: Sequence[str]) -> str:
    if isinstance(value, bytes):
        return unicodedata.normalize("NFC", value.decode(errors="replace")).strip()
    return classes[value] if classes and value >= 0 else str(value)


def tfds_splits(
    name: str | os.PathLike[str], *, data_dir: str | os.PathLike[str] | None = None
) -> list[str]:
    """Lists the splits of a TFDS data set, downloading and preparing it first if need be.

    Args:
        name: As for `read_tfds`.
        data_dir: As for `read_tfds`.

    Returns:
        The names of the splits, sorted.

    Raises:
        InputError: If the name is unknown or the download fails.
    """
    with _without_gcs():
        builder = _builder(os.fspath(name), data_dir)
        _prepare(builder)
    return sorted(builder.info.splits)


def _open_split(builder: Any, split: str) -> tf.data.Dataset:
    _prepare(builder)
    splits = ", ".join(sorted(builder.info.splits))
    with _explained(f"Cannot read split {split!r} of {builder.name}", f"It has: {splits}."):
        return builder.as_dataset(split=split, shuffle_files=False)


def _nfc(text: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tensorflow_text().normalize_utf8(text, "NFC"), [])


@contextlib.contextmanager
def _without_gcs() -> Iterator[None]:
    """Keeps TFDS from looking each builder up in Google's bucket, which stalls when offline."""
    from tensorflow_datasets.core.utils import gcs_utils

    # TFDS has no public switch for the look-up that a builder's constructor makes.
    before = getattr(gcs_utils, "_is_gcs_disabled", True)
    gcs_utils._is_gcs_disabled = True
    try:
        yield
    finally:
        gcs_utils._is_gcs_disabled = before


@contextlib.contextmanager
def _explained(problem: str, remedy: str) -> Iterator[None]:
    """Turns whatever TFDS or a builder's own code raises into one paragraph."""
    try:
        yield
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 500, placeholder=" ...")
        raise InputError(f"{problem} ({cause}). {remedy}") from error


def _builder(name: str, data_dir: str | os.PathLike[str] | None) -> Any:
    import tensorflow_datasets as tfds

    # TFDS's own error for an unknown name lists every builder, and fetches more from the web.
    known = tfds.list_builders(with_community_datasets=False)
    base = re.split("[/:]", name)[0]
    if base in known and not Path(name, _INFO_FILE).is_file():
        return _registered_builder(name, base, data_dir)
    for folder in Path(name), Path(data_dir or "", name):
        if name and folder.is_dir():
            prepared = _prepared_folder(folder)
            with _explained(f"Cannot load the data set in {prepared}", "Prepare it again."):
                return tfds.builder_from_directory(prepared)
    similar = difflib.get_close_matches(base, known)
    hint = f"Similar names: {', '.join(similar)}." if similar else "Check the name or path."
    raise InputError(
        f"{name!r} is neither a registered TFDS builder nor a folder. {hint} A builder of your "
        "own must be imported first, or prepared with `tfds build` and given as a folder."
    )


def _registered_builder(name: str, base: str, data_dir: str | os.PathLike[str] | None) -> Any:
    import tensorflow_datasets as tfds

    problem = f"Cannot load the TFDS builder {name!r}"
    with _explained(problem, "Install what it needs, or give the corpus as two text files."):
        configs = textwrap.shorten(", ".join(tfds.builder_cls(base).builder_configs), 300)
    with _explained(problem, f"Check the config and version. Its configs: {configs or 'none'}."):
        return tfds.builder(name, data_dir=os.fspath(data_dir) if data_dir else None)


def _prepared_folder(folder: Path) -> Path:
    """Finds the data set at or below `folder`: TFDS stores it as name/[config/]version."""
    for depth in range(4):
        found = sorted(info.parent for info in folder.glob("*/" * depth + _INFO_FILE))
        if len(found) == 1:
            return found[0]
        if found:
            choices = ", ".join(map(str, found[:10]))
            raise InputError(f"{folder} holds {len(found)} data sets. Give one, such as: {choices}")
    raise InputError(
        f"{folder} holds no prepared TFDS data set: it has no {_INFO_FILE}. "
        "Give the folder that `tfds build` wrote."
    )


def _direction(builder: Any, languages: Sequence[str] | None) -> Sequence[str]:
    features = builder.info.features
    specs = features.get_tensor_spec() if features is not None else {}
    specs = specs if isinstance(specs, dict) else {}
    texts = [key for key, spec in specs.items() if spec == tf.TensorSpec([], tf.string)]
    keys = builder.info.supervised_keys if languages is None else languages
    is_pair = isinstance(keys, tuple | list) and len(keys) == 2 and keys[0] != keys[1]
    if is_pair and all(key in texts for key in keys):
        return keys
    problem = "names no pair of texts itself" if languages is None else f"has no pair {keys!r}"
    raise InputError(
        f"{builder.name} {problem}. Give two of its text features as the languages, source first. "
        f"Text features: {', '.join(sorted(texts)) or 'none'}. "
        f"Other features: {', '.join(sorted(set(specs) - set(texts))) or 'none'}."
    )


def _prepare(builder: Any) -> None:
    import tensorflow_datasets as tfds

    if builder.is_prepared():
        return
    with _explained(
        f"TFDS could not download or prepare {builder.name}",
        "Many of its translation downloads no longer exist. Check the network, or fetch the "
        "corpus yourself and give it as two text files.",
    ):
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
