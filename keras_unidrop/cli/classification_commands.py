"""What `classify` and `evaluate` do with a classifier."""

import json
from argparse import Namespace
from typing import Any

from keras_unidrop.cli import evaluation_data
from keras_unidrop.cli.streams import Report, print_lines, standard_input
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load_kind


def classify(arguments: Namespace) -> None:
    """Prints a label or a score for each line of standard input. A pair has a tab in its line."""
    classifier = load_kind(arguments.model, "classifier")
    labels = classifier.labels
    done = 0
    for lines in standard_input(arguments.encoding):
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


def evaluate(classifier: Any, arguments: Namespace) -> Report:
    """Returns the scores that fit its labels."""
    scores = classifier.evaluate(evaluation_data.examples(arguments), picture=arguments.confusion)
    return scores, [f"{name} {v:.4f}" for name, v in scores.items() if isinstance(v, float)]
