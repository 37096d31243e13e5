"""Files and streams, unpacked and decoded, as clean lines in constant memory."""

import codecs
import contextlib
import io
import json
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from xopen import xopen

from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

MAX_LINE_BYTES = 1 << 20
# Prose packs about 3:1. Past the floor, a file may unpack to this many times its size.
MAX_PACKING_RATIO = 100
PACKING_FLOOR_BYTES = 64 << 20

_NOT_DATA = re.compile(r"(^|/)([._]|readme|licen[cs]e)|/$", re.IGNORECASE)  # In a zip.
_PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
# Bytes that cannot be decoded become NUL, which no text holds, so that their line is known.
codecs.register_error("keras_unidrop.nul", lambda error: ("\0", error.end))


class File:
    """A file that can be read many times. It may be packed, or be the one data file in a zip."""

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.name, self.path, self.encoding = os.fspath(path), os.path.abspath(path), encoding
        if not os.path.isfile(path):
            kind = "is a folder" if os.path.isdir(path) else "is a pipe, which cannot be read twice"
            problem = kind if os.path.exists(path) else "does not exist"
            raise InputError(f"{self.name} {problem}. Give the path of a file.")
        self.size = os.path.getsize(path)
        self.member: str | None = None  # The data file in a zip.
        self.parts: list[str] = []  # The members of an office document, which is a zip too.
        with explained(self.name), open(path, "rb") as file:
            if file.read(4) == b"PK\x03\x04":
                self._look_into(zipfile.ZipFile(file))
        self.inner_name = _PACKED.sub("", os.path.basename(self.member or self.name).lower())
        self.suffix = os.path.splitext(self.inner_name)[1][1:]
        with self._open() as (file, stream):
            start = stream.read(1 << 16)
            while stream is not file and stream.read(1 << 20):
                self.check_unpacked(stream.tell(), os.lseek(file.fileno(), 0, os.SEEK_CUR))
        # The format is known by the first characters that are not white space.
        self.start = start.decode(_encoding(start, encoding), "ignore").lstrip("\ufeff \t\r\n")

    def _look_into(self, archive: zipfile.ZipFile) -> None:
        self.check_unpacked(sum(member.file_size for member in archive.infolist()))
        members = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
        if "[Content_Types].xml" in members or "mimetype" in members:
            self.parts = members
        elif len(members) == 1:
            self.member = members[0]
        else:
            raise InputError(
                f"{self.name} is a zip archive with {len(members)} data files {members[:5]}. "
                "Unpack it, and name those to read."
            )

    def check_unpacked(self, size: int, packed_size: int | None = None) -> None:
        """Refuses a file that unpacks to far more than any real text does."""
        if size > max(PACKING_FLOOR_BYTES, MAX_PACKING_RATIO * (packed_size or self.size)):
            raise InputError(
                f"{self.name} unpacks to over {MAX_PACKING_RATIO} times its size, which is the "
                f"limit for a file that holds more than {PACKING_FLOOR_BYTES >> 20} MiB. If it "
                "really is your data, save it as plain text and give that."
            )

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Any]]:
        # Opened by descriptor, the file has no name, so that xopen goes by its content.
        with explained(self.name), open(os.open(self.path, os.O_RDONLY), "rb") as file:
            if self.member:
                with zipfile.ZipFile(file) as archive, archive.open(self.member) as stream:
                    yield file, stream
            else:
                yield file, xopen(file, "rb", threads=0)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yields the unpacked bytes. Whatever a parser raises meanwhile becomes an `InputError`."""
        with self._open() as (_, stream):
            yield stream

    def lines(self, limit: int = MAX_LINE_BYTES, for_csv: bool = False) -> Iterator[str]:
        """Yields the lines. The `csv` module needs their ends, and takes any CR for one."""
        newline = "" if for_csv or ("\r" in self.start and "\n" not in self.start) else "\n"
        with self.open() as stream:
            for line in _lines(stream, self.name, self.encoding, limit, newline):
                yield line if for_csv else _without_end(line)


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Names the file in an error of the system or of a library. Each library has its own."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{name}: {error}. Pass --encoding utf-16-le or utf-16-be.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"{name} cannot be read: {cause}.") from error


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """Reads a text file line by line. It may be packed with gzip, bzip2, xz, Zstandard or zip.

    Lines end at LF or CRLF, or at CR in a file without LF. Any other CR, and U+2028, stay in their
    line. Byte-order marks are dropped and the text is normalised to NFC. `encoding` is that of a
    file without such a mark, and is UTF-8 by default.
    """
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        with explained(os.fspath(path)), open(path, "rb", buffering=0) as pipe:
            yield from read_stream(pipe, os.fspath(path), encoding)
    else:
        yield from (unicodedata.normalize("NFC", line) for line in File(path, encoding).lines())


def read_stream(binary_stream: Any, name: str, encoding: str | None = None) -> Iterator[str]:
    """Reads a raw stream as `read_lines` reads a file, giving each line as soon as it arrives."""
    raw: Any = io.RawIOBase()  # This is closed in the end, and the caller's stream stays open.
    raw.readinto, raw.readable = binary_stream.readinto, lambda: True
    with explained(name):
        stream = xopen(io.BufferedReader(raw), "rb", threads=0)
        for index, line in enumerate(_lines(stream, name, encoding, MAX_LINE_BYTES, "\n")):
            if index == 0 and not line.endswith("\n") and "\r" in line.rstrip("\r"):
                raise InputError(f"{name} ends its lines with a bare CR. Convert them to LF.")
            yield unicodedata.normalize("NFC", _without_end(line))


def _encoding(start: bytes, named: str | None) -> str:
    try:
        "a".encode(named or "utf-8")  # Unlike `codecs.lookup`, this refuses codecs such as "hex".
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {named!r}. Give one such as cp1252.") from None
    marked = json.detect_encoding(start[:4])  # The standard library's reader of byte-order marks.
    return marked if marked in ("utf-8-sig", "utf-16", "utf-32") else named or "utf-8"


def _lines(stream: Any, name: str, encoding: str | None, limit: int, newline: str) -> Iterator[str]:
    encoding = _encoding(stream.peek(4), encoding)
    text = io.TextIOWrapper(stream, encoding, "keras_unidrop.nul", newline)
    for number, line in enumerate(iter(lambda: text.readline(limit + 3), ""), 1):
        if "\0" in line:
            raise InputError(
                f"{name}, line {number}: this is not {encoding.upper()} text, or has a NUL "
                "byte. Name the file's encoding with --encoding (encoding= in Python), such as "
                "cp1252, latin-1 or utf-16-le, or save it as UTF-8."
            )
        if len(line) > limit // 4 and len(_without_end(line).encode()) > limit:
            raise InputError(f"{name}, line {number}: it is over the limit of {limit >> 20} MiB.")
        yield line.removeprefix("\ufeff")  # Files joined with `cat` have marks on later lines too.


def _without_end(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")
