"""One function for each command."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keras_unidrop import analysis, runs
from keras_unidrop.analysis.ablation.api import REPORT
from keras_unidrop.analysis.ablation.tables import aligned, table
from keras_unidrop.cli import evaluation
from keras_unidrop.cli.demo import run_demo
from keras_unidrop.cli.streams import arrivals, print_lines
from keras_unidrop.cli.training_flags import given_settings
from keras_unidrop.data.readers.lines import read_stream
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load, load_kind, load_run
from keras_unidrop.utils import checks

logger = logging.getLogger(__name__)


class _Kind(NamedTuple):
    """What `evaluate` and `export` do for one kind of model, and the flags that only it takes."""

    evaluate: Callable[[Any, Namespace], evaluation.Report]
    evaluate_flags: tuple[str, ...]
    export_flags: tuple[str, ...]
    prune_flags: tuple[str, ...]


_SEARCH_FLAGS = ("beam_size", "length_penalty")
_KINDS = {
    "translator": _Kind(
        evaluation.evaluate_translator,
        ("source", "target", "tsv", "columns", "languages", "tokenize", *_SEARCH_FLAGS),
        ("max_source_length", "max_output_length", "quantization", *_SEARCH_FLAGS),
        ("encoder_layers", "decoder_layers"),
    ),
    "classifier": _Kind(
        evaluation.evaluate_classifier,
        ("data", "text", "label", "confusion"),
        ("max_length",),
        ("encoder_layers",),
    ),
}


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
    return [*filter(None, [arguments.config]), given_settings(arguments)]


def ablate(arguments: Namespace) -> None:
    """Prints each study's table."""
    test = arguments.test_source, arguments.test_target
    if any(test) and (arguments.test or not all(test)):
        raise InputError("Give --test-source and --test-target together, or --test alone.")
    sweeps = dict(arguments.sweep or [])
    if len(sweeps) < len(arguments.sweep or []):
        raise InputError("--sweep names a rate twice. Join its values, as in qkv=0.1,0.2.")
    summary = analysis.ablate(
        arguments.out,
        *_settings(arguments),
        studies=arguments.study,
        sweeps=sweeps,
        test=test if any(test) else arguments.test,
        **_given(arguments, "residuals", "seeds", "task", "jobs"),
    )
    for study in summary["studies"].values():
        print_lines([study["title"], *aligned(table(summary, study)), ""])
    logger.info("The report is %s.", Path(arguments.out, REPORT))


def translate(arguments: Namespace) -> None:
    """Prints a line for each line of standard input, or with --n-best a table."""
    n = checks.check_integer("--n-best", 1 if arguments.n_best is None else arguments.n_best)
    translator = load_kind(arguments.model, "translator")
    beam_size = arguments.beam_size
    search = (
        max(n, translator.beam_size) if beam_size is None else beam_size,
        arguments.length_penalty,
    )
    done = 0
    for lines in _standard_input(arguments):
        found = translator.n_best(lines, n, *search)
        if arguments.n_best is None:
            print_lines(ranked[0].text for ranked in found)
        else:
            numbered = enumerate(found, done + 1)
            print_lines(f"{i}\t{h.score:.4f}\t{h.text}" for i, ranked in numbered for h in ranked)
        done += len(lines)


def classify(arguments: Namespace) -> None:
    """Prints a label or a score for each line of standard input. A pair has a tab in its line."""
    classifier = load_kind(arguments.model, "classifier")
    labels = classifier.labels
    done = 0
    for lines in _standard_input(arguments):
        texts = (
            [_pair(line, n) for n, line in enumerate(lines, done + 1)]
            if classifier.pairs
            else lines
        )
        answers = [
            {
                "label": labels[row.argmax()],
                "probabilities": dict(zip(labels, row.tolist(), strict=True)),
            }
            if labels
            else {"score": round(float(row), 6)}
            for row in classifier.predict(texts)
        ]
        key = "label" if labels else "score"
        print_lines(
            json.dumps(answer) if arguments.json else str(answer[key]) for answer in answers
        )
        done += len(lines)


def _pair(line: str, number: int) -> list[str]:
    if line.strip() and line.count("\t") != 1:
        raise InputError(
            f"standard input, line {number}: expected two texts with one tab between them."
        )
    return line.split("\t") if line.strip() else ["", ""]


def _standard_input(arguments: Namespace) -> Iterator[list[str]]:
    # The raw stream has no lock for the reading thread to hold when the process ends.
    stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return arrivals(read_stream(stream, "standard input", arguments.encoding))


def evaluate(arguments: Namespace) -> None:
    """Prints the scores that fit the model."""
    model = load(arguments.model)
    _refuse_other_kinds_flags(arguments, model.kind, lambda kind: kind.evaluate_flags)
    scores, report = _KINDS[model.kind].evaluate(model, arguments)
    print_lines([json.dumps(scores)] if arguments.json else report)


def export(arguments: Namespace) -> None:
    """Prints the new folder."""
    model = load_run(arguments.run, "Exporting")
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
