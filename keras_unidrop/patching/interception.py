"""Stepping into the functions that a model calls without a layer: softmax, attention, dropout.

Attention weights often exist only inside one of them, so no hook on a layer can reach them. While
`intercepting` lasts, these functions are replaced. Other threads and contexts get the originals.
"""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from keras_unidrop.utils import keras_internals
from keras_unidrop.utils.context import set_within
from keras_unidrop.utils.typing import Tensor

# It takes "softmax", "dropout" or "layer", the function, its arguments and its keywords.
Handler = Callable[[str, Callable, tuple, dict], Any]

_HANDLERS: ContextVar[tuple[Handler, ...]] = ContextVar("handlers", default=())
# Keras's softmax calls the framework's, and so does attention that was written for the framework.
_SOFTMAX = {
    "tensorflow": ("tensorflow", "nn"),
    "jax": ("jax", "nn"),
    "torch": ("torch.nn", "functional"),
}


class _Replacements:
    """Attributes that are replaced for as long as any thread needs them."""

    def __init__(self, listed: Callable[[], list[tuple[Any, str, Callable]]]) -> None:
        self._listed = listed
        self._lock = threading.Lock()
        self._users = 0
        self._originals: list[tuple[Any, str, Callable]] = []

    def __enter__(self) -> None:
        with self._lock:
            for owner, name, replace in () if self._users else self._listed():
                self._originals.append((owner, name, original := getattr(owner, name)))
                setattr(owner, name, replace(original))
            self._users += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._users -= 1
            while not self._users and self._originals:
                setattr(*self._originals.pop())


def _handled(kind: str, original: Callable) -> Callable:
    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        function = original
        for handler in _HANDLERS.get():
            function = _through(handler, kind, function)
        return function(*args, **kwargs)

    return replacement


def _through(handler: Handler, kind: str, function: Callable) -> Callable:
    return lambda *args, **kwargs: handler(kind, function, args, kwargs)


def _unfused(original: Callable) -> Callable:
    return lambda *args, **kwargs: (_attend if _HANDLERS.get() else original)(*args, **kwargs)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`keras.ops.dot_product_attention` with a softmax of its own, which a fused kernel lacks."""
    if (groups := query.shape[-2] // key.shape[-2]) > 1:
        key, value = ops.repeat(key, groups, -2), ops.repeat(value, groups, -2)
    scores = ops.einsum("bqhd,bkhd->bhqk", query, key)
    scores = ops.cast(scores, keras.backend.result_type(scores.dtype, "float32"))
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if bias is not None:
        scores = scores + ops.cast(bias, scores.dtype)
    if attn_logits_soft_cap:
        scores = ops.tanh(scores / attn_logits_soft_cap) * attn_logits_soft_cap
    if mask is not None:
        scores = ops.where(ops.cast(mask, "bool"), scores, -1e9)
    if is_causal:
        queries, keys = (ops.arange(size) for size in ops.shape(scores)[-2:])
        scores = ops.where(queries[:, None] >= keys, scores, -1e9)
    return ops.einsum("bhqk,bkhd->bqhd", ops.cast(ops.softmax(scores), value.dtype), value)


def _functions() -> list[tuple[Any, str, Callable]]:
    module, name = _SOFTMAX[keras.config.backend()]
    attention, dropout = keras_internals.attention_and_dropout_modules()
    return [
        (
            getattr(importlib.import_module(module), name),
            "softmax",
            functools.partial(_handled, "softmax"),
        ),
        (attention, "dot_product_attention", _unfused),
        (dropout, "dropout", functools.partial(_handled, "dropout")),
    ]


def _layer_calls() -> list[tuple[Any, str, Callable]]:
    def replace(original: Callable) -> Callable:
        handled = _handled("layer", original)
        # A layer's `__call__` ends in the operation's, which must not count as a second call.
        return lambda self, /, *args, **kwargs: (
            original if isinstance(self, keras.Layer) else handled
        )(self, *args, **kwargs)

    return [
        (keras.Layer, "__call__", functools.partial(_handled, "layer")),
        (keras.Operation, "__call__", replace),
    ]


_FUNCTIONS, _LAYER_CALLS = _Replacements(_functions), _Replacements(_layer_calls)


@contextlib.contextmanager
def intercepting(handler: Handler, layer_calls: bool = False) -> Iterator[None]:
    """Passes each call of those functions to `handler`, and if asked each call of a layer."""
    calls = _LAYER_CALLS if layer_calls else contextlib.nullcontext()
    with _FUNCTIONS, calls, set_within(_HANDLERS, (*_HANDLERS.get(), handler)):
        yield
