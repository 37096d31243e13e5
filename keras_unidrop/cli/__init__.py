"""The `keras-unidrop` command: it parses, calls the library and prints."""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from keras_unidrop.cli import console
from keras_unidrop.cli.parser import build_parser
from keras_unidrop.utils.messages import describe


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    arguments = build_parser().parse_args(argv)
    if argv is None:  # The process is ours.
        # On its way out, Python would search all of TensorFlow's objects for garbage several times.
        atexit.register(gc.freeze)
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
        print(f"keras-unidrop: error: {describe(error)}", file=sys.stderr)
        return 1
    return 0
