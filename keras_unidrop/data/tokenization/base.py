"""What both kinds of tokenizer share: each is one file's content."""

from pathlib import Path
from typing import Self

from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike, write_atomically


class TokenizerFile:
    """A tokenizer that is made from bytes, and keeps them as `proto`."""

    def __init__(self, proto: bytes) -> None:
        self.proto = proto

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads the file that `save` writes."""
        try:
            return cls(Path(path).read_bytes())
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def save(self, path: PathLike) -> None:
        """Writes SentencePiece's `.model` file, or a pretrained encoder's `tokenizer.json`."""
        write_atomically(Path(path), self.proto)
