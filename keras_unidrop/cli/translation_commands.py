"""What `translate` and `evaluate` do with a translator."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from keras_unidrop.cli import evaluation_data
from keras_unidrop.cli.streams import Report, print_lines, standard_input
from keras_unidrop.cli.translation_flags import SAMPLING, direction
from keras_unidrop.errors import InputError
from keras_unidrop.inference.base_translator import MAX_BEAM_SIZE
from keras_unidrop.inference.loading import load_kind, load_pretrained
from keras_unidrop.inference.text import as_lines, as_requests
from keras_unidrop.utils import checks


def translate(arguments: Namespace) -> None:
    """Prints a line for each line of standard input, or with --n-best a table."""
    unused = ("n_best", "beam_size", "length_penalty") if arguments.sample else SAMPLING
    for name in unused:
        if getattr(arguments, name) is not None:
            relation = "is for beam search, not for" if arguments.sample else "needs"
            raise InputError(f"--{name.replace('_', '-')} {relation} --sample.")
    (_sample if arguments.sample else _search)(arguments)


def _open(arguments: Namespace) -> Any:
    pretrained = load_pretrained(arguments.model, direction(arguments))
    return pretrained or load_kind(arguments.model, "translator")


def _input_lines(arguments: Namespace) -> Iterator[tuple[int, list[str]]]:
    """Yields groups of lines with the number of their first, so that an error can name its line."""
    first = 1
    for lines in standard_input(arguments.encoding):
        for (request,) in as_requests(lines, first_line=first):
            yield first, as_lines(request.numpy())
            first += len(request)


def _sample(arguments: Namespace) -> None:
    options = {name: getattr(arguments, name) for name in (*SAMPLING, "split_sentences")}
    translator = _open(arguments)
    draw = translator._sampler(**{name: v for name, v in options.items() if v is not None})
    for _, lines in _input_lines(arguments):
        print_lines(draw(lines))


def _search(arguments: Namespace) -> None:
    n = 1 if arguments.n_best is None else arguments.n_best
    checks.check_integer("--n-best", n, maximum=MAX_BEAM_SIZE)
    translator = _open(arguments)
    beam_size = arguments.beam_size
    search = (
        max(n, translator.beam_size) if beam_size is None else beam_size,
        arguments.length_penalty,
    )
    for first, lines in _input_lines(arguments):
        found = translator.n_best(lines, n, *search, split_sentences=arguments.split_sentences)
        if arguments.n_best is None:
            print_lines(ranked[0].text for ranked in found)
        else:
            numbered = enumerate(found, first)
            print_lines(f"{i}\t{h.score:.4f}\t{h.text}" for i, ranked in numbered for h in ranked)


def evaluate(translator: Any, arguments: Namespace) -> Report:
    """Returns BLEU and chrF."""
    texts, references = evaluation_data.sources_and_references(arguments)
    search = arguments.beam_size, arguments.length_penalty
    scores = translator.evaluate(
        texts, references, *search, arguments.tokenize, split_sentences=arguments.split_sentences
    )
    return scores, [
        f"BLEU {scores['bleu']:.2f}  {scores['signature']}",
        f"chrF {scores['chrf']:.2f}  {scores['chrf_signature']}",
    ]
