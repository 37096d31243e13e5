"""tensorflow-text, which has no release for Windows or Intel Macs."""

from typing import Any

from keras_unidrop.errors import MissingLibraryError


def tensorflow_text() -> Any:
    """Imports the library, which also registers its operations, or says that it is missing."""
    try:
        import tensorflow_text
    except ModuleNotFoundError as error:
        raise MissingLibraryError(
            "Tokenizers, training runs and exports need tensorflow-text, which is not installed. "
            "It exists for Linux, also under WSL, and for Macs with Apple silicon. The layers, "
            "`ud.apply` and `word_dropout` work without it."
        ) from error
    return tensorflow_text
