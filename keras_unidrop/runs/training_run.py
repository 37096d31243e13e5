"""A run that is kept in a folder: starting it, telling whether to resume it, and storing it."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
import yaml

from keras_unidrop.errors import DivergedError, InputError, TrainingInterrupted
from keras_unidrop.inference.loading import load
from keras_unidrop.recipe.values import Earlier, Recipe, Settings
from keras_unidrop.runs.reporting import Records
from keras_unidrop.runs.setup import Setup
from keras_unidrop.runs.tasks.base import Task
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.storage import run_folder
from keras_unidrop.storage.run_folder import locked
from keras_unidrop.training.tf_backend import replicas
from keras_unidrop.utils.files import draft_of, remove_partial, write_atomically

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
    tokenizer: Any = None,
) -> Any:
    """Trains to the end of the budget, and returns the translator or classifier that is stored.

    A new run gets `tokenizer`, or by default its task's new one.
    """
    is_chief = replicas.is_chief(strategy)
    with contextlib.ExitStack() as stack:

        def take_folder() -> bytes:
            stack.enter_context(locked(folder))
            return _open(folder, task, earlier, tokenizer).proto

        tokenizer = task.tokenizer_from(chiefs(strategy, take_folder))
        task.run_earlier_stages(StagesIn(folder / run_folder.STAGES, strategy, verbose), tokenizer)
        is_new = json.loads(chiefs(strategy, lambda: b"%d" % (not run_folder.has_weights(folder))))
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


class StagesIn(NamedTuple):
    """Trains the models that a run needs before its own, each as a run within `folder`."""

    folder: Path
    strategy: tf.distribute.Strategy
    verbose: bool

    def train(self, name: str, task: Task, tokenizer: Any = None) -> Any:
        """Trains or resumes a stage, unless it has finished. The chief gets its predictor."""
        folder, strategy = self.folder / name, self.strategy
        checkpoints = folder / run_folder.CHECKPOINTS

        def has_finished() -> bytes:
            return b"yes" * ((folder / run_folder.MODEL).exists() and not checkpoints.exists())

        if self.chiefs(has_finished):
            return load(folder) if replicas.is_chief(strategy) else None
        earlier = read_earlier(folder, task.kind, strategy)
        task.recipe = task.recipe.continuing(earlier)
        predictor = train_in(folder, task, strategy, earlier, (), self.verbose, tokenizer)
        if not replicas.is_chief(strategy):
            return None
        with draft_of(checkpoints) as to_delete:  # They go at once, however the process ends.
            checkpoints.rename(to_delete)
        return predictor

    def chiefs(self, work: Callable[[], bytes]) -> bytes:
        """See the function of this name."""
        return chiefs(self.strategy, work)


def read_earlier(folder: Path, kind: str, strategy: tf.distribute.Strategy) -> Earlier:
    """Returns what the run in this folder has settled, if there is one."""

    def read() -> bytes:
        header = run_folder.header_of(folder) or {}
        is_this_kind = "training" in header and header["kind"] == kind
        has_begun = is_this_kind and run_folder.has_results(folder)
        found = earlier_choices(header, header["training"]) if has_begun else Earlier()
        return json.dumps(found).encode()

    return Earlier(*json.loads(chiefs(strategy, read)))


def _open(folder: Path, task: Task, earlier: Earlier, tokenizer: Any) -> Any:
    """Starts the run, or checks that the folder holds this one. Returns its tokenizer."""
    recipe = task.recipe
    current = identity_of(recipe, task.input_digests())
    stored = _stored_run(folder, recipe, current)
    tokenizer = run_folder.open_tokenizer(folder) if stored else tokenizer or task.new_tokenizer()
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
    if run_folder.has_weights(folder) and not (folder / run_folder.LATEST_CHECKPOINT).exists():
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
