"""Choosing a run's model among its kept checkpoints."""

import logging

import tensorflow as tf

from keras_unidrop.callbacks import Checkpoint, ValidationBleu
from keras_unidrop.translator import Translator

logger = logging.getLogger(__name__)


def select_weights(
    translator: Translator, checkpoint: Checkpoint, batches: tf.data.Dataset, pairs: tf.data.Dataset
) -> None:
    """Gives the translator the mean of the best 1, 2, 3, 5, ... checkpoints that validates best."""
    model = translator.model
    model.compile(jit_compile=False)
    by_bleu = checkpoint.monitor == "val_bleu"
    bleu = ValidationBleu(translator, pairs)
    kept = checkpoint.kept()
    scores = {1: kept[0][checkpoint.monitor or "val_loss"]}
    for count in sorted({min(n, len(kept)) for n in (2, 3, 5, len(kept))} - {1}):
        model.set_weights(checkpoint.average_weights(count))
        scores[count] = bleu.score() if by_bleu else model.evaluate(batches, verbose=0)
    best = (max if by_bleu else min)(scores, key=scores.__getitem__)
    model.set_weights(checkpoint.average_weights(best))
    steps = ", ".join(str(step) for step in sorted(record["step"] for record in kept[:best]))
    which = "the checkpoint of step" if best == 1 else "the mean of the checkpoints of steps"
    logger.info("The model is %s %s: %s %.3f.", which, steps, checkpoint.monitor, scores[best])
