"""One function for each command."""

import json
import logging
import sys
from argparse import Namespace
from typing import Any

from keras_unidrop import checks, runs
from keras_unidrop.cli.streams import arrivals, print_lines
from keras_unidrop.data import read_parallel
from keras_unidrop.data.lines import read_stream
from keras_unidrop.loading import load, load_run
from keras_unidrop.runs.demo import run_demo

logger = logging.getLogger(__name__)

_NOT_SETTINGS = ("command", "out", "config", "verbose")


def demo(arguments: Namespace) -> None:
    """Prints the demo's report as it comes."""
    for line in run_demo(arguments.out, arguments.dataset, arguments.data_dir, arguments.minutes):
        print_lines([line])


def train(arguments: Namespace) -> None:
    """Trains into a run folder."""
    flags = {key: value for key, value in vars(arguments).items() if key not in _NOT_SETTINGS}
    runs.train(arguments.out, *filter(None, [arguments.config]), flags)
    logger.info("The run is in %s.", arguments.out)


def translate(arguments: Namespace) -> None:
    """Prints a line for each line of standard input, or with --n-best a table."""
    n = checks.check_integer("--n-best", 1 if arguments.n_best is None else arguments.n_best)
    translator = load(arguments.model)
    beam_size = arguments.beam_size
    search = (
        max(n, translator.beam_size) if beam_size is None else beam_size,
        arguments.length_penalty,
    )
    # The raw stream has no lock for the reading thread to hold when the process ends.
    stream: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    done = 0
    for lines in arrivals(read_stream(stream, "standard input", arguments.encoding)):
        found = translator.n_best(lines, n, *search)
        if arguments.n_best is None:
            print_lines(ranked[0].text for ranked in found)
        else:
            numbered = enumerate(found, done + 1)
            print_lines(f"{i}\t{h.score:.4f}\t{h.text}" for i, ranked in numbered for h in ranked)
        done += len(lines)


def evaluate(arguments: Namespace) -> None:
    """Prints BLEU and chrF."""
    pairs = read_parallel(arguments.source, arguments.target, encoding=arguments.encoding)
    sources, references = zip(*pairs.as_numpy_iterator(), strict=True)
    scores = load(arguments.model).evaluate(
        sources, references, arguments.beam_size, arguments.length_penalty, arguments.tokenize
    )
    report = [
        f"BLEU {scores['bleu']:.2f}  {scores['signature']}",
        f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}",
    ]
    print_lines([json.dumps(scores)] if arguments.json else report)


def export(arguments: Namespace) -> None:
    """Prints the folder of the new version."""
    folder = load_run(arguments.run, "Exporting").export(
        arguments.out, beam_size=arguments.beam_size, length_penalty=arguments.length_penalty
    )
    print_lines([str(folder)])
