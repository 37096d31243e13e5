"""The Transformer's optimizer."""

from collections.abc import Sequence

import keras

from keras_unidrop.training.schedule import WarmupSchedule


@keras.saving.register_keras_serializable(package="keras_unidrop")
class MatrixDecayAdam(keras.optimizers.Adam):
    """Adam whose weight decay leaves out vectors, which are the biases and the norms' weights.

    It is a class because Keras does not save what `exclude_from_weight_decay` was told.
    """

    def build(self, var_list: Sequence[keras.Variable]) -> None:
        if not self.built:
            self.exclude_from_weight_decay(var_list=[v for v in var_list if len(v.shape) < 2])
        super().build(var_list)


def adam(
    peak_rate: float,
    warmup_steps: int,
    *,
    schedule: str = "inverse_sqrt",
    total_steps: int | None = None,
    warmup_share: float | None = None,
    weight_decay: float | None = None,
    decay_vectors: bool = False,
    clip_norm: float | None = None,
) -> keras.optimizers.Optimizer:
    """Returns Adam (0.9, 0.98) on a `WarmupSchedule`.

    Args:
        peak_rate: The learning rate at the end of the warm-up.
        warmup_steps: The warm-up's length in updates.
        schedule: `"inverse_sqrt"`, or `"linear"`, which falls to zero at the end of `fit`.
        total_steps: Where `"linear"` ends, for a `fit` that cannot tell it.
        warmup_share: Shortens the warm-up to this share of a `fit` whose end is known.
        weight_decay: Decoupled weight decay, as in AdamW.
        decay_vectors: Whether that also acts on biases and the norms' weights.
        clip_norm: The largest global norm of the gradient, taken after the all-reduce.
    """
    kind = MatrixDecayAdam if weight_decay and not decay_vectors else keras.optimizers.Adam
    end: dict = {"total_steps": total_steps, "warmup_share": warmup_share}
    return kind(
        WarmupSchedule(peak_rate, warmup_steps, schedule=schedule, **end),
        beta_1=0.9,
        beta_2=0.98,
        epsilon=1e-9,
        weight_decay=weight_decay or None,
        global_clipnorm=clip_norm or None,
    )
