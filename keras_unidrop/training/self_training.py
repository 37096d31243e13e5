"""Self-training: a classifier learns, under noise, the labels that it gives without noise."""

import hashlib
import warnings
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_unidrop.errors import InputError
from keras_unidrop.evaluation import significance
from keras_unidrop.training.loss import ClassCrossEntropy
from keras_unidrop.utils import checks

_TEMPERATURE = 0.5
_STEPS_IN_A_ROUND, _BATCH_SIZE = 150, 32


def soft_labels(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """Returns the probabilities to learn, which for classes are surer than the model's own.

    Several labels are not sharpened, as each is rare, and so would fade away. No class is held to
    a share, as the unlabelled texts' shares are unknown.
    """
    from scipy import special  # It is slow to import.

    logits = logits.astype("float32")
    return special.expit(logits) if multi_label else special.softmax(logits / _TEMPERATURE, -1)


def self_train(
    model: keras.Model,
    train: tuple,
    unlabelled: Any,
    *,
    validation_data: tuple,
    rounds: int = 4,
    labelled_share: float = 0.15,
    seed: int = 0,
    **fit_arguments: Any,
) -> dict[str, list[float]]:
    """Trains a fitted classifier further on unlabelled inputs, in place and with its own `fit`.

    In each round the model labels a sample of them without noise, and then makes up to 150 updates
    on those and the labelled examples. What it gains comes from its dropouts, so call `apply`
    first. If it validated clearly better before, it gets those weights back, and says so.

    Args:
        model: A model on any backend, compiled with one cross-entropy.
        train: The labelled arrays, `(x, y)` or `(x, y, sample_weight)`.
        unlabelled: Arrays like `x`. A `numpy.memmap` is read only in part.
        validation_data: Arrays, `(x, y)`. Its inputs are left out of `unlabelled`.
        rounds: How often to label and to train.
        labelled_share: The labelled examples' share of a round.
        seed: Decides the samples.
        **fit_arguments: For `fit`, such as `batch_size` or `verbose`.

    Returns:
        What `fit` logs, with a value for each round.

    Example:

    ```python
    ids = keras.Input((4,), dtype="int32")
    x = keras.layers.Embedding(20, 8)(ids)
    x = x + keras.layers.MultiHeadAttention(2, 4)(x, x)
    model = keras.Model(ids, keras.layers.Dense(2, "softmax")(x[:, 0]))
    model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    inputs = keras.random.randint((16, 4), 1, 20)
    train, valid = (inputs[:2], inputs[:2, 0] % 2), (inputs[2:4], inputs[2:4, 0] % 2)
    model.fit(*train)

    ud.apply(model, {"qkv": 0.1, "activation": 0, "encoder_layer": 0, "data_mode": "blank"})
    ud.self_train(model, train, inputs[4:], validation_data=valid, rounds=1)
    ```
    """
    rounds = checks.check_integer("rounds", rounds)
    if not checks.check_rate("labelled_share", labelled_share):
        raise InputError("`labelled_share` must be above 0.")
    for name in fit_arguments.keys() & {"epochs", "initial_epoch", "steps_per_epoch", "x", "y"}:
        raise InputError(f"`{name}` is not for self-training, whose length is `rounds`.")
    generator = np.random.default_rng(checks.check_integer("seed", seed, minimum=0))
    x, y, weights = _arrays("train", train)
    valid_x, valid_y, _ = _arrays("validation_data", validation_data)
    batch_size = fit_arguments.get("batch_size") or _BATCH_SIZE
    teacher = _Teacher(model, y, batch_size)
    size = _STEPS_IN_A_ROUND * batch_size
    samples = _samples(unlabelled, x, valid_x, int(size * (1 - labelled_share)), generator)

    before, weights_before = teacher.statistics(valid_x, valid_y), model.get_weights()
    history: dict[str, list[float]] = {}
    for number, pool in zip(range(rounds), samples, strict=False):
        count = max(1, round(_rows(pool) * labelled_share / (1 - labelled_share)))
        chosen = np.resize(generator.permutation(len(y)), count)
        inputs = keras.tree.map_structure(lambda a, b, i=chosen: np.concatenate([a[i], b]), x, pool)
        labels = np.concatenate([y[chosen], teacher.labels(pool, generator)])
        options = {"epochs": number + 1, "initial_epoch": number, **fit_arguments}
        if weights is not None:
            options["sample_weight"] = np.append(weights[chosen], [weights.mean()] * _rows(pool))
        logs = model.fit(inputs, labels, validation_data=validation_data, **options).history
        history = {name: history.get(name, []) + values for name, values in logs.items()}
        if model.stop_training:
            break
    after = teacher.statistics(valid_x, valid_y)
    if significance.is_clearly_better(teacher.metric, before, after):
        model.set_weights(weights_before)
        warnings.warn(
            f"'{model.name}' validated clearly better before self-training, and has those weights "
            "again.",
            stacklevel=2,
        )
    return history


class _Teacher:
    """Reads a compiled model's outputs, and writes labels in the form of the user's `y`."""

    def __init__(self, model: keras.Model, y: np.ndarray, batch_size: int) -> None:
        if not (isinstance(model, keras.Model) and model.compiled):
            raise InputError("`model` must be a compiled Keras model that has been fitted.")
        loss = None if isinstance(model.loss, dict | list | tuple) else keras.losses.get(model.loss)
        name = getattr(loss, "__name__", type(loss).__name__).lower().replace("_", "")
        if "crossentropy" not in name or y.ndim > 2:
            raise InputError(
                "Self-training is for a classifier with one output, whose loss is a cross-entropy. "
                f"Received: loss={model.loss!r}, and labels of the shape {y.shape}"
            )
        if not float(keras.ops.convert_to_numpy(model.optimizer.learning_rate)):
            raise InputError("The learning rate has fallen to 0. Compile the model anew.")
        self._model, self._y, self._batch_size = model, y, batch_size
        self._is_binary = "binary" in name
        config = loss.get_config() if isinstance(loss, keras.losses.Loss) else {}
        self._has_logits = isinstance(loss, ClassCrossEntropy) or config.get("from_logits", False)
        self.metric = "micro_f1" if self._is_binary and y[0].size > 1 else "accuracy"

    def _logits(self, x: Any) -> np.ndarray:
        outputs = np.asarray(self._model.predict(x, self._batch_size, verbose=0), "float64")
        if outputs.ndim != 2:
            raise InputError(
                "Self-training is for a classifier of whole inputs, but the outputs have the shape "
                f"{outputs.shape}."
            )
        if self._has_logits:
            return outputs
        outputs = np.clip(outputs, 1e-30, 1 - 1e-9)
        return np.log(outputs / (1 - outputs) if self._is_binary else outputs)

    def labels(self, x: Any, generator: np.random.Generator) -> np.ndarray:
        """A loss that takes classes' numbers gets draws, which on average teach the same."""
        logits = self._logits(x)
        if self._is_binary:
            is_one_choice = self.metric == "accuracy"
            found = soft_labels(logits / (_TEMPERATURE if is_one_choice else 1), multi_label=True)
        else:
            found = soft_labels(logits, multi_label=False)
        if found[0].size != self._y[0].size:
            found = np.argmax(logits / _TEMPERATURE + generator.gumbel(size=logits.shape), -1)
            found = found.astype(self._y.dtype)
        return found.reshape(len(found), *self._y.shape[1:])

    def statistics(self, x: Any, y: np.ndarray) -> np.ndarray:
        """Returns a row for each example, as `significance` takes them."""
        logits, y = self._logits(x), y.reshape(len(y), -1)
        if not self._is_binary:
            truth = y.argmax(1) if y.shape[1] > 1 else y[:, 0]
            return significance.accuracy_statistics(logits.argmax(1), truth)
        given, true = logits.reshape(y.shape) > 0, y > 0.5
        if self.metric == "accuracy":
            return significance.accuracy_statistics(given[:, 0], true[:, 0])
        return np.stack([2 * (given & true).sum(1), given.sum(1) + true.sum(1) + 1e-9], axis=1)


def _arrays(name: str, data: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
    is_whole = isinstance(data, tuple | list) and len(data) in (2, 3)
    if not (is_whole and all(hasattr(part, "__array__") for part in keras.tree.flatten(data))):
        raise InputError(f"`{name}` must be arrays, as (x, y). Received: {type(data).__name__}")
    return keras.utils.unpack_x_y_sample_weight(keras.tree.map_structure(_as_array, tuple(data)))


def _as_array(part: Any) -> np.ndarray:
    array = keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else np.asanyarray(part)
    return array.astype(object) if array.dtype.kind == "U" else array  # `fit` takes text only so.


def _rows(inputs: Any) -> int:
    return len(keras.tree.flatten(inputs)[0])


def _keys(inputs: Any) -> list[str]:
    """Returns what tells whether two rows are the same input."""
    parts = (part.tolist() for part in keras.tree.flatten(inputs))
    return [hashlib.sha256(repr(row).encode()).hexdigest() for row in zip(*parts, strict=True)]


def _samples(
    unlabelled: Any, x: Any, valid_x: Any, size: int, generator: np.random.Generator
) -> Iterator[Any]:
    """Yields samples of the unlabelled rows, with the types of `x`, less the validation rows."""
    is_listed = not keras.tree.is_nested(x) and isinstance(unlabelled, list)
    given = keras.tree.flatten(np.array(unlabelled) if is_listed else unlabelled)
    shapes = [[np.shape(part)[1:] for part in parts] for parts in (given, keras.tree.flatten(x))]
    if shapes[0] != shapes[1] or not all(hasattr(part, "__array__") for part in given):
        raise InputError(
            f"`unlabelled` must be arrays like `x`, whose rows have the shapes {shapes[1]}."
        )
    pool = keras.tree.pack_sequence_as(x, [*map(_as_array, given)])

    def like_x(inputs: Any, rows: Any) -> Any:
        parts = zip(keras.tree.flatten(inputs), keras.tree.flatten(x), strict=True)
        return keras.tree.pack_sequence_as(x, [np.asarray(a[rows], b.dtype) for a, b in parts])

    held_out = set(_keys(like_x(valid_x, slice(None))))
    while True:
        rows = np.sort(generator.choice(_rows(pool), min(size, _rows(pool)), replace=False))
        sample = like_x(pool, rows)
        is_new = np.array([key not in held_out for key in _keys(sample)], bool)
        if not is_new.any():
            raise InputError("`unlabelled` has no inputs but those of `validation_data`.")
        yield like_x(sample, is_new)
