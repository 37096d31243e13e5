"""What the translator and the classifier share as Keras models."""

import warnings
from typing import Any, Self, TypeVar

import keras
from keras import ops

from keras_unidrop.models.graph import Graph
from keras_unidrop.training import TrainerMixin, adam
from keras_unidrop.training.loss import weigh
from keras_unidrop.utils.dataset_marks import has_subword_dropout, has_word_dropout
from keras_unidrop.utils.typing import Tensor

Recipe = dict[str, Any]  # Arguments of `adam`.


class UniDropModel(TrainerMixin):
    """A mixin for a functional model that is made from a `Graph`, and saved as its arguments."""

    optimizer: Any
    kind: str  # What stored files and messages call a model of this class.

    def _init_from_graph(self, graph: Graph, trainable: bool) -> None:
        if graph.policy.name != keras.config.dtype_policy().name:
            self.dtype_policy = graph.policy
        self.trainable = trainable
        self.unidrop = graph.rates
        self.vocabulary_size = graph.arguments["vocabulary_size"]
        self._arguments = tuple(graph.arguments.items())
        self._has_warned = False

    def _with_optional_inputs(self, inputs: Any) -> dict[str, Any]:
        """Checks the inputs, and adds the optional ones, which Keras wants to see as `None`."""
        raise NotImplementedError

    def _compile_by_recipe(self, optimizer: Any, recipe: Recipe, loss: Any, **kwargs: Any) -> None:
        """Compiles, with the `recipe`'s Adam if `optimizer` is "auto"."""
        is_auto = optimizer == "auto"
        TrainerMixin.compile(self, adam(**recipe) if is_auto else optimizer, loss, **kwargs)
        self._default_recipe = tuple(recipe.items()) if is_auto else None

    def _take_over_recipe(self, recipe: Recipe) -> None:
        """Goes back to the defaults that a checkpoint's run started with, where ours are newer."""
        if self._default_recipe is None or recipe == dict(self._default_recipe):
            return
        with self.distribute_strategy.scope():
            optimizer = adam(**recipe)
            if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer, name=self.optimizer.name)
            optimizer.build(self.trainable_variables)
        self.optimizer, self._default_recipe, self._steps = optimizer, tuple(recipe.items()), None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
        return super().__call__(self._with_optional_inputs(inputs), *args, **kwargs)

    def stateless_call(
        self, trainable_variables: Any, non_trainable_variables: Any, inputs: Any, **kwargs: Any
    ) -> tuple:
        variables = trainable_variables, non_trainable_variables
        return super().stateless_call(*variables, self._with_optional_inputs(inputs), **kwargs)

    def compute_metrics(self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Any = None) -> Any:
        mask = self.label_mask(y, y_pred)
        weights = sample_weight if mask is None else weigh(ops.cast(mask, "float32"), sample_weight)
        return super().compute_metrics(x, y, y_pred, weights)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Works as `keras.Model.fit`, and warns if data dropout would be missing or doubled."""
        self._check_data_dropout(x)
        return super().fit(x, *args, **kwargs)

    def _check_data_dropout(self, data: Any) -> None:
        marked = has_word_dropout(data)
        if self._has_warned or marked is None:
            return
        if self.unidrop.deletes_tokens and not marked:
            problem = (
                'The model\'s config says data_mode="delete", but the training data did not go '
                "through keras_unidrop's word dropout, so there is no data dropout. Either give "
                "the rates to keras_unidrop.data's translation_dataset, classification_dataset or "
                'word_dropout, or let the model do it, with UniDropConfig(data_mode="blank").'
            )
        elif self.unidrop.blanks_tokens and marked:
            problem = (
                "Data dropout is applied twice: the pipeline deletes tokens and the model blanks "
                "them. Give both the same UniDropConfig."
            )
        elif self.unidrop.subword and not has_subword_dropout(data):
            problem = (
                "The model's config has subword dropout, but the training data has none. Give the "
                "rates to keras_unidrop.data's translation_dataset or classification_dataset."
            )
        else:
            return
        self._has_warned = True
        warnings.warn(problem, stacklevel=3)

    def get_config(self) -> dict[str, Any]:
        return {
            **dict(self._arguments),
            "unidrop": self.unidrop.get_config(),
            "dtype": self.dtype_policy.name,
            "name": self.name,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**config)


Model = TypeVar("Model", bound=UniDropModel)


def plain_copy(model: Model) -> Model:
    """Returns an uncompiled float32 copy. Made outside a strategy's scope, it has one replica."""
    copy = type(model).from_config({**model.get_config(), "dtype": "float32"})
    copy.set_weights(model.get_weights())
    return copy
