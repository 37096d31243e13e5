"""All that we need beyond the public API of Keras. Each has a test."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

# Keras looks these up on the instance each time that it runs a layer.
CALL_METHODS = ("call", "quantized_call")


@contextlib.contextmanager
def as_one_replica(
    optimizer: Any, variables: Sequence[Any], strategy: Any, index: int
) -> Iterator[None]:
    """Makes an optimizer and mirrored variables look like those of one device, for tracing.

    Under a strategy, Keras's optimizers clip before they sum over the replicas, and switch between
    the replicas at each variable, which XLA cannot compile. They have no setting for either.
    """
    import tensorflow as tf

    optimizers = optimizer, getattr(optimizer, "inner_optimizer", optimizer)
    alone = tf.distribute.get_strategy()
    changes = [(each, "_distribution_strategy", alone) for each in optimizers]
    for variable in variables:
        copies = strategy.experimental_local_results(variable.value)
        changes.append((variable, "_value", copies[index % len(copies)]))
    before = [(owner, name, vars(owner)[name]) for owner, name, _ in changes]
    try:
        for owner, name, value in changes:
            vars(owner)[name] = value
        yield
    finally:
        for owner, name, value in before:
            vars(owner)[name] = value


def attached_mask(tensor: Any) -> Any:
    """Returns the mask that Keras has set on a tensor, or `None`. It has no public accessor."""
    return getattr(tensor, "_keras_mask", None)


def compiled_metrics(model: Any, y: Any, y_pred: Any) -> tuple[list[Any], list[Any]]:
    """Returns what `compile` made of its `metrics`, and of its `weighted_metrics`.

    Keras gives the first no weights at all, and we need to hide padding from them.
    """
    both = model._compile_metrics
    if both is None:
        return [], []
    if not both.built:
        both.build(y, y_pred)
    return [*filter(None, both._flat_metrics)], [*filter(None, both._flat_weighted_metrics)]


def backed_up_epoch(model: Any) -> int:
    """Returns the epoch that `keras.callbacks.BackupAndRestore` wants `fit` to start from."""
    return getattr(model, "_initial_epoch", None) or 0


def sublayers(layer: Any) -> list[Any]:
    """Returns the layers directly inside a layer. Only a `keras.Model` lists them publicly."""
    return layer._flatten_layers(include_self=False, recursive=False)


def learning_rate_of(optimizer: Any) -> Any:
    """Returns an optimizer's schedule or variable. `learning_rate` gives only its present value."""
    return getattr(optimizer, "inner_optimizer", optimizer)._learning_rate


def adam_state(optimizer: Any, weight: Any) -> tuple:
    """Returns Adam's two moving averages for a weight and whether it decays, or `()` if unknown.

    `optimizer.variables` does not say which weight each belongs to.
    """
    index = optimizer._trainable_variables_indices.get(optimizer._var_key(weight))
    if index is None:
        return ()
    decays = optimizer._use_weight_decay(weight)
    return optimizer._momentums[index], optimizer._velocities[index], decays


def seed_generators(layer: Any) -> list[Any]:
    """Returns the list whose generators are among a layer's `variables`, but are not saved.

    Keras refuses new state on a built layer, so a dropout that is added later joins it here.
    """
    return layer._seed_generators


def forget_traced_functions(model: Any) -> None:
    """Makes `fit`, `evaluate` and `predict` trace the model again, without a new `compile`."""
    model.train_function = model.test_function = model.predict_function = None
    if getattr(model, "_steps", None) is not None:  # Those of our own `TrainerMixin`.
        model._steps = None


def attention_and_dropout_modules() -> tuple[Any, Any]:
    """Returns the modules whose `dot_product_attention` and `dropout` all callers end in.

    Keras's own layers do not call them by their public names.
    """
    from keras.src import backend

    return getattr(backend, "ops", backend).nn, backend.random  # Keras 3.16 moved the first.


def training_in_context(layer: Any) -> bool | None:
    """Returns the `training` that a running layer was called with, also if its `call` lacks it."""
    is_layer = hasattr(layer, "_get_call_context")  # A bare operation has no context.
    return layer._get_call_context().get_value("training") if is_layer else None
