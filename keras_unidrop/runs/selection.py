"""Choosing a run's model among its kept checkpoints."""

import logging
from collections.abc import Sequence

import keras
import tensorflow as tf

from keras_unidrop.callbacks import Checkpoint
from keras_unidrop.training.progress import ranked

logger = logging.getLogger(__name__)


def select_weights(
    model: keras.Model,
    checkpoint: Checkpoint,
    batches: tf.data.Dataset,
    metric_callbacks: Sequence[keras.callbacks.Callback],
    margin: float | None,
) -> None:
    """Gives the model the mean of the best 1, 2, 3, 5, ... checkpoints that validates best.

    Unless `margin` is `None`, the model keeps its last weights if that mean is no more than so
    much better.
    """
    last_weights, last = model.get_weights(), checkpoint.model.progress.history[-1]
    model.compile(jit_compile=False)
    kept, monitor = checkpoint.kept(), checkpoint.monitor or "val_loss"
    trials = [{**kept[0], "count": 1}]
    for count in sorted({min(n, len(kept)) for n in (2, 3, 5, len(kept))} - {1}):
        model.set_weights(checkpoint.average_weights(count))
        results = model.evaluate(batches, verbose=0, return_dict=True)
        trials.append({"count": count, **{f"val_{name}": v for name, v in results.items()}})
        for callback in metric_callbacks:
            callback.on_epoch_end(0, trials[-1])
    best = ranked(trials, monitor, checkpoint.mode)[0]
    if margin is not None and abs(best[monitor] - last[monitor]) <= margin:
        model.set_weights(last_weights)
        logger.info("The model is that of the last step: %s %.3f.", monitor, last[monitor])
        return
    model.set_weights(checkpoint.average_weights(best["count"]))
    steps = ", ".join(map(str, sorted(record["step"] for record in kept[: best["count"]])))
    which = (
        "the checkpoint of step" if best["count"] == 1 else "the mean of the checkpoints of steps"
    )
    logger.info("The model is %s %s: %s %.3f.", which, steps, monitor, best[monitor])
