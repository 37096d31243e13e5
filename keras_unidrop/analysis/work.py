"""What an ablation's processes do: look at the data, or train and score one run."""

import hashlib
import json
import logging
import shutil
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, cast

import numpy as np

from keras_unidrop import run_folder
from keras_unidrop.analysis import cost, measures
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.errors import InputError
from keras_unidrop.loading import load
from keras_unidrop.runs import claim
from keras_unidrop.runs.classification_task import ClassificationTask
from keras_unidrop.runs.settings import Layer, Settings
from keras_unidrop.runs.starting import prepare, start
from keras_unidrop.runs.task import Task
from keras_unidrop.runs.training_run import last_step, updates_per_pass

_BINDING = ("steps", "epochs", "keep")
_CURVES = ("step", "loss", "val_loss")


def survey(kind: str, layers: tuple[Layer, ...], test: tuple[str, ...]) -> dict[str, Any]:
    """Reads all data.

    Returns:
        The full `settings`, the header's `description`, a run's `cost`, and as `notes` what was
        logged about the data.
    """
    logger, notes = logging.getLogger("keras_unidrop"), BufferingHandler(sys.maxsize)
    logger.addHandler(notes)
    try:
        found = _survey(kind, layers, test)
    finally:
        logger.removeHandler(notes)
    return {**found, "notes": [*dict.fromkeys((r.levelno, r.getMessage()) for r in notes.buffer)]}


def _survey(kind: str, layers: tuple[Layer, ...], test: tuple[str, ...]) -> dict[str, Any]:
    task, _ = prepare(kind, layers)
    settings, options = task.settings, task.settings["training"]
    splits = _splits(task, test)
    metric = "bleu"
    if isinstance(task, ClassificationTask):
        metric = "accuracy" if task.labels else "pearson"
    identity = claim.identity_of(settings, _contents(task, splits))
    identity |= {f"training.{name}": options[name] for name in _BINDING}
    del identity["seed"]
    batches, _ = task.batches(task.new_tokenizer(), None)
    per_pass = updates_per_pass(batches, options["accumulation_steps"])
    steps = cast(int, last_step(options["steps"], options["epochs"], per_pass))  # One is given.
    description = {
        "task": kind,
        "metric": metric,
        "scored_on": "test" if test else "validation",
        "examples": len(splits[-1]),
        "steps": steps,
        "settings": identity,
    }
    found = cost.estimate(settings, batches, steps)
    return {"settings": settings, "description": description, "cost": found}


def run(
    kind: str, folder: Path, settings: Settings, test: tuple[str, ...], description: dict[str, Any]
) -> dict[str, Any]:
    """Trains or resumes a run, and returns its result. Only its model is kept, for the space."""
    task, strategy = prepare(kind, (settings,))
    splits = _splits(task, test)
    contents = _contents(task, splits)
    for name, digest in contents.items():
        if digest != description["settings"][name]:
            raise InputError(f"The {name} has changed since the ablation began.")
    checkpoints = folder / run_folder.CHECKPOINTS
    if checkpoints.exists() or not (folder / run_folder.MODEL).exists():
        start(folder, task, strategy)
    stored = (run_folder.header_of(folder) or {}).get("training", {})
    claim.check_same(folder, "run", stored, claim.identity_of(settings, contents))
    history = [json.loads(line) for line in (folder / run_folder.METRICS).read_text().splitlines()]
    if history[-1]["step"] != description["steps"]:
        raise InputError(
            f"{folder} stands at step {history[-1]['step']}, and cannot be brought to step "
            f"{description['steps']}. Move it away to train it anew."
        )
    model = load(folder)
    terms = [_terms(kind, model, rows) for rows in splits]
    scores = [measures.score(description["metric"], own.sum(0)) for own in terms]
    shutil.rmtree(checkpoints, ignore_errors=True)
    return {
        "validation": scores[0],
        "score": scores[-1],
        "seconds": round(history[-1]["seconds"]),
        "curves": {name: [round(record[name], 5) for record in history] for name in _CURVES},
        "terms": terms[-1].tolist(),
    }


def _splits(task: Task, test: tuple[str, ...]) -> list[list[tuple]]:
    """Returns the validation rows, and the test rows if there are any."""
    return [task.validation_rows(), *([task.rows_in(*test)] if test else [])]


def _contents(task: Task, splits: list[list[tuple]]) -> dict[str, str | None]:
    digest = hashlib.sha256(ascii(splits[1]).encode()).hexdigest() if splits[1:] else None
    return {**task.contents(), "test data": digest}


def _terms(kind: str, model: Any, rows: list[tuple]) -> np.ndarray:
    inputs, answers = zip(*rows, strict=True)
    if kind == "translator":
        return measures.bleu_terms(model.translate(inputs), answers)
    found, truth = model.predict(inputs), encode_labels(answers, model.labels)
    if model.labels:
        return measures.accuracy_terms(found.argmax(1), truth)
    return measures.pearson_terms(found, truth)
