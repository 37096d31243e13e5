"""The mixin that gives a Keras model our step and our `fit`."""

import inspect
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import keras
from keras import ops

from keras_unidrop.training import contract
from keras_unidrop.training.loss import (
    ClassCrossEntropy,
    TokenCrossEntropy,
    class_losses,
    mean_loss,
    token_losses,
    weigh,
)
from keras_unidrop.training.progress import (
    CountSteps,
    Progress,
    listed_callbacks,
    with_epoch_records,
)
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

# Keras rewrites the bases of a class that builds itself functionally. A base class derived from
# keras.Model would be rewritten with it, for all of its subclasses; a plain mixin is left alone.
if TYPE_CHECKING:
    from keras import Model as _Model
else:
    _Model = object

STEP_OPTIONS = "accumulation_steps", "consistency", "adversarial"  # What `compile` adds to Keras's.


class TrainerMixin(_Model):
    """Training under XLA that gives one device's result on any `tf.distribute` strategy.

    List it before `keras.Model` in the bases of a functional or subclassed model with one
    output and one loss. Each replica's forward and backward pass is one compiled function that
    returns sums. The all-reduce, the division by the number of labels, clipping and the update
    follow. To change the loss, override `compute_loss` as in Keras, or `compute_loss_sums`.

    On other backends than TensorFlow, Keras's own training loop runs.

    Example:

    ```python
    class Tagger(ud.training.TrainerMixin, keras.Model):
        pass


    inputs = keras.Input((4,))
    model = Tagger(inputs, keras.layers.Dense(1)(inputs))
    model.compile("adam", "mse", accumulation_steps=2)
    ```
    """

    accumulation_steps = 1
    consistency = 0.0
    adversarial = 0.0
    progress: Progress | None = None
    _has_default_optimizer = False
    _has_static_lookups = False  # Whether a batch's shape fixes how many embeddings it reads.
    _loss_weight = 1.0
    _use_xla = False
    _steps: Any = None

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = None,
        *,
        accumulation_steps: int | None = None,
        consistency: float = 0.0,
        adversarial: float = 0.0,
        **kwargs: Any,
    ) -> None:
        """Works as `keras.Model.compile`, except that `jit_compile="auto"` means XLA.

        Args:
            optimizer: Any Keras optimizer.
            loss: One Keras loss. Whatever its reduction, it is averaged over all labels.
            accumulation_steps: How many batches make one update, weighted by their labels.
                On TensorFlow, it takes over an optimizer's `gradient_accumulation_steps`.
            consistency: R-Drop's weight α (Liang et al., 2021). Above 0, each batch passes
                through the model twice, and the loss grows with the outputs' disagreement.
                The outputs must be logits, or one score.
            adversarial: For a classifier. Above 0, each batch is trained on a second time, with
                each text's word embeddings shifted in the direction that raises its loss most.
                This is the whole shift's length, as a share of one embedding's. Try 0.5.
            **kwargs: As in Keras.
        """
        if isinstance(loss, list | tuple) or (isinstance(loss, dict) and "config" not in loss):
            raise ValueError(
                "`loss` must be one loss. To combine several, override `compute_loss_sums`. "
                f"Received: loss={loss!r}"
            )
        optimizer = keras.optimizers.get(optimizer)
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        steps = accumulation_steps
        if _on_tensorflow() and getattr(inner, "gradient_accumulation_steps", None):
            # Keras would weigh the batches equally and advance the schedule with each.
            steps = steps or inner.gradient_accumulation_steps
            inner.gradient_accumulation_steps = None
        steps = checks.check_integer("accumulation_steps", 1 if steps is None else steps)
        consistency = checks.check_number("consistency", consistency, allow_zero=True)
        adversarial = checks.check_number("adversarial", adversarial, allow_zero=True)
        own = {"accumulation_steps": steps, "consistency": consistency, "adversarial": adversarial}
        for name, value in own.items():
            if value != getattr(TrainerMixin, name) and not _on_tensorflow():
                raise ValueError(f"`{name}` needs Keras's TensorFlow backend.")
        if adversarial:
            contract.check_embeddings(self)
        if kwargs.get("jit_compile", "auto") == "auto":
            can_compile = keras.config.backend() != "torch" and contract.supports_xla(self)
            kwargs["jit_compile"] = can_compile and not kwargs.get("run_eagerly")
        if _on_tensorflow() and kwargs.get("steps_per_execution", 1) != 1:
            warnings.warn("`steps_per_execution` has no effect on our step.", stacklevel=2)
        contract.refuse_hidden_steps(self, TrainerMixin)
        self._loss_weight = contract.only_loss_weight(kwargs.get("loss_weights"))
        super().compile(optimizer, loss, **kwargs)
        self.accumulation_steps = steps
        self.consistency = consistency
        self.adversarial = adversarial
        self._has_default_optimizer = False
        self._steps = None

    @property
    def jit_compile(self) -> bool:
        """Whether XLA compiles the step. Keras's own setter would refuse under a strategy."""
        return self._use_xla

    @jit_compile.setter
    def jit_compile(self, value: bool) -> None:
        self._use_xla = bool(value)
        self._steps = None

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        own = {name: getattr(self, name) for name in STEP_OPTIONS}
        # The defaults stay out, as `clone_model` hands this to a plain Keras model.
        return config and {
            **config,
            **{k: v for k, v in own.items() if v != getattr(TrainerMixin, k)},
        }

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def _uses_bfloat16(self, uses_xla: bool) -> bool:
        """Whether the training step rounds the operands of our linear maps."""
        return False

    def label_mask(self, y: Tensor, y_pred: Tensor) -> Tensor | None:
        """Returns which labels count, or `None` for all. By default, the output's Keras mask."""
        if isinstance(self.loss, TokenCrossEntropy):
            return ops.not_equal(y, self.loss.padding_id)
        return contract.mask_of(y_pred)

    def compute_loss_sums(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None, training: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Returns the batch's summed loss and its number of labels.

        The step adds up both over replicas and accumulated batches, and then divides. Penalties
        in `self.losses` are added by the step.
        """
        if self.loss is None:
            raise ValueError("There is no loss: pass one to `compile`.")
        losses = _unreduced(keras.losses.get(self.loss), y, y_pred, training)
        masks = [m for m in (self.label_mask(y, y_pred), contract.mask_of(losses)) if m is not None]
        if len(losses.shape) == 0:  # A function that took the mean itself.
            losses = losses * ops.ones(ops.shape(masks[0]) if masks else ops.shape(y_pred)[:1])
        counted = ops.ones_like(losses)
        for mask in masks:
            counted = weigh(counted, mask)
        losses = ops.where(counted > 0, weigh(losses, sample_weight), ops.zeros_like(losses))
        return ops.sum(losses), ops.sum(counted)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """Returns one batch's mean loss with its penalties."""
        return mean_loss(self, x, y, y_pred, sample_weight, training)[0]

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Works as `keras.Model.fit`. A step is one update, however many batches it takes."""
        given = inspect.signature(keras.Model.fit).bind(self, *args, **kwargs).arguments
        del given["self"]
        callbacks = listed_callbacks(given.get("callbacks"))
        if self.compiled:
            contract.check_rate_callbacks(self, callbacks)
        if not _on_tensorflow():
            given["callbacks"] = [CountSteps(), *with_epoch_records(callbacks)]
        return self._run("fit", super().fit, (), dict(given))

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Works as `keras.Model.evaluate`. The loss is the mean over all labels."""
        return self._run("evaluate", super().evaluate, args, kwargs)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """Works as `keras.Model.predict`. Every worker gets all the predictions."""
        return self._run("predict", super().predict, args, kwargs)

    def _run(self, name: str, stock: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        if not _on_tensorflow():
            return stock(*args, **kwargs)
        return getattr(_tf_backend(), name)(self, *args, **kwargs)

    def train_step(self, *args: Any) -> Any:
        if not _on_tensorflow():
            return super().train_step(*args)
        return _tf_backend().steps_of(self).train_replica(*args)

    def test_step(self, *args: Any) -> Any:
        if not _on_tensorflow():
            return super().test_step(*args)
        return _tf_backend().steps_of(self).test_replica(*args)

    def make_train_function(self, force: bool = False) -> None:
        """Serves `train_on_batch`."""
        if not _on_tensorflow():
            return super().make_train_function(force)
        steps = _tf_backend().steps_of(self, renew=force)
        self.train_function = lambda iterator: steps.train([next(iterator)])[0]

    def make_test_function(self, force: bool = False) -> None:
        """Serves `test_on_batch`."""
        if not _on_tensorflow():
            return super().make_test_function(force)
        steps = _tf_backend().steps_of(self, renew=force)
        self.test_function = lambda iterator: steps.test(next(iterator))


def _on_tensorflow() -> bool:
    return keras.config.backend() == "tensorflow"


def _tf_backend() -> ModuleType:
    """Imports our loops on first use, as the rest of this module works without TensorFlow."""
    from keras_unidrop.training import tf_backend

    return tf_backend


def _unreduced(loss: Any, y: Tensor, y_pred: Tensor, training: bool) -> Tensor:
    dtype = keras.backend.result_type(y_pred.dtype, "float32")
    if keras.backend.standardize_dtype(y_pred.dtype) != dtype:
        y_pred = ops.cast(y_pred, dtype)
    if isinstance(loss, TokenCrossEntropy | ClassCrossEntropy):
        losses = token_losses if isinstance(loss, TokenCrossEntropy) else class_losses
        return losses(y, y_pred, loss.label_smoothing if training else 0.0)
    y = ops.cast(y, dtype)
    if len(y.shape) == len(y_pred.shape) - 1 and y_pred.shape[-1] == 1:
        y = y[..., None]
    return loss.call(y, y_pred) if isinstance(loss, keras.losses.Loss) else loss(y, y_pred)
