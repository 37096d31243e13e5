"""Reads the data that the flags of `evaluate`, `ablate` and `classify` name."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from keras_unidrop.cli.data_flags import TABLE
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.readers.unlabelled import Unlabelled, read_unlabelled
from keras_unidrop.errors import InputError
from keras_unidrop.runs.tasks import sources
from keras_unidrop.settings.parse import parse
from keras_unidrop.storage import run_folder


def sources_and_references(arguments: Namespace) -> tuple[list[str], list[list[str]]]:
    """Returns the sentences, and a list as long as theirs for each reference translation."""
    has_table = bool(arguments.pairs)
    has_files = has_table or bool(arguments.source or arguments.target)
    _check(arguments, has_files, "a translator, which needs --source with --target, or --pairs,")
    if not has_table:
        refuse(arguments, "--pairs", "columns", *TABLE)
    if has_files and not has_table:
        refuse(arguments, "--pairs and --tfds", "languages")
    settings = _pair_settings(arguments)
    if not has_files:
        datasets = [sources.pairs_of_split(settings, arguments.split or "test")]
    elif len(arguments.source or ()) == 1 and arguments.target:
        datasets = [sources.named_pairs(settings | {"target": each}) for each in arguments.target]
    else:
        datasets = [sources.named_pairs(settings)]
    pairs = [as_pairs(dataset) for dataset in datasets]
    count = min(map(len, pairs))  # A file may end in blank lines.
    references = [[target for _, target in each[:count]] for each in pairs]
    return [source for source, _ in pairs[0][:count]], references


def ablation_test_files(arguments: Namespace) -> Any:
    """Returns the `test` argument of `ablate`."""
    test = arguments.test_source, arguments.test_target
    if any(test) and (arguments.test or not all(test)):
        raise InputError("Give --test-source and --test-target together, or --test alone.")
    return test if any(test) else arguments.test and (arguments.test,)


def examples(arguments: Namespace, multi_label: bool | None = None) -> list[tuple]:
    """Reads labelled text. `multi_label` says whether the model gives several labels."""
    _check(arguments, bool(arguments.data), "a classifier, which needs --data")
    if None not in (multi_label, arguments.multi_label) and multi_label != arguments.multi_label:
        kind = "several labels" if multi_label else "one label"
        raise InputError(f"The model gives each text {kind}. Leave out --[no-]multi-label.")
    trained_on = _trained_on(arguments, "classifier")
    labels = "multi_label", "regression", "skip_unlabelled", "decimal"
    settings = _inherit(arguments, trained_on, "text", "label", *labels)
    if not arguments.data:
        refuse(arguments, "--data", "decimal", *TABLE)
        return sources.examples_of_split(settings, arguments.split or "test", multi_label)
    return sources.examples_in(settings, arguments.data, multi_label=multi_label)


def unlabelled(arguments: Namespace, pairs: bool) -> Unlabelled:
    """Reads the table that `classify --data` labels, by default in the training text's column."""
    if len(arguments.data) > 1:
        raise InputError("classify writes one table back, so give --data once.")
    options = {name: getattr(arguments, name) for name in ("text", "encoding", *TABLE)}
    usual = _trained_on(arguments, "classifier")["text"] if arguments.text is None else None
    return read_unlabelled(arguments.data[0], pairs, usual, **options)


def _check(arguments: Namespace, has_files: bool, needs: str) -> None:
    if has_files == bool(arguments.tfds):
        raise InputError(f"The model is {needs} or else --tfds.")
    if has_files:
        refuse(arguments, "--tfds", "split", "tfds_dir")


def refuse(arguments: Namespace, purpose: str, *names: str) -> None:
    """Raises if any of these flags was given, though it has only that purpose."""
    for name in names:
        if getattr(arguments, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for {purpose}.")


def _pair_settings(arguments: Namespace) -> dict[str, Any]:
    trained_on = _trained_on(arguments, "translator")
    if arguments.columns or arguments.languages:  # Either one replaces both.
        return _inherit(arguments, trained_on, "header")
    return _inherit(arguments, trained_on, "header", "columns", "languages")


def _trained_on(arguments: Namespace, kind: str) -> dict[str, Any]:
    config = Path(arguments.model, run_folder.CONFIG)
    # Two plain files have no layout.
    needed = not getattr(arguments, "source", None) and config.is_file()
    return parse(kind, *([config] if needed else [])).section("data")


def _inherit(arguments: Namespace, trained_on: dict[str, Any], *layout: str) -> dict[str, Any]:
    """Returns the flags. Where they leave the layout open, it is that of the training data."""
    settings = dict(vars(arguments))
    return settings | {n: trained_on[n] for n in (*layout, "tfds_dir") if settings.get(n) is None}
