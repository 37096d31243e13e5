"""Structure dropout of whole layers: LayerDrop."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import keras
from keras import ops

from keras_unidrop.dropout.noise import NoiseLayer, overriding_mask, random_bits, survives
from keras_unidrop.utils import checks
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.typing import Tensor

# Inside a `LayerDrop` in training: whether the running layer's outputs will be used.
KEPT: ContextVar[Tensor | None] = ContextVar("kept", default=None)
# The `LayerDrop` with each `id` runs as `caller(layer, function, arguments)`, to share a trace.
CALLERS: ContextVar[dict[int, Callable]] = ContextVar("callers")


class RandomSkip(NoiseLayer):
    """LayerDrop itself: one draw a call, which chooses between a layer's outputs and its inputs.

    `LayerDrop` puts it around a layer, and `apply` between two places in anyone's model.
    """

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed=seed, **{**kwargs, "autocast": False})
        self.rate = checks.check_rate("rate", rate)

    def draw(self) -> Tensor:
        """Returns whether to keep the layer. All replicas draw the same."""
        return survives(random_bits(self.next_key(per_replica=False), 0), self.rate)

    def choose(self, keep: Tensor, outputs: Tensor, inputs: Tensor) -> Tensor:
        """Returns the outputs if `keep`, and else the inputs."""
        return ops.where(keep, outputs, ops.cast(inputs, outputs.dtype))

    def outside_training(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """Returns the outputs, unless a mask is set that moves them towards the inputs."""
        factor = overriding_mask(self, outputs) if self.rate else None
        return outputs if factor is None else inputs + (outputs - inputs) * factor


def change_first(outputs: Any, change: Callable, inputs: Tensor, name: str) -> Any:
    """Returns the outputs of the layer `name`, with `change` applied to the first.

    That one must be shaped like `inputs`. Others, such as a cache, pass as they are.
    """
    are_several = isinstance(outputs, tuple | list)
    first, *others = outputs if are_several else [outputs]
    before, after = tuple(inputs.shape), tuple(getattr(first, "shape", ()))
    sizes = zip(before, after, strict=False)
    if len(before) != len(after) or any(None not in (a, b) and a != b for a, b in sizes):
        raise ValueError(
            f"LayerDrop cannot skip '{name}': it needs a layer that keeps its first argument's "
            f"shape, but this one turns {before} into {after}. Leave LayerDrop out, as "
            '`rates.without("structure")` does.'
        )
    return type(outputs)([change(first), *others]) if are_several else change(first)


class Gate(keras.layers.Layer):
    """Lets gradients through only if `keep`. As a layer, it also passes a Keras mask on.

    Args:
        zeroes: Whether the values too become 0 unless `keep`.
    """

    def __init__(self, zeroes: bool = True) -> None:
        super().__init__(autocast=False, name="zero_unless")
        self.supports_masking = True
        self.built = True
        self._zeroes = zeroes

    def call(self, value: Tensor, keep: Tensor) -> Tensor:
        closed = ops.zeros((), value.dtype) if self._zeroes else ops.stop_gradient(value)
        return ops.where(keep, value, closed)

    def call_isolated(
        self, layer: keras.layers.Layer, keep: Tensor, function: Callable, args: Any, kwargs: Any
    ) -> Any:
        """Runs a layer's `function` so that, unless `keep`, nothing flows back out of it.

        Selecting the output is not enough, as 0 × inf is NaN in the backward pass. So every
        float that enters, weights included, goes through a selection too.
        """
        gated: dict[int, Tensor] = {}  # A layer may ask whether its query `is` its value.

        def isolate(value: Any) -> Any:
            if not (ops.is_tensor(value) and keras.backend.is_float_dtype(value.dtype)):
                return value
            if id(value) not in gated:
                gated[id(value)] = self(value, keep)
            return gated[id(value)]

        inner_args, inner_kwargs = keras.tree.map_structure(isolate, (args, kwargs))
        state = [
            *{id(v): v for v in (*layer.non_trainable_variables, *layer.metrics_variables)}.values()
        ]
        mapping = [(w, self.call(ops.convert_to_tensor(w), keep)) for w in layer.trainable_weights]
        mapping += [(variable, ops.convert_to_tensor(variable)) for variable in state]
        kept = keep if KEPT.get() is None else ops.logical_and(KEPT.get(), keep)
        with keras.StatelessScope(mapping, collect_losses=True) as scope, set_within(KEPT, kept):
            before = [scope.get_current_value(variable) for variable in state]
            outputs = function(*inner_args, **inner_kwargs)
        for loss in scope.losses:
            layer.add_loss(ops.where(keep, loss, ops.zeros((), loss.dtype)))
        statistics = {id(weight) for weight in layer.non_trainable_weights}
        for variable, earlier in zip(state, before, strict=True):
            # Noise counters always advance; moving averages only when the layer took part.
            if (value := scope.get_current_value(variable)) is not earlier:
                is_statistic = id(variable) in statistics
                variable.assign(ops.where(keep, value, earlier) if is_statistic else value)
        return outputs


@keras.saving.register_keras_serializable(package="keras_unidrop")
class LayerDrop(RandomSkip):
    """Replaces a layer by the identity with probability `rate` in each training call.

    One draw serves the whole batch and all replicas, and nothing is rescaled. A dropped layer
    returns its input exactly and gets gradients of zero, even where it would have computed an
    infinity. Further call arguments, and Keras masks, reach the wrapped layer. With TensorFlow
    on CPUs, the large linear maps of this package's layers are skipped when it is dropped.

    Args:
        layer: A layer whose output has the shape of its first argument. If it returns several,
            such as a cache, that holds for the first, and the others pass as they are.
        rate: The probability of dropping it, in [0, 1).
        seed: Makes the draws repeatable.

    Example:

    ```python
    block = ud.layers.LayerDrop(ud.layers.TransformerEncoder(32, num_heads=2), rate=0.1)
    block(keras.ops.ones((2, 5, 16)), training=True)
    ```

    Reference: Fan et al., 2020, https://arxiv.org/abs/1909.11556
    """

    def __init__(
        self, layer: keras.layers.Layer, rate: float, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, seed, **kwargs)
        if not isinstance(layer, keras.layers.Layer):
            raise ValueError(f"`layer` must be a Keras layer. Received: layer={layer!r}")
        self.layer = layer
        self._zero_unless = Gate()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Also takes the first argument under the name that the wrapped layer gives it."""
        if not args:
            name = next(iter(inspect.signature(self.layer.call).parameters))
            args = (kwargs.pop(name),) if name in kwargs else ()
        # Keras takes `**kwargs` for one argument, in which tensors and plain values may not mix.
        plain = [
            k for k, v in kwargs.items() if isinstance(v, int | float | str) and k != "training"
        ]
        if plain:
            kwargs["plain_arguments"] = {name: kwargs.pop(name) for name in plain}
        return super().__call__(*args, **kwargs)

    def build(self, inputs_shape: tuple) -> None:
        """Does nothing: the wrapped layer is built from the arguments of the first call."""

    def compute_output_spec(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        kwargs.pop("training", None)
        kwargs |= kwargs.pop("plain_arguments", None) or {}
        outputs = self.layer(*_symbolic((inputs, *args)), **_symbolic(kwargs))

        def like_inputs(first: Tensor) -> Tensor:
            return keras.KerasTensor(inputs.shape, first.dtype)

        outputs = change_first(outputs, like_inputs, inputs, self.layer.name)
        return keras.tree.map_structure(lambda t: keras.KerasTensor(t.shape, t.dtype), outputs)

    def call(
        self,
        inputs: Tensor,
        *args: Any,
        training: bool = False,
        plain_arguments: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Tensor:
        kwargs |= plain_arguments or {}
        if caller := CALLERS.get({}).get(id(self)):
            return caller(self, self._call_or_drop, (inputs, args, kwargs, training))
        return self._call_or_drop(inputs, args, kwargs, training)

    def _call_or_drop(
        self, inputs: Tensor, args: tuple, kwargs: dict[str, Any], training: bool
    ) -> Tensor:
        if not training or self.rate == 0:
            outputs = self.layer(inputs, *args, training=training, **kwargs)
            change = functools.partial(self.outside_training, inputs=inputs)
            return change_first(outputs, change, inputs, self.layer.name)
        if not self.layer.built:
            self.compute_output_spec(inputs, *args, **kwargs)
        keep = self.draw()
        call = functools.partial(self.layer, training=True)
        outputs = self._zero_unless.call_isolated(self.layer, keep, call, (inputs, *args), kwargs)
        choose = functools.partial(self.choose, keep, inputs=inputs)
        return change_first(outputs, choose, inputs, self.layer.name)

    def get_config(self) -> dict[str, Any]:
        layer = keras.saving.serialize_keras_object(self.layer)
        return {**super().get_config(), "layer": layer, "rate": self.rate}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "layer": keras.saving.deserialize_keras_object(config["layer"])})


def _symbolic(arguments: Any) -> Any:
    """Replaces real tensors by symbolic ones, so that a call builds a layer without running it."""
    return keras.tree.map_structure(
        lambda value: (
            keras.KerasTensor(tuple(value.shape), value.dtype) if ops.is_tensor(value) else value
        ),
        arguments,
    )
