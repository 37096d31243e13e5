"""Everything that the package needs beyond Keras's public API. Each has a test."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def without_all_reduce(optimizer: Any) -> Iterator[None]:
    """Keeps `optimizer.apply` from summing the gradients over the replicas.

    Keras clips and then sums, and has no switch for gradients that are summed already. Ours
    are, because the division by the token count and the clipping must follow the sum.
    """
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if not hasattr(inner, "_all_reduce_sum_gradients"):
        raise RuntimeError(
            "keras_unidrop cannot train on several replicas with this release of Keras, "
            "whose optimizers sum gradients in a new way. Use Keras 3.15 or 3.16."
        )
    inner._all_reduce_sum_gradients = list
    try:
        yield
    finally:
        del inner._all_reduce_sum_gradients


def mask_of(tensor: Any) -> Any:
    """Returns the Keras mask that a tensor carries, or `None`. Keras has no public accessor."""
    return getattr(tensor, "_keras_mask", None)


def backed_up_epoch(model: Any) -> int:
    """Returns the epoch that `keras.callbacks.BackupAndRestore` wants `fit` to start from."""
    return getattr(model, "_initial_epoch", None) or 0


def sublayers(layer: Any) -> list[Any]:
    """Returns the layers directly inside a layer. Only a `keras.Model` lists them publicly."""
    return layer._flatten_layers(include_self=False, recursive=False)


def learning_rate_of(optimizer: Any) -> Any:
    """Returns an optimizer's schedule or variable. `learning_rate` gives only its present value."""
    return getattr(optimizer, "inner_optimizer", optimizer)._learning_rate
