"""Standard error for people: our messages, and none of TensorFlow's log noise."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from keras_unidrop.utils.context import logging_to

logger = logging.getLogger(__name__)


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextlib.contextmanager
def tidy(verbose: bool) -> Iterator[None]:
    """Loads TensorFlow, and shows the package's log and warnings as plain lines."""
    os.environ["KERAS_BACKEND"] = "tensorflow"

    def show(message: Any, category: type, filename: str, *_: Any, **__: Any) -> None:
        if category is UserWarning:
            logger.warning("%s", message)

    if not verbose:
        _load_tensorflow_quietly()
    with logging_to(_AboveTheBar()), warnings.catch_warnings():
        if not verbose:
            warnings.showwarning = show
        yield


def _load_tensorflow_quietly() -> None:
    """Some of its C++ messages come before it reads its log level, so fd 2 is shut meanwhile."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.config.list_physical_devices()
    finally:
        os.dup2(original, 2)
        os.close(original)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
