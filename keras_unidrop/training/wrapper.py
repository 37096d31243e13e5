"""Our training step for a model whose class cannot be changed."""

from typing import Any

import keras

from keras_unidrop.errors import InputError
from keras_unidrop.training.trainer import TrainerMixin
from keras_unidrop.utils.keras_internals import forget_traced_functions

_TRAINING_METHODS = ("train_step", "test_step", "compute_loss", "compute_metrics")


class _WithTrainer(TrainerMixin, keras.Model):
    """Calls another model, and has no weights of its own."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(name=f"{model.name}_trainer", autocast=False, dtype=model.dtype_policy)
        self.supports_masking = True
        self.model = model
        self._traced_with: Any = None
        self.built = True

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return self.model(inputs, training=training)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None  # The outputs keep the mask that the model gave them.

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        if check := vars(self.model).get("_data_dropout_check"):
            check(x)
        self._follow_apply()
        return super().fit(x, *args, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        self._follow_apply()
        super().make_train_function(force)

    def _follow_apply(self) -> None:
        """Traces the step again if `apply` or `remove` has changed the model since."""
        if (hooks := vars(self.model).get("_unidrop_hooks")) is not self._traced_with:
            self._traced_with = hooks
            forget_traced_functions(self)

    def save(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.save(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.save_weights(*args, **kwargs)

    def load_weights(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.load_weights(*args, **kwargs)


def with_trainer(model: keras.Model) -> keras.Model:
    """Returns a model with `TrainerMixin` that trains this one's weights.

    Compile and fit the result. Saving it saves the original, which loads without this package.

    Args:
        model: A built model with one output. For several devices, build it in a strategy's scope.

    Example:

    ```python
    inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    trainer = ud.training.with_trainer(inner)
    trainer.compile("adam", "mse", accumulation_steps=2)
    ```
    """
    if not (isinstance(model, keras.Model) and model.built):
        raise InputError("`model` must be a built Keras model. Call it on a batch first.")
    if isinstance(model, TrainerMixin):
        return model
    if getattr(model, "preprocessor", None) is not None:
        raise InputError(
            "Our step does not run a keras-hub task's preprocessor. Map it over the dataset, and "
            "set `model.preprocessor = None`."
        )
    for name in _TRAINING_METHODS:
        if not getattr(type(model), name).__module__.startswith(("keras.", "keras_hub.")):
            raise InputError(
                f"{type(model).__name__} has its own `{name}`, which our step would not call. Give "
                "the class ud.training.TrainerMixin as a base, and override `compute_loss_sums`."
            )
    if keras.config.backend() != "tensorflow":
        return _WithTrainer(model)
    with model.distribute_strategy.scope():
        return _WithTrainer(model)
