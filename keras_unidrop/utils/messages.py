"""An exception as one message for a person."""

import os

from keras_unidrop import errors

_OURS = (
    errors.AblationError,
    errors.DivergedError,
    errors.ExportError,
    errors.InputError,
    errors.MissingExtraError,
    errors.MissingLibraryError,
)


def describe(error: Exception) -> str:
    """Returns the cause, and a remedy if one is known."""
    if isinstance(error, _OURS):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    kind = type(error).__name__
    if kind in ("MemoryError", "ResourceExhaustedError"):
        return "Out of memory. Lower the batch size, and raise --accumulation-steps to match."
    if os.environ.get("TF_CONFIG") and kind in ("UnavailableError", "AbortedError"):
        return "Another worker has stopped. Start all workers again to resume."
    return f"{kind}: {str(error).strip()[-600:]} (--verbose shows the traceback)"
