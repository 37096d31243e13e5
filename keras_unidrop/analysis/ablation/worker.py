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
from keras_unidrop.recipe.values import Earlier
from keras_unidrop.runs.api import open_task
from keras_unidrop.runs.identity import check_same, earlier_choices, identity_of, with_defaults
from keras_unidrop.runs.setup import updates_per_pass
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.training_run import train_in
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import SettingsSource, parse
from keras_unidrop.storage import run_folder

# These steps after training would blur what the dropouts do, so they are off unless named.
_AFTER_TRAINING = ("training.refit_head", "training.ngrams", "training.refit_ngrams")
# A run may change these between two starts, but the runs of an ablation must agree in them.
_SHARED_BY_ALL_RUNS = ("training.steps", "training.epochs", "training.keep", *_AFTER_TRAINING)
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
    settled = stored["settings"] if stored else {}
    steps_after = {key: settled.get(key, False) for key in _AFTER_TRAINING if key in KEYS[kind]}
    earlier = earlier_choices(stored, settled) if stored else Earlier()
    task, _ = open_task(parse(kind, steps_after, *sources), earlier)
    recipe = task.recipe
    if recipe.values.get("training.refit_ngrams"):
        raise InputError("--refit-ngrams learns the held-out examples, which ablate scores.")
    splits = _splits(task, test)
    identity = identity_of(recipe, _digests(task, splits))
    identity |= {key: recipe[key] for key in _SHARED_BY_ALL_RUNS if key in KEYS[kind]}
    del identity["seed"]
    batches, _ = task.batches(task.new_tokenizer(), None)
    per_pass = updates_per_pass(batches, recipe["training.accumulation_steps"])
    steps = cast(int, recipe.last_step(per_pass))  # The budget is one of steps or epochs.
    description = {
        "task": kind,
        "metric": task.metric,
        "scored_on": "test" if test else "validation",
        "examples": len(splits[-1]),
        "steps": steps,
        "settings": identity,
        "automatic": stored["automatic"] if stored else sorted(recipe.automatic),
        "held_out_by": earlier.held_out_by,
        "plain_rates": stored["plain_rates"] if stored else task.plain_rates(),
    }
    found = cost.estimate(recipe, batches, steps)
    return {"settings": recipe, "description": description, "cost": found}


def run(
    kind: str,
    folder: Path,
    settings: dict[str, Any],
    test: tuple[str, ...],
    description: dict[str, Any],
) -> dict[str, Any]:
    """Trains or resumes a run, and returns its result. Only its model is kept, for the space."""
    earlier = Earlier(held_out_by=description["held_out_by"])
    task, strategy = open_task(parse(kind, settings), earlier)
    task.may_learn_validation = False
    splits = _splits(task, test)
    digests = _digests(task, splits)
    for name, digest in digests.items():
        if digest != description["settings"][name]:
            raise InputError(f"The {name} has changed since the ablation began.")
    checkpoints = folder / run_folder.CHECKPOINTS
    if checkpoints.exists() or not (folder / run_folder.MODEL).exists():
        train_in(folder, task, strategy, earlier)
    del digests["test data"]  # A run knows nothing of it.
    stored = (run_folder.header_of(folder) or {}).get("training", {})
    check_same(folder, "run", with_defaults(kind, stored), identity_of(task.recipe, digests))
    records = map(json.loads, (folder / run_folder.METRICS).read_text().splitlines())
    history = [record for record in records if not record.get("final")]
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
