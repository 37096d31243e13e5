"""What the translator and the classifier share as Keras models."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import keras
from keras import ops

from keras_unidrop.dropout.dataset_marks import DataDropoutCheck
from keras_unidrop.dropout.noise import site_seed
from keras_unidrop.errors import InputError
from keras_unidrop.models.layer_changes import changes_in, layers_with_weights, repeat_changes
from keras_unidrop.models.stacks import LayerFactory
from keras_unidrop.recipe.budget import LONGEST_WARMUP
from keras_unidrop.training import TrainerMixin, adam
from keras_unidrop.training.loss import weigh
from keras_unidrop.training.precision import check_precision, uses_bfloat16
from keras_unidrop.utils import checks
from keras_unidrop.utils.keras_internals import compiled_metrics
from keras_unidrop.utils.typing import Tensor

Recipe = dict[str, Any]  # Arguments of `adam`.


class UniDropModel(TrainerMixin):
    """A mixin for a functional model that is saved as its constructor's arguments."""

    optimizer: Any
    precision = "auto"
    _has_static_lookups = True
    kind: str  # What stored files and messages call a model of this class.

    def _init_from(self, factory: LayerFactory, trainable: bool) -> None:
        if factory.policy.name != keras.config.dtype_policy().name:
            self.dtype_policy = factory.policy
        self.trainable = trainable
        self.unidrop = factory.rates
        self.vocabulary_size = factory.arguments["vocabulary_size"]
        self._arguments = tuple(factory.arguments.items())
        self._data_dropout_check = DataDropoutCheck(factory.rates)

    @property
    def special_ids(self) -> tuple[int, ...]:
        """The padding, the start and the end id, and any others that word dropout leaves alone."""
        return dict(self._arguments)["special_ids"]

    def _with_optional_inputs(self, inputs: Any) -> dict[str, Any]:
        """Checks the inputs, and adds the optional ones, which Keras wants to see as `None`."""
        raise NotImplementedError

    def _compile_by_recipe(
        self, optimizer: Any, recipe: Recipe, loss: Any, precision: str, **kwargs: Any
    ) -> None:
        """Compiles, with the `recipe`'s Adam if `optimizer` is "auto"."""
        check_precision(precision, self.dtype_policy)
        is_auto = optimizer == "auto"
        if is_auto:
            optimizer = adam(**recipe, warmup_share=LONGEST_WARMUP)
        TrainerMixin.compile(self, optimizer, loss, **kwargs)
        self._has_default_optimizer = is_auto
        self.precision = precision

    def _uses_bfloat16(self, uses_xla: bool) -> bool:
        if self.dtype_policy.name != "float32":
            return False
        return uses_bfloat16(self.precision, dict(self._arguments)["hidden_dim"], uses_xla)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        is_named = config and self.precision != "auto"
        return {**config, "precision": self.precision} if is_named else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        if keras.config.backend() != "tensorflow":  # The file must open where we do not round.
            config = {name: value for name, value in config.items() if name != "precision"}
        super().compile_from_config(config)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(self._with_optional_inputs(inputs), *args, **kwargs)

    def stateless_call(
        self, trainable_variables: Any, non_trainable_variables: Any, inputs: Any, **kwargs: Any
    ) -> tuple:
        variables = trainable_variables, non_trainable_variables
        return super().stateless_call(*variables, self._with_optional_inputs(inputs), **kwargs)

    def compute_metrics(self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None) -> Any:
        mask = self.label_mask(y, y_pred)
        if mask is None:
            return super().compute_metrics(x, y, y_pred, sample_weight)
        mask = ops.cast(mask, "float32")
        plain, weighted = compiled_metrics(self, y, y_pred)
        for metrics, weights in ((plain, mask), (weighted, weigh(mask, sample_weight))):
            for metric in metrics:
                metric.update_state(y, y_pred, sample_weight=weights)
        return self.get_metrics_result()

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Works as `keras.Model.fit`, and warns if data dropout would be missing or doubled."""
        self._data_dropout_check(x)
        return super().fit(x, *args, **kwargs)

    def enable_lora(
        self, rank: int, target_layer_names: Sequence[str] = ("query", "value")
    ) -> None:
        """Freezes all but a classifier's head, and adds LoRA to some linear maps. Compile after.

        Args:
            rank: The rank of what is added to each of their kernels.
            target_layer_names: Among "query", "key", "value", "output", "inner" and "gate".
        """
        checks.check_integer("rank", rank)
        layers = [layer for _, layer in layers_with_weights(self)]
        names = sorted({layer.name for layer in layers if hasattr(layer, "enable_lora")})
        for name in target_layer_names:
            checks.check_choice("target_layer_names", name, names)
        for index, layer in enumerate(layers):
            layer.trainable = layer.name in (*target_layer_names, "head")
            if layer.name in target_layer_names:
                seed = site_seed(dict(self._arguments)["seed"], f"lora_{index}")
                layer.enable_lora(rank, a_initializer=keras.initializers.HeUniform(seed))

    def get_config(self) -> dict[str, Any]:
        changes = changes_in(self)
        return {
            **({"layer_changes": changes} if changes else {}),
            **dict(self._arguments),
            "architecture": dict(dict(self._arguments)["architecture"]) or None,
            "unidrop": self.unidrop.get_config(),
            "dtype": self.dtype_policy.name,
            "name": self.name,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        model = cls(**{name: value for name, value in config.items() if name != "layer_changes"})
        repeat_changes(model, config.get("layer_changes", {}))
        return model


def constructor_arguments(local_names: Mapping[str, Any]) -> dict[str, Any]:
    """Takes `locals()` at a constructor's start. Returns the arguments that are saved as given."""
    others = "self", "__class__", "unidrop", "dtype", "name", "trainable"
    return {name: value for name, value in local_names.items() if name not in others}


Model = TypeVar("Model", bound=UniDropModel)


def plain_copy(model: Model) -> Model:
    """Returns an uncompiled float32 copy. Made outside a strategy's scope, it has one replica."""
    copy = type(model).from_config({**model.get_config(), "dtype": "float32"})
    copy.set_weights(model.get_weights())
    copy.precision = model.precision
    return copy


def check_own_model(model: Any, kind: type) -> None:
    """Refuses anyone else's model, whose inputs and outputs we do not know."""
    if not isinstance(model, kind):
        raise InputError(
            f"`model` must be a ud.models.{kind.__name__}. Received: {type(model).__name__}. "
            "After ud.apply, a model of yours keeps its own `predict`, `save` and `export`."
        )
