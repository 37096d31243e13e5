"""The Transformer's optimizer."""

import keras

from keras_unidrop.training.schedule import WarmupSchedule


def adam(
    peak_rate: float,
    warmup_steps: int,
    *,
    schedule: str = "inverse_sqrt",
    total_steps: int | None = None,
    weight_decay: float | None = None,
    clip_norm: float | None = None,
) -> keras.optimizers.Optimizer:
    """Returns Adam (0.9, 0.98) on a `WarmupSchedule`.

    Args:
        peak_rate: The learning rate at the end of the warm-up.
        warmup_steps: The warm-up's length in updates.
        schedule: `"inverse_sqrt"`, or `"linear"`, which falls to zero at the end of `fit`.
        total_steps: Where `"linear"` ends, for a `fit` that cannot tell it.
        weight_decay: Decoupled weight decay, as in AdamW.
        clip_norm: The largest global norm of the gradient, taken after the all-reduce.
    """
    return keras.optimizers.Adam(
        WarmupSchedule(peak_rate, warmup_steps, schedule=schedule, total_steps=total_steps),
        beta_1=0.9,
        beta_2=0.98,
        epsilon=1e-9,
        weight_decay=weight_decay or None,
        global_clipnorm=clip_norm or None,
    )
