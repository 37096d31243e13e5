"""Files and streams, unpacked and decoded, as clean lines in constant memory."""

import codecs
import contextlib
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from charset_normalizer.utils import identify_sig_or_bom
from xopen import xopen

from keras_unidrop.errors import InputError
from keras_unidrop.utils.files import PathLike

MAX_LINE_BYTES = 1 << 20
# Prose packs about 3:1. Past the floor, a file may unpack to this many times its size.
MAX_PACKING_RATIO = 100
PACKING_FLOOR_BYTES = 64 << 20

_NOT_DATA = re.compile(r"(^|/)([._]|readme|licen[cs]e)|/$", re.IGNORECASE)  # In a zip.
# Bytes that cannot be decoded become NUL, which no text holds, so that their line is known.
codecs.register_error("keras_unidrop.nul", lambda error: ("\0", error.end))


class File:
    """A file that can be read many times. It may be packed, or be the one data file in a zip.

    Attributes:
        name: What messages call it.
        inner_name: The lower-case name, without folders, of the file or of the zip's member.
        start: Its first characters that are not white space, by which its format is known.
    """

    def __init__(self, path: PathLike, encoding: str | None = None) -> None:
        self.name, self.path, self.encoding = os.fspath(path), os.path.abspath(path), encoding
        if not os.path.isfile(path):
            kind = "is a folder" if os.path.isdir(path) else "is a pipe, which cannot be read twice"
            problem = kind if os.path.exists(path) else "does not exist"
            raise InputError(f"{self.name} {problem}. Give the path of a file.")
        self.member: str | None = None
        self.is_workbook = False
        with explained(self.name), open(path, "rb") as file:
            if file.read(4) == b"PK\x03\x04":
                self._look_into(zipfile.ZipFile(file))
        self.inner_name = os.path.basename(self.member or self.name).lower()
        with self._open() as (file, stream):
            start = stream.read(4096)
            while stream is not file and stream.read(1 << 20):
                self.check_unpacked(stream.tell(), os.lseek(file.fileno(), 0, os.SEEK_CUR))
        self.start = start.decode(_encoding(start, encoding), "ignore").lstrip("\ufeff \t\r\n")

    def _look_into(self, archive: zipfile.ZipFile) -> None:
        self.check_unpacked(sum(member.file_size for member in archive.infolist()))
        self.is_workbook = "[Content_Types].xml" in archive.namelist()
        members = [name for name in archive.namelist() if not _NOT_DATA.search(name)]
        if not self.is_workbook and len(members) != 1:
            raise InputError(
                f"{self.name} is a zip archive with {len(members)} data files {members[:5]}. "
                "Unpack it, and name those to read."
            )
        self.member = None if self.is_workbook else members[0]

    def check_unpacked(self, size: int, packed_size: int | None = None) -> None:
        """Refuses a file that unpacks to far more than any real text does."""
        packed_size = packed_size or os.path.getsize(self.path)
        if size > max(PACKING_FLOOR_BYTES, MAX_PACKING_RATIO * packed_size):
            raise InputError(
                f"{self.name} unpacks to over {MAX_PACKING_RATIO} times its size, which is the "
                f"limit for a file that holds more than {PACKING_FLOOR_BYTES >> 20} MiB. If it "
                "really is your data, save it as plain text and give that."
            )

    def has_suffix(self, *suffixes: str) -> bool:
        """Whether its name has one of these, as "a.csv.gz" has "csv"."""
        return not set(self.inner_name.split(".")[1:]).isdisjoint(suffixes)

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

    def lines(self, limit: int = MAX_LINE_BYTES) -> Iterator[str]:
        """Yields the lines, without their ends and byte-order marks."""
        with self.open() as stream:
            yield from _lines(stream, self.name, self.encoding, limit)


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Names the file in an error of the system or of a library. Each library has its own."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        remedy = "Pass --encoding utf-16-le or utf-16-be (encoding= in Python)"
        raise InputError(f"{name} cannot be decoded: {error}. {remedy}.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"{name} cannot be read: {cause}.") from error


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """Reads a text file line by line. It may be packed with gzip, bzip2, xz, Zstandard or zip.

    Lines end at LF alone. A CR before the LF is stripped; any other CR, and U+2028, stay in their
    line. Byte-order marks are dropped and the text is normalised to NFC.

    Args:
        path: The file. It is opened when the first line is asked for.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.

    Raises:
        InputError: If the file cannot be read, is not text in that encoding, has a line over
            1 MiB, or unpacks to over 64 MiB and over 100 times its size.
    """
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        with explained(os.fspath(path)), open(path, "rb", buffering=0) as pipe:
            yield from read_stream(pipe, os.fspath(path), encoding)
    else:
        yield from (unicodedata.normalize("NFC", line) for line in File(path, encoding).lines())


def read_stream(binary_stream: Any, name: str, encoding: str | None = None) -> Iterator[str]:
    """Reads a raw stream as `read_lines` reads a file, giving each line as soon as it arrives."""
    with explained(name):
        stream = xopen(io.BufferedReader(_LeftOpen(binary_stream)), "rb", threads=0)
        for line in _lines(stream, name, encoding, MAX_LINE_BYTES):
            yield unicodedata.normalize("NFC", line)


class _LeftOpen(io.RawIOBase):
    """Reads from a stream that is someone else's to close."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto(buffer)

    def readable(self) -> bool:
        return True


def _encoding(start: bytes, named: str | None) -> str:
    try:
        "a".encode(named or "utf-8")  # Unlike `codecs.lookup`, this refuses codecs such as "hex".
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {named!r}. Give --encoding (encoding= in Python) a name such as "
            "utf-8, cp1252, latin-1 or utf-16-le."
        ) from None
    return (identify_sig_or_bom(start)[0] or named or "utf-8").replace("_", "-")


def _lines(stream: Any, name: str, encoding: str | None, limit: int) -> Iterator[str]:
    encoding = _encoding(stream.peek(4), encoding)
    text = io.TextIOWrapper(stream, encoding, "keras_unidrop.nul", newline="\n")
    for number, line in enumerate(iter(lambda: text.readline(limit + 3), ""), 1):
        if "\0" in line:
            raise InputError(
                f"{name}, line {number}: this is not {encoding.upper()} text, or has a NUL byte. "
                "Name the file's encoding with --encoding (encoding= in Python), such as cp1252, "
                "latin-1 or utf-16-le, or save it as UTF-8."
                + (" A tar archive must be unpacked, and .xls saved as .xlsx." * (number == 1))
            )
        if number == 1 and "\n" not in line and "\r" in line.rstrip("\r"):
            raise InputError(
                f"{name} ends its lines with a bare CR (the old Macintosh format). Save it with LF "
                "or CRLF line ends, or convert it: tr '\\r' '\\n'"
            )
        if line == "\ufeff":
            return
        # Files joined with `cat` carry byte-order marks at the start of later lines too.
        line = line.removesuffix("\n").removesuffix("\r").removeprefix("\ufeff")
        if len(line) > limit // 4 and len(line.encode()) > limit:
            raise InputError(f"{name}, line {number}: it is over the limit of {limit >> 20} MiB.")
        yield line
