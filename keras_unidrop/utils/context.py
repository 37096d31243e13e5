"""Passing a value down to layers without changing the calls in between."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any


@contextlib.contextmanager
def set_within(variable: ContextVar, value: Any) -> Iterator[None]:
    """Gives a context variable this value for as long as the `with` block lasts."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
