"""One run, from settings to a run folder, by way of the public pipeline, `fit` and callbacks."""

import contextlib
import importlib.util
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
import yaml

from keras_unidrop import callbacks as our_callbacks
from keras_unidrop import run_folder
from keras_unidrop.config import UniDropConfig
from keras_unidrop.data import Tokenizer, translation_dataset
from keras_unidrop.data.tokenized import digest
from keras_unidrop.errors import InputError, MissingExtraError, TrainingInterrupted
from keras_unidrop.files import PathLike, remove_partial, write_atomically
from keras_unidrop.loading import load_run
from keras_unidrop.models.transformer import Transformer, plain_copy
from keras_unidrop.runs import claim, fine_tuning
from keras_unidrop.runs.progress_bar import ProgressBar
from keras_unidrop.runs.records import Records
from keras_unidrop.runs.selection import select_weights
from keras_unidrop.runs.settings import BUDGETS, Layer, Settings, resolve
from keras_unidrop.runs.sources import read_pairs
from keras_unidrop.training import TokenCrossEntropy, adam, find_strategy, replicas
from keras_unidrop.translator import Translator

logger = logging.getLogger(__name__)

# With no budget, a run goes on until validation stops improving.
_DEFAULT_EPOCHS = 100
_DEFAULT_PATIENCE = 10
_VALIDATION_STEPS = (100, 1000)


def train(
    out: PathLike,
    *settings: Layer,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Translator:
    """Trains a translator into a run folder, or resumes the run that is there.

    Args:
        out: The run folder.
        *settings: Mappings and YAML files, laid over their preset with later ones on top.
        callbacks: Further callbacks for `fit`.
        verbose: Whether to show progress on standard error.

    Returns:
        The run's translator. On a worker other than the chief, it has the last step's weights.

    Example:

    ```python
    data = {"source": "train.de", "target": "train.en"}
    translator = ud.runs.train("run", {"data": data, "training": {"minutes": 20}})
    ```
    """
    resolved = resolve(*settings)
    if resolved["training"]["tensorboard"] and not importlib.util.find_spec("tensorboard"):
        raise MissingExtraError("Writing TensorBoard logs", "tensorboard")
    strategy = find_strategy(resolved["training"]["devices"])
    base = None
    if resolved["start_from"]:
        base = load_run(resolved["start_from"], "Fine-tuning")
        resolved = fine_tuning.resolve_over(base, settings)
    with contextlib.ExitStack() as stack:
        run = _Run(Path(out), resolved, strategy, base, stack)
        return run.train([*callbacks], verbose)


class _Run:
    """A run that holds its folder and has its data, tokenizer and model ready."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        strategy: tf.distribute.Strategy,
        base: Translator | None,
        stack: contextlib.ExitStack,
    ) -> None:
        self._folder = folder
        self._settings = settings
        self._options = settings["training"]
        self._strategy = strategy
        self._is_chief = replicas.is_chief(strategy)
        self._rates = UniDropConfig(**settings["unidrop"])
        pairs, self._valid_pairs = read_pairs(settings["data"])
        self._tokenizer = self._share_tokenizer(pairs, base, stack)
        self._model = self._build_model(base)
        cache = folder / run_folder.CACHE if self._is_chief else None
        self._train = self._batches(pairs, unidrop=self._rates, cache_dir=cache)
        self._valid = self._batches(self._valid_pairs, shuffle=False, cache_dir=cache)

    def _share_tokenizer(
        self, pairs: tf.data.Dataset, base: Translator | None, stack: contextlib.ExitStack
    ) -> Tokenizer:
        """Lets the chief take the folder. The other workers get its tokenizer, or its refusal."""
        proto, problem = b"", ""
        if self._is_chief:
            try:
                stack.enter_context(claim.locked(self._folder))
                proto = self._open_folder(pairs, base).proto
            except InputError as error:
                problem = str(error)
        if shared := replicas.from_chief(self._strategy, problem.encode(errors="replace")):
            raise InputError(problem or shared.decode())
        return Tokenizer(replicas.from_chief(self._strategy, proto))

    def _open_folder(self, pairs: tf.data.Dataset, base: Translator | None) -> Tokenizer:
        folder, settings = self._folder, self._settings
        contents = {
            "training data": digest(pairs),
            "validation data": digest(self._valid_pairs),
            "model it starts from": fine_tuning.weights_digest(base) if base else None,
        }
        identity = claim.identity_of(settings, contents)
        if claim.holds_this_run(folder, identity):
            tokenizer = Tokenizer.load(folder / run_folder.TOKENIZER)
        else:
            size = settings["data"]["vocabulary_size"]
            tokenizer = base.tokenizer if base else Tokenizer.train(pairs, size)
            longest = max(settings["data"]["max_length"] or 0, 256)
            run_folder.write_header(folder, {"max_source_length": longest}, training=identity)
            tokenizer.save(folder / run_folder.TOKENIZER)
        remove_partial(folder)
        write_atomically(folder / run_folder.CONFIG, yaml.safe_dump(settings, sort_keys=False))
        return tokenizer

    def _build_model(self, base: Translator | None) -> Transformer:
        options = self._options
        blanks_words = self._rates.blanks_tokens and self._rates.whole_words
        with self._strategy.scope():
            model = Transformer.from_preset(
                self._settings["preset"],
                self._tokenizer.vocabulary_size,
                unidrop=self._rates,
                word_start_ids=self._tokenizer.word_start_ids if blanks_words else None,
                seed=self._settings["seed"],
                dtype=options["precision"],
                **self._settings["model"],
            )
            names = ("peak_rate", "warmup_steps", "weight_decay", "clip_norm")
            model.compile(
                adam(**{name: options[name] for name in names}),
                TokenCrossEntropy(options["label_smoothing"]),
                accumulation_steps=options["accumulation_steps"],
            )
        if base is not None:
            model.set_weights(base.model.get_weights())
        logger.info(
            "Model: %s, %s parameters, %d subwords, %d replica(s).",
            self._settings["preset"],
            f"{model.count_params():,}",
            self._tokenizer.vocabulary_size,
            self._strategy.num_replicas_in_sync,
        )
        return model

    def _batches(self, pairs: tf.data.Dataset, **options: Any) -> tf.data.Dataset:
        return translation_dataset(
            pairs,
            self._tokenizer,
            batch_tokens=self._options["batch_tokens"],
            max_length=self._settings["data"]["max_length"],
            pack=self._settings["data"]["pack"],
            seed=self._settings["seed"],
            **options,
        )

    def train(self, callbacks: list[keras.callbacks.Callback], verbose: bool) -> Translator:
        """Runs `fit` to the end of the budget and writes the model."""
        options = self._options
        per_pass = -(-len(self._train) // options["accumulation_steps"])
        fewest, most = _VALIDATION_STEPS
        interval = options["validate_every"] or min(-(-fewest // per_pass) * per_pass, most)
        checkpoint = our_callbacks.Checkpoint(
            self._folder / run_folder.CHECKPOINTS,
            every_steps=options["checkpoint_steps"],
            every_minutes=options["checkpoint_minutes"],
            keep=options["keep"],
            monitor=options["monitor"],
        )
        try:
            self._model.fit(
                self._train,
                validation_data=self._valid,
                steps_per_epoch=interval,
                epochs=2**31,  # The budget ends the run.
                callbacks=[*self._callbacks(per_pass, verbose), checkpoint, *callbacks],
                verbose=0,
            )
        except TrainingInterrupted:
            self._finish(checkpoint, interrupted=True)
            step = self._model.progress.step  # type: ignore[union-attr]
            logger.warning("Stopped at step %d and saved. The same command resumes.", step)
            raise
        return self._finish(checkpoint, interrupted=False)

    def _callbacks(self, steps_per_pass: int, verbose: bool) -> list[keras.callbacks.Callback]:
        options = self._options
        epochs, patience = options["epochs"], options["patience"]
        if not any(options[name] for name in BUDGETS):
            epochs, patience = _DEFAULT_EPOCHS, patience or _DEFAULT_PATIENCE
        limits = [n for n in (options["steps"], epochs and epochs * steps_per_pass) if n]
        budget = {"steps": min(limits, default=None), "minutes": options["minutes"]}
        chosen: list[keras.callbacks.Callback] = [our_callbacks.Budget(**budget)]
        if options["monitor"] == "val_bleu":
            translator = Translator(self._model, self._tokenizer)
            chosen.append(our_callbacks.ValidationBleu(translator, self._valid_pairs))
        if patience:
            chosen.append(our_callbacks.EarlyStopping(options["monitor"], patience=patience))
        if self._is_chief:
            chosen.append(Records(self._folder))
            if verbose:
                chosen.append(ProgressBar(**budget))
            if options["tensorboard"]:
                log_dir = str(self._folder / run_folder.TENSORBOARD)
                chosen.append(keras.callbacks.TensorBoard(log_dir, write_graph=False))
        return chosen

    def _finish(self, checkpoint: our_callbacks.Checkpoint, interrupted: bool) -> Translator:
        translator = Translator(plain_copy(self._model), self._tokenizer)
        if not self._is_chief:
            return translator
        if checkpoint.kept() and interrupted:  # A scheduler may not wait for more validation.
            translator.model.set_weights(checkpoint.best_weights())
        elif checkpoint.kept():
            select_weights(translator, checkpoint, self._valid, self._valid_pairs)
        if self._model.progress and self._model.progress.step:
            run_folder.write_model(self._folder, plain_copy(translator.model))
        if interrupted:
            return translator
        shutil.rmtree(self._folder / run_folder.CACHE, ignore_errors=True)
        return load_run(self._folder, "Training")
