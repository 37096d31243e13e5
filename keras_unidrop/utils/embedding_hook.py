"""Lets a training step read or change the word embeddings on their way through a model."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from keras_unidrop.utils.typing import Tensor

Hook = Callable[[Tensor], Tensor]

_hook: contextvars.ContextVar[Hook | None] = contextvars.ContextVar("embeddings", default=None)


@contextlib.contextmanager
def hooking_embeddings(hook: Hook) -> Iterator[None]:
    """Has `PositionEmbedding` pass its inputs through `hook` first."""
    token = _hook.set(hook)
    try:
        yield
    finally:
        _hook.reset(token)


def hooked(embeddings: Tensor) -> Tensor:
    """Returns what the hook makes of them, or outside `hooking_embeddings` the same tensor."""
    hook = _hook.get()
    return embeddings if hook is None else hook(embeddings)
