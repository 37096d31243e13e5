"""Changes to the process that last as long as a `with` block."""

import contextlib
import gc
import logging
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any


@contextlib.contextmanager
def set_within(variable: ContextVar, value: Any) -> Iterator[None]:
    """Sets a context variable, which passes a value to layers past the calls in between."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Pauses the garbage collector, which millions of new objects would set off again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Sends what the package logs, from INFO up, to this handler rather than to the root logger."""
    logger = logging.getLogger("keras_unidrop")
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
