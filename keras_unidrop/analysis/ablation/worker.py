"""What an ablation's processes do: survey the data and the cost, or train and score one run."""

import json
import shutil
import sys
import time
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf

from keras_unidrop.data.pair_chunks import without_autotuning
from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.loading import load
from keras_unidrop.recipe.presets import count_weights, operations_per_token
from keras_unidrop.recipe.values import Earlier, Settings
from keras_unidrop.runs.api import open_task
from keras_unidrop.runs.setup import updates_per_pass
from keras_unidrop.runs.tasks.base import Task, rows_digest
from keras_unidrop.runs.training_run import (
    check_same,
    earlier_choices,
    identity_of,
    train_in,
    with_defaults,
)
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.settings.parse import SettingsSource, parse
from keras_unidrop.storage import run_folder
from keras_unidrop.utils import machine
from keras_unidrop.utils.context import logging_to

# These steps after training would blur what the dropouts do, so they are off unless named.
_AFTER_TRAINING = ("training.refit_head", "training.ngrams", "training.refit_ngrams")
# A run may change these between two starts, but the runs of an ablation must agree in them.
_SHARED_BY_ALL_RUNS = ("training.steps", "training.epochs", "training.keep", *_AFTER_TRAINING)
_CURVES = ("step", "loss", "val_loss")

OVERHEAD_SECONDS = 60  # Starting, compiling and scoring.
_SHARE_OF_PEAK = 0.4  # What a training step reaches of the rate of large matrix products.
_BASE_BYTES, _BYTES_PER_PARAMETER = 2.5e9, 40
_SAMPLED_BATCHES = 16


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
    notes = BufferingHandler(sys.maxsize)
    with logging_to(notes):
        settled = stored["settings"] if stored else {}
        steps_after = {key: settled.get(key, False) for key in _AFTER_TRAINING if key in KEYS[kind]}
        earlier = (
            earlier_choices(stored, settled) if stored and stored["task"] == kind else Earlier()
        )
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
    found = _estimate_cost(recipe, batches, steps)
    logged = [*dict.fromkeys((record.levelno, record.getMessage()) for record in notes.buffer)]
    return {"settings": recipe, "description": description, "cost": found, "notes": logged}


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
        if digest != description["settings"].get(name):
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
    """Returns the validation rows, and any test rows, which the task then keeps out of its pool."""
    if not test:
        return [task.validation_rows()]
    task.leave_out_of_pool(rows := task.read_rows(*test))
    return [task.validation_rows(), rows]


def _digests(task: Task, splits: list[list[tuple]]) -> dict[str, str | None]:
    digest = rows_digest(splits[1]) if splits[1:] else None
    return {**task.input_digests(), "test data": digest}


class Cost(NamedTuple):
    """A run's training time with the whole machine to itself, and how many runs fit at once."""

    seconds: float
    most_at_once: int


def _estimate_cost(settings: Settings, batches: tf.data.Dataset, steps: int) -> Cost:
    """Guesses a run's time and memory, from the model's size and the machine's measured speed."""
    size = settings.section("model")
    weights = count_weights(size, settings["data.vocabulary_size"])
    batches = getattr(batches, "before_labelling", batches)  # Self-training has no teacher yet.
    positions = np.mean(
        [
            np.mean([ids.size for ids in inputs.values() if ids.ndim == 2])
            for inputs, *_ in without_autotuning(batches.take(_SAMPLED_BATCHES)).as_numpy_iterator()
        ]
    )
    passes = settings["training.accumulation_steps"] * steps
    operations = operations_per_token(size, settings["data.vocabulary_size"]) * positions * passes
    needed = _BASE_BYTES + _BYTES_PER_PARAMETER * weights
    fitting = int(min(machine.total_memory() / needed, machine.container_limit("cpu.max")))
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    return Cost(
        float(operations / (_SHARE_OF_PEAK * _peak_speed())), 1 if has_gpu else max(1, fitting)
    )


def _peak_speed(side: int = 1024) -> float:
    matrix, times = tf.ones((side, side)), []
    for _ in range(8):
        start = time.perf_counter()
        float(tf.matmul(matrix, matrix)[0, 0])
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)
