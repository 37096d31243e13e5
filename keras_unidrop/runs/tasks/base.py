"""What a training run needs to know of its task."""

import abc
import hashlib
import io
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from keras_unidrop import migration
from keras_unidrop.data.holdout import SeenTexts
from keras_unidrop.evaluation import significance
from keras_unidrop.inference.loading import PREDICTORS
from keras_unidrop.recipe.values import Earlier, Recipe, Request
from keras_unidrop.utils.context import collection_paused

logger = logging.getLogger(__name__)

_DIGEST_ROWS = 4096

# Returns a model's scores on the run's validation data, under names such as `val_loss`.
Validate = Callable[[Any], dict[str, float]]

# What identifies a run with unlabelled or monolingual text, beside what identifies any other.
NO_POOL = {"unlabelled or monolingual text": None, "budget of its stages": None}


class Stage(NamedTuple):
    """The translator or classifier after training, or after one of the steps that follow it.

    Attributes:
        scores: On the validation data, under names such as `val_loss`.
        note: A sentence on what the model is.
        is_scored: Whether the scores are of this very model. If not, the note says why.
    """

    predictor: Any
    scores: dict[str, float]
    note: str
    is_scored: bool = True


class EarlierStages(Protocol):
    """What trains the models that a run needs before its own. It may keep files in `folder`."""

    @property
    def folder(self) -> Path: ...

    def train(self, name: str, task: "Task", tokenizer: Any = None) -> Any:
        """Returns the stage's translator or classifier on the chief, and elsewhere `None`."""

    def chiefs(self, work: Callable[[], bytes]) -> bytes:
        """Lets the chief alone do some work, and gives every worker the result."""


class Task(abc.ABC):
    """A task with its data read and its recipe made.

    Attributes:
        kind: What the run folder's header calls its model.
        name: What `ablate` calls the task.
        metric: What an ablation scores: a key of `significance.NAMES`.
        most_test_files: How many files one set of test data may be.
        unit: What the progress bar counts.
        recipe: Every setting.
        may_learn_validation: Whether the steps after training may learn from held-out data.
    """

    kind: str
    name: str
    metric: str
    most_test_files: int
    unit: str
    recipe: Recipe
    may_learn_validation = True
    _base: Any = None  # The translator or classifier that `--from` names.

    @abc.abstractmethod
    def __init__(self, request: Request, speed: float, earlier: Earlier) -> None:
        """Reads the data and makes the recipe. `speed` is the machine's `typical_speed`."""

    def _hold_out_options(self, earlier: Earlier) -> dict[str, Any]:
        """Returns the arguments for holding out validation data."""
        if earlier.held_out_by:
            return migration.EARLIER_HOLD_OUTS[earlier.held_out_by]
        seen = self._seen_before()
        if seen is not None and not seen.is_complete:
            logger.warning(
                "The model to start from has no full record of the texts that trained it. If "
                "this data has some of them, give validation data that it has not learnt."
            )
        return {"seen": seen}

    def seen_texts(self) -> SeenTexts:
        """Returns what the model will have met."""
        before, (train, valid) = self._seen_before() or SeenTexts(), self._fingerprints()
        if learnt := int(before.find(valid)[0].sum()):
            logger.warning(
                "The model to start from has trained on %d of the %d validation texts, so their "
                "scores will be too high.",
                learnt,
                len(valid),
            )
        return before.after_training(train, valid)

    def _seen_before(self) -> SeenTexts | None:
        return self._base and (self._base.seen_texts or SeenTexts(is_complete=False))

    @abc.abstractmethod
    def _fingerprints(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of the training and of the validation data."""

    def plain_rates(self) -> dict[str, float]:
        """Returns the dropouts, besides the residual one, that stay when UniDrop is off."""
        return {}

    def run_earlier_stages(self, runner: EarlierStages, tokenizer: Any) -> None:  # noqa: B027
        """Trains the models that label the unlabelled text, if there is any."""

    def leave_out_of_pool(self, rows: list[tuple]) -> None:  # noqa: B027
        """Removes the texts of these test examples from the unlabelled ones, if there are any."""

    def training_callbacks(self, checkpoints: Path) -> list[keras.callbacks.Callback]:
        """Returns the callbacks that the training batches depend on."""
        return []

    def _first_if_clearly_better(
        self, first: Any, trained: Stage, validate: Validate
    ) -> Stage | None:
        """Returns the model of the labelled data alone, if it validates better beyond chance."""
        rows = self.validation_rows()
        both = [self.example_statistics(each, rows) for each in (first, trained.predictor)]
        alone, with_pool = (significance.score(self.metric, each.sum(0)) for each in both)
        is_better = significance.is_clearly_better(self.metric, *both)
        logger.log(
            logging.WARNING if is_better else logging.INFO,
            "The validation %s is %.1f with the pool, and %.1f from the labelled data alone.%s",
            *(significance.NAMES[self.metric], with_pool, alone),
            " That is clearly better, so the run ends with that model." * is_better,
        )
        if not is_better:
            return None
        return Stage(first, validate(first.model), "The model is that of the labelled data alone.")

    def start_model(self, model: Any, batches: tf.data.Dataset) -> None:  # noqa: B027 (optional)
        """Does what a new model needs before its first update."""

    def later_stages(self, trained: Stage, validate: Validate) -> Iterator[Stage]:
        """Yields the result of each step that follows training."""
        return iter(())

    @abc.abstractmethod
    def input_digests(self) -> dict[str, str | None]:
        """Returns hashes of what the run starts from, under names for an error message."""

    @abc.abstractmethod
    def validation_rows(self) -> list[tuple]:
        """Returns each validation example as its input and its answer, in text."""

    @abc.abstractmethod
    def read_rows(self, *files: str) -> list[tuple]:
        """Returns those of further files, which are read as the training files are."""

    @abc.abstractmethod
    def new_tokenizer(self) -> Any:
        """Returns the tokenizer for a fresh run."""

    @abc.abstractmethod
    def tokenizer_from(self, proto: bytes) -> Any:
        """Returns the tokenizer that the chief sent."""

    @abc.abstractmethod
    def new_model(self, tokenizer: Any, **arguments: Any) -> Any:
        """Returns the model at its first weights. `arguments` are those that all tasks share."""

    def loss(self) -> Any:
        """Returns the loss to compile it with."""
        return "auto"

    @abc.abstractmethod
    def batches(
        self, tokenizer: Any, cache: Path | None
    ) -> tuple[tf.data.Dataset, tf.data.Dataset]:
        """Returns the training and the validation batches."""

    @abc.abstractmethod
    def predictor_settings(self) -> dict[str, Any]:
        """Returns the keyword arguments of the translator or classifier."""

    def predictor(self, model: Any, tokenizer: Any) -> Any:
        """Returns the translator or classifier."""
        return PREDICTORS[self.kind](model, tokenizer, **self.predictor_settings())

    @abc.abstractmethod
    def example_statistics(self, predictor: Any, rows: list[tuple]) -> np.ndarray:
        """Returns a row for each example. `significance.score` makes `metric` of their sum."""

    def metric_callbacks(self, model: Any, tokenizer: Any) -> list[keras.callbacks.Callback]:
        """Returns the callbacks that add the monitored log, if `evaluate` does not give it."""
        return []


def shared_weights(runner: EarlierStages, predictor: Any) -> list[np.ndarray]:
    """Gives every worker the weights of an earlier stage's model, which only the chief has."""

    def pack() -> bytes:
        np.savez(file := io.BytesIO(), *predictor.model.get_weights())
        return file.getvalue()

    return [*np.load(io.BytesIO(runner.chiefs(pack))).values()]


def pool_digests(pools: list[list[tuple[str, ...]]], recipe: Recipe) -> dict[str, str | None]:
    """Returns `NO_POOL`'s values. With a new budget, the earlier stages would be other models."""
    texts = " ".join(rows_digest([(texts, "") for texts in pool]) for pool in pools)
    budget = [value and float(value) for value in recipe.budget.values()]
    return dict(zip(NO_POOL, (texts, str(budget)), strict=True))


def weights_digest(model: Any, stored_tokenizer: bytes) -> str:
    """Returns a hash of the model and the tokenizer that a run starts from."""
    state = hashlib.sha256(stored_tokenizer)
    for weight in model.get_weights():
        state.update(weight.tobytes())
    return state.hexdigest()


@collection_paused()
def rows_digest(rows: list[tuple]) -> str:
    """Returns a hash of examples, each one or more texts and an answer. Runs store it.

    What is hashed is a Python literal of plain tuples and strings, whatever class the rows have.
    """
    state = hashlib.sha256(b"[")
    for start in range(0, len(rows), _DIGEST_ROWS):
        plain = [
            (str(texts) if isinstance(texts, str) else tuple(map(str, texts)), str(answer))
            for texts, answer in rows[start : start + _DIGEST_ROWS]
        ]
        state.update(b", " * bool(start) + ascii(plain)[1:-1].encode())
    state.update(b"]")
    return state.hexdigest()
