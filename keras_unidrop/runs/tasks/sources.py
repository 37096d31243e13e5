"""The data that a run's `data` settings name."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf

from keras_unidrop import data
from keras_unidrop.data.examples import as_weighted, is_multi_label
from keras_unidrop.data.in_memory import pairs_dataset
from keras_unidrop.data.pool import texts_in_memory
from keras_unidrop.data.readers.label_columns import as_column_list
from keras_unidrop.data.readers.labelled import read_rows
from keras_unidrop.data.readers.pool_texts import stream_texts
from keras_unidrop.data.readers.tables import is_frame, read_table
from keras_unidrop.data.readers.tfds import tfds_splits
from keras_unidrop.errors import InputError
from keras_unidrop.utils.setting import InMemory

Options = Mapping[str, Any]

_LAYOUT = ("encoding", "header", "separator", "quote", "sheet")


def pairs_in(settings: Options, *files: Any) -> tf.data.Dataset:
    """Reads a source and a target, or pairs in one file. Each may be a list of files."""
    held = [part.data for part in files if isinstance(part, InMemory)]
    if len(files) == 2 and len(held) == 1:
        raise InputError("Give the source and the target both as files, or both in memory.")
    if len(files) == 2 and held:
        return pairs_dataset(tuple(map(list, held)))
    if len(files) == 2:
        if isinstance(files[0], list) and " " in files[0][0] and not os.path.exists(files[0][0]):
            raise InputError(
                f"{files[0][0]!r:.80} is no file. Give sentences as pairs=(sources, targets)."
            )
        return data.read_parallel(*files, encoding=settings["encoding"])
    if held and not _is_table(files[0]):
        return pairs_dataset(held[0])
    options = _some(settings, "languages", "columns", *_LAYOUT)
    if settings["tfds"]:  # The languages are those of the training data, which is in another form.
        options["languages"] = None
    return data.read_pairs(*(held or files), **options)


def pairs_of_split(settings: Options, split: str) -> tf.data.Dataset:
    """Reads a split of the settings' TFDS data set."""
    options = {"languages": settings["languages"], "data_dir": settings["tfds_dir"]}
    return data.read_tfds(settings["tfds"], split, **options)


def read_pairs(settings: Options) -> tuple[tf.data.Dataset, tf.data.Dataset | None]:
    """Returns the training pairs, and the validation pairs if there are any."""
    if sum(bool(settings[name]) for name in ("source", "pairs", "tfds")) != 1:
        raise InputError(
            "Name the training data in one way: --source with --target, or --pairs, or --tfds."
        )
    if not (_is_table(settings["pairs"]) or _is_table(settings["valid_pairs"])):
        unused = "columns", "header", "separator", "quote", "sheet"
        _refuse_if_set(settings, *unused, *([] if settings["tfds"] else ["languages"]))
    valid, train = named_pairs(settings, "valid_"), named_pairs(settings)
    if train is None:
        train = pairs_of_split(settings, "train")
        if valid is None and (split := _validation_split(settings)):
            valid = pairs_of_split(settings, split)
    return train, valid


def named_pairs(settings: Options, prefix: str = "") -> tf.data.Dataset | None:
    """Reads the files that the settings with this prefix name, if they name any."""
    source, target, pairs = (settings[prefix + name] for name in ("source", "target", "pairs"))
    flag = "--" + prefix.replace("_", "-")
    if bool(source) != bool(target) or (source and pairs):
        raise InputError(f"Give {flag}source and {flag}target together, or {flag}pairs alone.")
    if source:
        return pairs_in(settings, source, target)
    return pairs_in(settings, pairs) if pairs else None


def examples_in(
    settings: Options, files: Any, *, multi_label: bool | None = None, weighted: bool = False
) -> list[tuple]:
    """Reads labelled text, for `as_weighted` or `as_list`.

    Args:
        settings: The `data` settings.
        files: A file, a list of files, or what a setting holds in memory.
        multi_label: What the model is, once that is known. It overrules the settings.
        weighted: Whether this is training data, which alone needs the column of weights.
    """
    options = _columns(settings, multi_label, weighted)
    if not _is_table(files):
        return _as_rows(files.data, options["multi_label"])
    files = files.data if isinstance(files, InMemory) else files
    return read_rows(files, **options, **_some(settings, "decimal", *_LAYOUT))


def examples_of_split(
    settings: Options, split: str, multi_label: bool | None = None, weighted: bool = False
) -> list[tuple]:
    """Reads a split of the settings' TFDS data set as `examples_in` reads a file."""
    options = {**_columns(settings, multi_label, weighted), "data_dir": settings["tfds_dir"]}
    return _as_rows(data.read_labelled_tfds(settings["tfds"], split, **options), None)


def read_examples(settings: Options) -> tuple[list[tuple], list[tuple] | None]:
    """Returns the training examples, and the validation examples if there are any."""
    if bool(settings["train"]) == bool(settings["tfds"]):
        raise InputError("Name the training data in one way: --train or --tfds.")
    if not (settings["tfds"] or _is_table(settings["train"])):
        _refuse_if_set(settings, "weight")
        if not (_is_table(settings["valid"]) or _is_table(settings["unlabelled"])):
            _refuse_if_set(settings, "text", "label", "skip_unlabelled", "decimal", "header")
    if settings["train"]:
        own = dict(settings)
        is_pool = (_is_training_table(settings, each) for each in _sources(settings["unlabelled"]))
        if own["skip_unlabelled"] is None and any(is_pool):  # Its other rows are the pool.
            own["skip_unlabelled"] = True
        train = examples_in(own, settings["train"], weighted=True)
    else:
        train = examples_of_split(settings, "train", weighted=True)
    valid = None
    if settings["valid"]:
        valid = examples_in(settings, settings["valid"], multi_label=is_multi_label(train))
    elif settings["tfds"] and (split := _validation_split(settings)):
        valid = examples_of_split(settings, split, is_multi_label(train))
    return train, valid


def unlabelled_texts(
    settings: Options, pairs: bool, labels: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """Yields the one or two texts of each row of `unlabelled`."""
    columns = {name: as_column_list(settings[name], name) for name in ("text", "label")}
    files = [each for each in _sources(settings["train"]) if isinstance(each, str)]
    layout = _some(settings, "encoding", "separator", "quote", "sheet")
    if not (files and read_table(files[0], "labelled", **layout).separator == " "):
        labels = ()  # Only beside `label text` lines may a line's first word be a label.
    return _texts_of(settings, "unlabelled", pairs, labels=labels, **columns)


def monolingual_texts(settings: Options, side: str) -> Iterator[tuple[str, ...]]:
    """Yields each line of the monolingual "source" or "target" text, as a tuple of one."""
    name, both = f"monolingual_{side}", settings["columns"] or settings["languages"] or ()
    column = [each for each in both[side == "target" :][:1] if isinstance(each, str)]
    advice = f"`{name}` must be one sentence a line, or a table with a column in `languages`."
    return _texts_of(settings, name, False, text=column, advice=advice)


def _texts_of(settings: Options, name: str, pairs: bool, **known: Any) -> Iterator[tuple[str, ...]]:
    for source in _sources(settings[name]):
        if isinstance(source, str) or is_frame(source):
            yield from stream_texts(source, pairs, **known, **_some(settings, *_LAYOUT))
        else:
            yield from texts_in_memory(source, name, pairs)


def _sources(given: Any) -> list[Any]:
    """Returns the files or the DataFrames that a setting names, or else what it holds in memory."""
    if not isinstance(given, InMemory):
        return given if isinstance(given, list) else [given] if given else []
    are_frames = isinstance(given.data, list) and all(hasattr(x, "columns") for x in given.data)
    return given.data if are_frames else [given.data]


def _is_training_table(settings: Options, source: Any) -> bool:
    if not isinstance(source, str):
        return is_frame(source) and any(source is each for each in _sources(settings["train"]))
    files = (each for each in _sources(settings["train"]) if isinstance(each, str))
    return os.path.realpath(source) in map(os.path.realpath, files)


def _columns(settings: Options, multi_label: bool | None, weighted: bool) -> dict[str, Any]:
    if multi_label is None:
        multi_label = settings["multi_label"]
    if multi_label is None and settings.get("regression"):
        multi_label = False  # Then 3,12 is a score.
    weight = settings["weight"] if weighted else None
    named = _some(settings, "text", "label", "skip_unlabelled")
    return {**named, "multi_label": multi_label, "weight": weight}


def _as_rows(examples: Any, multi_label: bool | None) -> list[tuple]:
    rows, weights = as_weighted(examples)
    if multi_label is False and is_multi_label(rows):
        raise InputError("The examples have lists of labels, but this run takes one label each.")
    if multi_label and not is_multi_label(rows):
        rows = [(texts, (label,)) for texts, label in rows]
    if weights is None:
        return rows
    return [(*row, weight) for row, weight in zip(rows, weights.tolist(), strict=True)]


def _is_table(given: Any) -> bool:
    """Whether a setting holds files or DataFrames, rather than nothing or bare examples."""
    if not isinstance(given, InMemory):
        return bool(given)
    return is_frame(given.data[0] if isinstance(given.data, list) and given.data else given.data)


def _refuse_if_set(settings: Options, *names: str) -> None:
    for name in names:
        if settings[name] is not None:
            raise InputError(f"`{name}` says how to read a table, and this data is none.")


def _validation_split(settings: Options) -> str | None:
    splits = tfds_splits(settings["tfds"], data_dir=settings["tfds_dir"])
    usual = ("validation", "valid", "dev", "validation_matched")
    return next((name for name in usual if name in splits), None)


def _some(settings: Options, *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names}
