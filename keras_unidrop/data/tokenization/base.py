"""What all kinds of tokenizer share: each is one file's content, and needs tensorflow-text."""

from pathlib import Path
from typing import Any, Self

from keras_unidrop.errors import InputError, MissingLibraryError
from keras_unidrop.utils.files import PathLike, write_atomically


class TokenizerFile:
    """A tokenizer that is made from bytes, and keeps them as `proto`."""

    def __init__(self, proto: bytes) -> None:
        self.proto = proto

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TokenizerFile) and other.proto == self.proto

    def __hash__(self) -> int:
        return hash(self.proto)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads the file that `save` writes."""
        try:
            return cls(Path(path).read_bytes())
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def save(self, path: PathLike) -> None:
        """Writes SentencePiece's `.model` file, or for a pretrained model a JSON file."""
        write_atomically(Path(path), self.proto)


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
