"""Sentence pairs and labelled text from TFDS, which is slow to import and so imported on use."""

import contextlib
import difflib
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import tensorflow as tf

from keras_unidrop.data.examples import as_dataset, as_weighted
from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.data.readers.documents import class_name
from keras_unidrop.data.readers.names import Column
from keras_unidrop.data.readers.selection import Options, select
from keras_unidrop.data.readers.tables import Table
from keras_unidrop.data.tokenization.base import tensorflow_text
from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

_INFO_FILE = "dataset_info.json"


def read_tfds(
    name: PathLike,
    split: str = "train",
    *,
    languages: Sequence[str] | None = None,
    data_dir: PathLike | None = None,
) -> tf.data.Dataset:
    """Reads one split of a TFDS data set, downloading and preparing it first if need be.

    The dataset is like that of `read_parallel`, and is always in the same order.

    Args:
        name: A registered builder with its config, such as "wmt14_translate/de-en", or a folder
            that holds one prepared data set.
        split: The split's name, or a slice of it such as "train[:10%]".
        languages: The source and the target feature, such as ("de", "en"). The default is the
            builder's `supervised_keys`.
        data_dir: Where TFDS keeps its data. The default is TFDS's own.
    """
    builder, normalize = _builder(os.fspath(name), data_dir), tensorflow_text().normalize_utf8
    sides = _direction(builder, languages)  # Before a long download, not after.
    return _open_split(builder, split).map(
        lambda example: tuple(tf.ensure_shape(normalize(example[s], "NFC"), []) for s in sides)
    )


def read_labelled_tfds(
    name: PathLike,
    split: str = "train",
    *,
    text: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    data_dir: PathLike | None = None,
    multi_label: bool | None = None,
    weight: Column | None = None,
    skip_unlabelled: bool | None = None,
) -> tf.data.Dataset:
    """Reads one split of a TFDS data set, such as "glue/mrpc", as `read_labelled` reads a file.

    Its scalar features are the columns. Class labels become their names. `read_tfds` documents
    the other arguments.
    """
    builder = _builder(os.fspath(name), data_dir)
    examples = _open_split(builder, split)
    specs = examples.element_spec if isinstance(examples.element_spec, dict) else {}
    keys = sorted(key for key, spec in specs.items() if getattr(spec, "shape", None) == ())
    if len(keys) < 2:
        raise InputError(f"{builder.name} lacks a text and a label among its top-level features.")
    classes = [getattr(builder.info.features[key], "names", ()) for key in keys]
    values = without_autotuning(examples).as_numpy_iterator()
    rows = list(enumerate(([*map(class_name, map(x.get, keys), classes)] for x in values), 1))
    table = Table(f"{builder.name}, split {split}", lambda: rows, keys, "example")
    options = Options(text, label, weight, None, multi_label, skip_unlabelled)
    return as_dataset(*as_weighted(select([table], options)))


def tfds_splits(name: PathLike, *, data_dir: PathLike | None = None) -> list[str]:
    """Lists the splits of a TFDS data set, which is named as for `read_tfds`, in order."""
    return _prepare(_builder(os.fspath(name), data_dir))


def _open_split(builder: Any, split: str) -> tf.data.Dataset:
    splits = ", ".join(_prepare(builder))
    with _explained(f"Cannot read split {split!r} of {builder.name}", f"It has: {splits}."):
        return builder.as_dataset(split=split, shuffle_files=False)


@contextlib.contextmanager
def _explained(problem: str, remedy: str) -> Iterator[None]:
    """Turns whatever TFDS or a builder's own code raises into one paragraph."""
    from tensorflow_datasets.core.utils import gcs_utils

    try:
        # A builder looks itself up in Google's bucket, which stalls offline. No switch is public.
        with mock.patch.object(gcs_utils, "_is_gcs_disabled", True, create=True):
            yield
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 500, placeholder=" ...")
        raise InputError(f"{problem} ({cause}). {remedy}") from error


def _builder(name: str, data_dir: PathLike | None) -> Any:
    import tensorflow_datasets as tfds

    # TFDS's own error for an unknown name lists every builder, and fetches more from the web.
    known = tfds.list_builders(with_community_datasets=False)
    base = re.split("[/:]", name)[0]
    if base in known and not Path(name, _INFO_FILE).is_file():
        problem = f"Cannot load the TFDS builder {name!r}"
        with _explained(problem, "Install what it needs, or give the data as files."):
            configs = textwrap.shorten(", ".join(tfds.builder_cls(base).builder_configs), 300)
        with _explained(problem, f"Check the version. Its configs: {configs or 'none'}."):
            return tfds.builder(name, data_dir=os.fspath(data_dir) if data_dir else None)
    for folder in Path(name), Path(data_dir or "", name):
        if name and folder.is_dir():
            # TFDS stores a data set as name/[config/]version.
            found = [str(x.parent) for n in range(4) for x in folder.glob("*/" * n + _INFO_FILE)]
            if len(found) != 1:
                what = (
                    f"{len(found)} data sets {found[:9]}" if found else "no prepared TFDS data set"
                )
                raise InputError(f"{folder} holds {what}. Give one that `tfds build` wrote.")
            with _explained(f"Cannot load the data set in {found[0]}", "Prepare it again."):
                return tfds.builder_from_directory(found[0])
    similar = difflib.get_close_matches(base, known)
    hint = f"Similar names: {', '.join(similar)}." if similar else "Check the name or path."
    raise InputError(
        f"{name!r} is neither a registered TFDS builder nor a folder. {hint} A builder of your "
        "own must be imported first, or prepared with `tfds build` and given as a folder."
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


def _prepare(builder: Any) -> list[str]:
    """Downloads and prepares the data set if need be. Returns the names of its splits."""
    from tensorflow_datasets.core.download import DownloadConfig

    remedy = "Many of its downloads no longer exist. Check the network, or give the data as files."
    if not builder.is_prepared():
        with _explained(f"TFDS could not download or prepare {builder.name}", remedy):
            builder.download_and_prepare(download_config=DownloadConfig(try_download_gcs=False))
    return sorted(builder.info.splits)
