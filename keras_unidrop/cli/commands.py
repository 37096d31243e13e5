"""One function for each command."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_unidrop import analysis, checks, runs
from keras_unidrop.analysis.ablation import REPORT
from keras_unidrop.analysis.tables import aligned, table
from keras_unidrop.base_classifier import BaseClassifier
from keras_unidrop.cli import scored_data
from keras_unidrop.cli.streams import arrivals, print_lines
from keras_unidrop.data.lines import read_stream
from keras_unidrop.data.parallel import as_pairs
from keras_unidrop.errors import InputError
from keras_unidrop.loading import load, load_kind, load_run
from keras_unidrop.runs.demo import run_demo

logger = logging.getLogger(__name__)

_TOP_LEVEL_SETTINGS = ("preset", "unidrop", "seed", "start_from", "pretrained")
_TRANSLATOR_FLAGS = (
    *("source", "target", "tsv", "columns", "languages"),
    *("beam_size", "length_penalty", "tokenize"),
)
_CLASSIFIER_FLAGS = ("data", "text", "label", "confusion")
_TRANSLATOR_EXPORT_FLAGS = (
    "beam_size",
    "length_penalty",
    "max_source_length",
    "max_output_length",
    "quantization",
)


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
    flags = {k: v for k, v in vars(arguments).items() if "." in k or k in _TOP_LEVEL_SETTINGS}
    return [*filter(None, [arguments.config]), flags]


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
    if isinstance(model, BaseClassifier):
        _refuse(arguments, "classifier", *_TRANSLATOR_FLAGS)
        scores = model.evaluate(scored_data.examples(arguments), picture=arguments.confusion)
        report = [
            f"{name} {value:.4f}" for name, value in scores.items() if isinstance(value, float)
        ]
    else:
        pairs = scored_data.pairs(arguments)
        _refuse(arguments, "translator", *_CLASSIFIER_FLAGS)
        sources, references = zip(*as_pairs(pairs), strict=True)
        search = arguments.beam_size, arguments.length_penalty
        scores = model.evaluate(sources, references, *search, arguments.tokenize or "13a")
        report = [
            f"BLEU {scores['bleu']:.2f}  {scores['signature']}",
            f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}",
        ]
    print_lines([json.dumps(scores)] if arguments.json else report)


def export(arguments: Namespace) -> None:
    """Prints the new folder."""
    model = load_run(arguments.run, "Exporting")
    if isinstance(model, BaseClassifier):
        _refuse(arguments, "classifier", "decoder_layers", *_TRANSLATOR_EXPORT_FLAGS)
        if arguments.format != "saved_model":
            raise InputError(f"The model is a classifier. {arguments.format} is for translators.")
        options = _given(arguments, "max_length")
    else:
        _refuse(arguments, "translator", "max_length")
        options = _given(arguments, "format", *_TRANSLATOR_EXPORT_FLAGS)
    if kept := _given(arguments, "encoder_layers", "decoder_layers"):
        model = model.prune(**kept)
    print_lines([str(model.export(arguments.out, check=not arguments.no_check, **options))])


def _given(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {
        name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None
    }


def _refuse(arguments: Namespace, kind: str, *names: str) -> None:
    for name in _given(arguments, *names):
        raise InputError(f"The model is a {kind}, which takes no --{name.replace('_', '-')}.")
