"""The `keras-unidrop` command: it parses, calls the library and prints."""

import importlib
import os
import sys
from collections.abc import Sequence

from keras_unidrop.cli import console
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.errors import DivergedError, ExportError, InputError, MissingExtraError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        with console.tidy(arguments.verbose):
            commands = importlib.import_module("keras_unidrop.cli.commands")
            getattr(commands, arguments.command.replace("-", "_"))(arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # Whoever read our output has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if arguments.verbose:
            raise
        print(f"keras-unidrop: error: {_describe(error)}", file=sys.stderr)
        return 1
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, InputError | MissingExtraError | DivergedError | ExportError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    kind = type(error).__name__
    if kind in ("MemoryError", "ResourceExhaustedError"):
        return "Out of memory. Lower the batch size, and raise --accumulation-steps to match."
    if os.environ.get("TF_CONFIG") and kind in ("UnavailableError", "AbortedError"):
        return "Another worker has stopped. Start all workers again to resume."
    return f"{kind}: {str(error).strip()[-600:]} (--verbose shows the traceback)"
