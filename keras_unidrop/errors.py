"""The exceptions that name a fault in what the user gave us."""


class InputError(ValueError):
    """A file, folder or setting cannot be used. The message names the cause and the remedy."""


class MissingExtraError(ImportError):
    """An optional part of the package is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In a clone of keras_unidrop, "
            f'run: pip install ".[{extra}]"'
        )


class MissingLibraryError(ImportError):
    """A library that has no release for this platform is needed."""


class ExportError(RuntimeError):
    """An export failed its own check, and was not kept."""


class AblationError(RuntimeError):
    """Some runs of an ablation failed. The others' results are kept."""


class DivergedError(FloatingPointError):
    """The training loss is no longer a finite number."""


class TrainingInterrupted(SystemExit):
    """A signal stopped `fit`, and a checkpoint was saved.

    Left uncaught, it ends the process without a traceback, with status 128 + the signal's number.
    """

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)
