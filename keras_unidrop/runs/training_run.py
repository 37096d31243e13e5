"""A run that is kept in a folder: starting it, telling whether to resume it, and storing it."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
import yaml

from keras_unidrop.errors import DivergedError, InputError, TrainingInterrupted
from keras_unidrop.recipe.values import Earlier, Recipe, Settings
from keras_unidrop.runs.reporting import Records
from keras_unidrop.runs.setup import Setup
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.run_folder import locked
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.utils.files import remove_partial, write_atomically

logger = logging.getLogger(__name__)

# Settings under their keys, and hashes of the input under names such as "training data".
Identity = dict[str, Any]


def chiefs(strategy: tf.distribute.Strategy, work: Callable[[], bytes]) -> bytes:
    """Lets the chief alone do some work. Every worker gets its result, or raises its refusal."""
    result, problem = b"", ""
    if replicas.is_chief(strategy):
        try:
            result = work()
        except InputError as error:
            problem = str(error)
    if shared := replicas.from_chief(strategy, problem.encode(errors="replace")):
        raise InputError(problem or shared.decode())
    return replicas.from_chief(strategy, result)


def train_in(
    folder: Path,
    task: Task,
    strategy: tf.distribute.Strategy,
    earlier: Earlier,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Any:
    """Trains to the end of the budget, and returns the translator or classifier that is stored."""
    is_chief = replicas.is_chief(strategy)
    with contextlib.ExitStack() as stack:

        def take_folder() -> bytes:
            stack.enter_context(locked(folder))
            return _open(folder, task, earlier).proto

        tokenizer = task.tokenizer_from(chiefs(strategy, take_folder))
        is_new = json.loads(chiefs(strategy, lambda: b"%d" % (not run_folder.has_results(folder))))
        cache = folder / run_folder.CACHE if is_chief else None
        setup = Setup(task, tokenizer, strategy, verbose, cache, bool(is_new))
        records = Records(folder)
        ours: list[keras.callbacks.Callback] = [records] if is_chief else []
        if is_chief and task.recipe["training.tensorboard"]:
            log_dir = str(folder / run_folder.TENSORBOARD)
            ours.append(keras.callbacks.TensorBoard(log_dir, write_graph=False))
        arguments = setup.fit_arguments(
            checkpoints=folder / run_folder.CHECKPOINTS, callbacks=[*ours, *callbacks]
        )

        def store(interrupted: bool) -> Any:
            for stage in setup.stages(interrupted):  # Each is stored before the next can fail.
                if is_chief and setup.model.progress.step:
                    run_folder.replace_predictor(folder, stage.predictor)
                    records.add_final(stage)
            return stage.predictor

        try:
            setup.model.fit(setup.train, **arguments)
        except TrainingInterrupted:
            store(interrupted=True)
            step = setup.model.progress.step
            logger.warning("Stopped at step %d and saved. The same command resumes.", step)
            raise
        except DivergedError:
            # The same command would diverge again, so this is the only chance to store a model.
            if is_chief and any((folder / run_folder.CHECKPOINTS).glob("step-*.npz")):
                store(interrupted=True)
                logger.warning("The best model so far is saved. Other settings need another --out.")
            raise
        predictor = store(interrupted=False)
        if cache:
            shutil.rmtree(cache, ignore_errors=True)
        return predictor


def _open(folder: Path, task: Task, earlier: Earlier) -> Any:
    """Starts the run, or checks that the folder holds this one. Returns its tokenizer."""
    recipe = task.recipe
    current = identity_of(recipe, task.input_digests())
    stored = _stored_run(folder, recipe, current)
    tokenizer = run_folder.open_tokenizer(folder) if stored else task.new_tokenizer()
    run_folder.start(
        folder,
        task.kind,
        tokenizer,
        stored["settings"] if stored else task.predictor_settings(),
        training=current,
        automatic=stored["automatic"] if stored else sorted(recipe.automatic),
        budget=recipe.budget,
        held_out_by=earlier.held_out_by,
    )
    remove_partial(folder)
    write_atomically(folder / run_folder.CONFIG, yaml.safe_dump(recipe.nested(), sort_keys=False))
    return tokenizer


def identity_of(settings: Settings, digests: Mapping[str, str | None]) -> Identity:
    """Returns what two commands must share to be the same run."""
    keys = [key for key, setting in KEYS[settings.kind].items() if setting.identifies_run]
    return {**{key: settings[key] for key in keys}, **digests}


def with_defaults(kind: str, stored: Identity) -> Identity:
    """Adds the settings that a stored identity does not mention, at their declared defaults."""
    return {key: each.default for key, each in KEYS[kind].items() if each.identifies_run} | stored


def earlier_choices(header: Mapping[str, Any], stored: Identity) -> Earlier:
    """Returns what the run or ablation with this header and identity has settled."""
    # A setting that may change between two starts is chosen anew each time.
    fixed = {key for keys in KEYS.values() for key, each in keys.items() if each.identifies_run}
    chosen = {key: stored[key] for key in fixed & stored.keys() & {*header["automatic"]}}
    return Earlier(chosen, header.get("budget"), header["held_out_by"])


def _stored_run(folder: Path, recipe: Recipe, identity: Identity) -> dict[str, Any] | None:
    """Returns the header of the run to resume. Raises if a new one would overwrite anything."""
    if run_folder.is_unused(folder):
        return None
    header = run_folder.header_of(folder) or {}
    if "training" not in header:
        raise InputError(f"{folder} exists and is not a training run. Choose another --out.")
    if not run_folder.has_results(folder):
        return None
    # What both commands left to the recipe is as it was, or has followed a new budget.
    left_open = recipe.automatic & {*header["automatic"]}
    exempt = {*left_open, *header.get("may_differ", ())}
    compared = {key: value for key, value in identity.items() if key not in exempt}
    check_same(folder, "run", with_defaults(recipe.kind, header["training"]), compared)
    if not (folder / run_folder.LATEST_CHECKPOINT).exists():
        raise InputError(
            f"{folder} has a model but no checkpoint to go on from. To train it further, pass it "
            "to --from and choose another --out."
        )
    return header


def check_same(folder: Path, noun: str, stored: Identity, identity: Identity) -> None:
    """Raises, naming the differences, unless the folder's identity is this one."""
    differences = [
        f"the {key}" if " " in key else f"{key} (was {stored.get(key)}, now {value})"
        for key, value in identity.items()
        if stored.get(key) != value
    ]
    if differences:
        raise InputError(
            f"{folder} holds another {noun}, which differs in {', '.join(differences)}. "
            "Nothing was changed. Choose another --out."
        )
