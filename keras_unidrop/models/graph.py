"""What the models' functional graphs share. The layers' names are part of the saved format."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from keras_unidrop import layers
from keras_unidrop.dropout.heads import HeadDraw
from keras_unidrop.dropout.noise import site_seed
from keras_unidrop.dropout.rates import UniDropConfig
from keras_unidrop.errors import InputError
from keras_unidrop.tokens import PROTECTED_IDS
from keras_unidrop.utils import checks
from keras_unidrop.utils.typing import Tensor

_SIZES = ("vocabulary_size", "hidden_dim", "intermediate_dim", "num_heads", "max_positions")


class Graph:
    """Checks a model's arguments, and makes its layers from them.

    Every dropout is in the graph whatever its rate, so that models of one size have the same
    variables and the same saved layout.
    """

    inputs: dict[str, Tensor]
    outputs: Tensor

    def __init__(self, arguments: Mapping[str, Any], rates: UniDropConfig, dtype: Any) -> None:
        sizes = [name for name in arguments if name in _SIZES or name.endswith("_layers")]
        self.arguments = {**arguments, **{n: checks.check_integer(n, arguments[n]) for n in sizes}}
        self.rates = rates
        self.policy = keras.dtype_policies.get(dtype)
        if arguments["hidden_dim"] % arguments["num_heads"]:
            raise InputError(
                "`num_heads` must divide `hidden_dim`. Received: "
                f"num_heads={arguments['num_heads']}, hidden_dim={arguments['hidden_dim']}"
            )
        if arguments["word_start_ids"] is not None:
            self.arguments["word_start_ids"] = tuple(map(int, arguments["word_start_ids"]))
        elif rates.blanks_tokens and rates.whole_words:
            raise InputError("To blank whole words, pass word_start_ids=tokenizer.word_start_ids.")

    def _layer_arguments(self, name: str) -> dict[str, Any]:
        return {"name": name, "seed": site_seed(self.arguments["seed"], name), "dtype": self.policy}

    def _head_weights(self, heads_per_layer: Sequence[int], ids: Tensor) -> list[Tensor]:
        return HeadDraw(
            heads_per_layer, self.rates.masked_heads, **self._layer_arguments("head_draw")
        )(ids)

    def _word_dropout(
        self, side: str, protected_ids: Sequence[int] = PROTECTED_IDS
    ) -> layers.WordDropout:
        rates = self.rates
        blanks = rates.blanks_tokens and rates.data_side in (side, "both")
        return layers.WordDropout(
            rates.sequence_keep,
            rates.token if blanks else 0.0,
            protected_ids,
            self.arguments["word_start_ids"] if rates.whole_words else None,
            **self._layer_arguments(f"{side}_word_dropout"),
        )

    def _dropout(self, rate: float | None, name: str) -> layers.FeatureDropout:
        return layers.FeatureDropout(rate or 0.0, **self._layer_arguments(name))

    def _block(self, kind: type, stack: str, index: int) -> layers.LayerDrop:
        rates = self.rates
        block = kind(
            self.arguments["intermediate_dim"],
            self.arguments["num_heads"],
            dropout=rates.residual,
            attention_dropout=rates.attention,
            activation_dropout=rates.activation,
            qkv_dropout=rates.qkv,
            head_dropout=rates.head,
            head_schedule=rates.head_schedule,
            activation=self.arguments["activation"],
            normalize_first=self.arguments["normalize_first"],
            layer_norm_epsilon=self._epsilon,
            **self._layer_arguments(f"{stack}_block_{index}"),
        )
        rate = getattr(rates, f"{stack}_layer")
        return layers.LayerDrop(block, rate, **self._layer_arguments(f"{stack}_{index}"))

    def _norm(self, name: str) -> keras.layers.Layer:
        return keras.layers.LayerNormalization(epsilon=self._epsilon, dtype=self.policy, name=name)

    def _final_norm(self, hidden: Tensor, name: str) -> Tensor:
        return self._norm(name)(hidden) if self.arguments["normalize_first"] else hidden

    @property
    def _epsilon(self) -> float:
        return self.arguments.get("layer_norm_epsilon", 1e-5)
