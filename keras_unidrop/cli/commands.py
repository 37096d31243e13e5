"""One function for each command."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop import analysis, runs
from keras_unidrop.analysis.ablation.api import REPORT
from keras_unidrop.analysis.ablation.report import table
from keras_unidrop.analysis.display import aligned
from keras_unidrop.cli import (
    classification_commands,
    classification_flags,
    evaluation_data,
    translation_commands,
    translation_flags,
)
from keras_unidrop.cli.demo import run_demo
from keras_unidrop.cli.streams import Report, print_lines
from keras_unidrop.cli.training_flags import given_settings
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load, load_pretrained, load_run

logger = logging.getLogger(__name__)


class _Kind(NamedTuple):
    """What `evaluate` and `export` do for one kind of model, and the flags that only it takes."""

    evaluate: Callable[[Any, Namespace], Report]
    evaluate_flags: tuple[str, ...]
    export_flags: tuple[str, ...]
    prune_flags: tuple[str, ...]


_KINDS = {
    "translator": _Kind(
        translation_commands.evaluate,
        translation_flags.EVALUATE,
        translation_flags.EXPORT,
        ("encoder_layers", "decoder_layers"),
    ),
    "classifier": _Kind(
        classification_commands.evaluate,
        classification_flags.EVALUATE,
        classification_flags.EXPORT,
        ("encoder_layers",),
    ),
}

translate = translation_commands.translate
classify = classification_commands.classify


def demo(arguments: Namespace) -> None:
    """Prints the demo's report as it comes."""
    for line in run_demo(arguments.out, arguments.dataset, arguments.data_dir, arguments.minutes):
        print_lines([line])


def train(arguments: Namespace, start: Callable = runs.train) -> None:
    """Trains a translator into a run folder."""
    start(arguments.out, *_settings(arguments))
    logger.info("The run is in %s.", arguments.out)


def train_classifier(arguments: Namespace) -> None:
    """Trains a classifier into a run folder."""
    train(arguments, runs.train_classifier)


def _settings(arguments: Namespace) -> list[Any]:
    return [*(arguments.config or []), given_settings(arguments)]


def ablate(arguments: Namespace) -> None:
    """Prints each study's table."""
    sweeps = dict(arguments.sweep or [])
    if len(sweeps) < len(arguments.sweep or []):
        raise InputError("--sweep names a rate twice. Join its values, as in qkv=0.1,0.2.")
    summary = analysis.ablate(
        arguments.out,
        *_settings(arguments),
        studies=arguments.study,
        sweeps=sweeps,
        test=evaluation_data.ablation_test_files(arguments),
        **_given(arguments, "residuals", "seeds", "task", "jobs"),
    )
    for study in summary["studies"].values():
        print_lines([study["title"], *aligned(table(summary, study)), ""])
    logger.info("The report is %s.", Path(arguments.out, REPORT))


def evaluate(arguments: Namespace) -> None:
    """Prints the scores that fit the model."""
    model = load_pretrained(arguments.model, translation_flags.direction(arguments))
    model = model or load(arguments.model)
    _refuse_other_kinds_flags(arguments, model.kind, lambda kind: kind.evaluate_flags)
    scores, report = _KINDS[model.kind].evaluate(model, arguments)
    print_lines([json.dumps(scores)] if arguments.json else report)


def export(arguments: Namespace) -> None:
    """Prints the new folder."""
    model = load_pretrained(arguments.run, translation_flags.direction(arguments))
    model = model or load_run(arguments.run, "Exporting")
    _refuse_other_kinds_flags(arguments, model.kind, lambda k: k.export_flags + k.prune_flags)
    options = _given(arguments, "format", *_KINDS[model.kind].export_flags)
    if kept := _given(arguments, *_KINDS[model.kind].prune_flags):
        model = model.prune(**kept)
    print_lines([str(model.export(arguments.out, check=not arguments.no_check, **options))])


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {
        name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None
    }


def _refuse_other_kinds_flags(
    arguments: Namespace, kind: str, flags_of: Callable[[_Kind], tuple[str, ...]]
) -> None:
    own = flags_of(_KINDS[kind])
    others = [name for other in _KINDS.values() for name in flags_of(other) if name not in own]
    for name in _given(arguments, *others):
        raise InputError(f"The model is a {kind}, which takes no --{name.replace('_', '-')}.")
