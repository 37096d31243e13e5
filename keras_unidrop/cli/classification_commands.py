"""What `classify` and `evaluate` do with a classifier."""

import json
import logging
from argparse import Namespace
from typing import Any

import numpy as np

from keras_unidrop.cli import data_flags, evaluation_data
from keras_unidrop.cli.streams import Report, print_lines, standard_input
from keras_unidrop.data.table_writer import check_new, write_table
from keras_unidrop.errors import InputError
from keras_unidrop.inference.loading import load_kind

logger = logging.getLogger(__name__)


def classify(arguments: Namespace) -> None:
    """Labels the rows of a table, or the lines of standard input."""
    if bool(arguments.data) != bool(arguments.out):
        raise InputError("Give --data and --out together, or neither to label standard input.")
    if arguments.data and arguments.json:
        raise InputError("--json is for standard input.")
    if not arguments.data:
        evaluation_data.refuse(arguments, "--data", "text", *data_flags.TABLE)
    if arguments.out:
        check_new(arguments.out)
    label = _label_table if arguments.data else _label_lines
    label(load_kind(arguments.model, "classifier"), arguments)


def _label_table(classifier: Any, arguments: Namespace) -> None:
    """Writes the table with the answers beside it. A row with no text gets none."""
    table = evaluation_data.unlabelled(arguments, classifier.pairs)
    found = classifier.predict(table.texts)
    added = {"prediction": classifier._decide(found)}
    if classifier.labels is None:
        added["prediction"] = [round(score, 6) for score in added["prediction"]]
    elif not classifier.thresholds:
        added["probability"] = [round(value, 4) for value in found.max(axis=1).tolist()]
    for row in (row for row, texts in enumerate(table.texts) if not any(texts)):
        for column in added.values():
            column[row] = None
    write_table(table, arguments.out, added)
    logger.info("Wrote %s.", arguments.out)


def _label_lines(classifier: Any, arguments: Namespace) -> None:
    """Prints an answer for each line. A pair has a tab in its line."""
    done = 0
    for lines in standard_input(arguments.encoding):
        numbered = enumerate(lines, done + 1)
        texts = [_pair(line, n) for n, line in numbered] if classifier.pairs else lines
        found = classifier.predict(texts)
        answers = classifier._decide(found)
        if arguments.json:
            print_lines(
                json.dumps(_as_object(classifier, *both))
                for both in zip(answers, found, strict=True)
            )
        else:
            print_lines(_as_line(answer) for answer in answers)
        done += len(lines)


def _as_line(answer: str | list[str] | float) -> str:
    if isinstance(answer, float):
        return str(round(answer, 6))
    return answer if isinstance(answer, str) else "\t".join(answer)


def _as_object(classifier: Any, answer: Any, probabilities: np.ndarray) -> dict[str, Any]:
    if classifier.labels is None:
        return {"score": round(answer, 6)}
    return {
        "labels" if classifier.thresholds else "label": answer,
        "probabilities": dict(zip(classifier.labels, probabilities.tolist(), strict=True)),
    }


def _pair(line: str, number: int) -> list[str]:
    if line.strip() and line.count("\t") != 1:
        raise InputError(
            f"standard input, line {number}: expected two texts with one tab between them."
        )
    return line.split("\t") if line.strip() else ["", ""]


def evaluate(classifier: Any, arguments: Namespace) -> Report:
    """Returns the scores that fit its labels."""
    examples = evaluation_data.examples(arguments, multi_label=bool(classifier.thresholds))
    scores = classifier.evaluate(examples, picture=arguments.confusion)
    lines = [f"{name} {v:.4f}" for name, v in scores.items() if isinstance(v, float)]
    if arguments.per_class:
        if classifier.labels is None:
            raise InputError("The model predicts a score, so it takes no --per-class.")
        # The label comes last, where its width cannot shift the other columns.
        lines += ["", "     #  precision  recall      F1  examples  label"]
        row = "{:>6}  {precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:8}  {}"
        classes = enumerate(scores["per_class"].items(), 1)
        lines += [row.format(f"#{number}", name, **own) for number, (name, own) in classes]
    return scores, lines
