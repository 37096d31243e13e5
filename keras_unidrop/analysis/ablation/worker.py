"""What an ablation's processes do: look at the data, or train and score one run."""

import json
import logging
import shutil
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, cast

from keras_unidrop.analysis.ablation import cost
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.loading import load
from keras_unidrop.runs.api import prepare, start
from keras_unidrop.runs.identity import check_same, identity_of, upgraded
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.training_run import last_step, updates_per_pass
from keras_unidrop.settings.resolve import Settings, SettingsSource
from keras_unidrop.storage import run_folder

# A run may change these between two starts, but the runs of an ablation must agree in them.
_SHARED_BY_ALL_RUNS = ("steps", "epochs", "keep")
_CURVES = ("step", "loss", "val_loss")


def survey(
    kind: str,
    sources: tuple[SettingsSource, ...],
    test: tuple[str, ...],
    stored: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Reads all data. `stored` is the header of the ablation so far, whose recipe stays.

    Returns:
        The full `settings`, the header's `description`, a run's `cost`, and as `notes` what was
        logged about the data.
    """
    logger, notes = logging.getLogger("keras_unidrop"), BufferingHandler(sys.maxsize)
    logger.addHandler(notes)
    try:
        found = _survey(kind, sources, test, stored)
    finally:
        logger.removeHandler(notes)
    return {**found, "notes": [*dict.fromkeys((r.levelno, r.getMessage()) for r in notes.buffer)]}


def _survey(
    kind: str,
    sources: tuple[SettingsSource, ...],
    test: tuple[str, ...],
    stored: dict[str, Any] | None,
) -> dict[str, Any]:
    task, _ = prepare(kind, sources)
    if stored:
        task.keep_stored_recipe(upgraded(kind, stored["settings"]), stored.get("automatic"))
    task.keep_validation_unseen()
    settings, options = task.settings, task.settings["training"]
    splits = _splits(task, test)
    identity = identity_of(kind, settings, _digests(task, splits))
    identity |= {f"training.{name}": options[name] for name in _SHARED_BY_ALL_RUNS}
    del identity["seed"]
    batches, _ = task.batches(task.new_tokenizer(), None)
    per_pass = updates_per_pass(batches, options["accumulation_steps"])
    steps = cast(int, last_step(options["steps"], options["epochs"], per_pass))  # One is given.
    description = {
        "task": kind,
        "metric": task.metric,
        "scored_on": "test" if test else "validation",
        "examples": len(splits[-1]),
        "steps": steps,
        "settings": identity,
        "automatic": sorted(task.automatic),
        "plain_rates": stored.get("plain_rates", {}) if stored else task.plain_rates(),
    }
    found = cost.estimate(settings, batches, steps)
    return {"settings": settings, "description": description, "cost": found}


def run(
    kind: str, folder: Path, settings: Settings, test: tuple[str, ...], description: dict[str, Any]
) -> dict[str, Any]:
    """Trains or resumes a run, and returns its result. Only its model is kept, for the space."""
    task, strategy = prepare(kind, (settings,))
    task.keep_validation_unseen()
    splits = _splits(task, test)
    digests = _digests(task, splits)
    for name, digest in digests.items():
        if digest != description["settings"][name]:
            raise InputError(f"The {name} has changed since the ablation began.")
    checkpoints = folder / run_folder.CHECKPOINTS
    if checkpoints.exists() or not (folder / run_folder.MODEL).exists():
        start(folder, task, strategy)
    del digests["test data"]  # A run knows nothing of it.
    stored = (run_folder.header_of(folder) or {}).get("training", {})
    check_same(folder, "run", upgraded(kind, stored), identity_of(kind, settings, digests))
    history = [json.loads(line) for line in (folder / run_folder.METRICS).read_text().splitlines()]
    if history[-1]["step"] != description["steps"]:
        raise InputError(
            f"{folder} stands at step {history[-1]['step']}, and cannot be brought to step "
            f"{description['steps']}. Move it away to train it anew."
        )
    model = load(folder)
    statistics = [task.example_statistics(model, rows) for rows in splits]
    scores = [significance.score(description["metric"], own.sum(0)) for own in statistics]
    shutil.rmtree(checkpoints, ignore_errors=True)
    return {
        "validation": scores[0],
        "score": scores[-1],
        "seconds": round(history[-1]["seconds"]),
        "curves": {name: [round(record[name], 5) for record in history] for name in _CURVES},
        "terms": statistics[-1].tolist(),
    }


def _splits(task: Task, test: tuple[str, ...]) -> list[list[tuple]]:
    """Returns the validation rows, and the test rows if there are any."""
    return [task.validation_rows(), *([task.read_rows(*test)] if test else [])]


def _digests(task: Task, splits: list[list[tuple]]) -> dict[str, str | None]:
    digest = rows_digest(splits[1]) if splits[1:] else None
    return {**task.input_digests(), "test data": digest}
