"""Text files and streams as clean lines, in constant memory and without TensorFlow.

The stages are generators: bytes -> unpacked bytes -> text -> blocks of whole lines.
"""

import codecs
import itertools
import os
import re
import stat
import unicodedata
import zlib
from collections.abc import Iterator
from typing import IO

from keras_unidrop.errors import InputError

MAX_LINE_BYTES = 1 << 20
# Prose packs about 3:1. Past the floor, a gzip may unpack to this many times its size.
MAX_GZIP_RATIO = 100
GZIP_FLOOR_BYTES = 64 << 20

_CHUNK_BYTES = 1 << 16
_HEAD_BYTES = 10
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = zlib.MAX_WBITS | 16
# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ARCHIVES = {
    "a zip archive (or an .xlsx workbook)": re.compile(rb"PK(\x03\x04|\x05\x06)"),
    "an xz archive": re.compile(rb"\xfd7zXZ\x00"),
    "a bz2 archive": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "a zstd archive": re.compile(rb"\x28\xb5\x2f\xfd"),
    "a tar archive": re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL),
    "packed with gzip twice": re.compile(_GZIP_MAGIC),
}


def read_lines(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[str]:
    """Reads a text file, plain or gzipped, line by line.

    Lines end at LF alone. A CR before the LF is stripped; any other CR, and U+2028, stay in their
    line. Byte-order marks are dropped and the text is normalised to NFC.

    Args:
        path: The file. It is opened when the first line is asked for.
        encoding: The encoding of a file without a byte-order mark. The default is UTF-8.

    Returns:
        The lines, without their line ends.

    Raises:
        InputError: If the file cannot be read, is not text in that encoding, has a line over
            1 MiB, or is a gzip that unpacks to over 64 MiB and over 100 times its size.
    """
    return itertools.chain.from_iterable(_file_blocks(path, encoding))


def read_stream(binary_stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """Reads an open stream as `read_lines` reads a file, giving each line as soon as it arrives.

    Args:
        binary_stream: For example `sys.stdin.buffer`. It is left open.
        name: What error messages call the stream.
        encoding: The encoding of a stream without a byte-order mark. The default is UTF-8.

    Returns:
        The lines, without their line ends.

    Raises:
        InputError: As `read_lines` does.
    """
    return itertools.chain.from_iterable(_stream_blocks(binary_stream, name, encoding))


def count_lines(path: str | os.PathLike[str], encoding: str | None = None) -> tuple[int, int]:
    """Checks a whole file that is going to be read again, and counts its lines.

    Args:
        path: The file.
        encoding: As for `read_lines`.

    Returns:
        The number of lines, and the number (from 1) of the last line that is not blank.

    Raises:
        InputError: As `read_lines` does, and if the file is a pipe or holds no text.
    """
    _refuse_pipe(path)
    total = last_text = 0
    for block in _file_blocks(path, encoding):
        if "".join(block).strip():
            blank_tail = next(i for i, line in enumerate(reversed(block)) if line.strip())
            last_text = total + len(block) - blank_tail
        total += len(block)
    if not last_text:
        raise InputError(f"{os.fspath(path)} is empty. Give a file with at least one line of text.")
    return total, last_text


def _refuse_pipe(path: str | os.PathLike[str]) -> None:
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return  # Opening it gives the better message.
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise InputError(
            f"{os.fspath(path)} is a pipe or a device, which cannot be read twice. "
            "Save its text to a file and give that; the file may be gzipped."
        )


def _file_blocks(path: str | os.PathLike[str], encoding: str | None) -> Iterator[list[str]]:
    name = os.fspath(path)
    if os.path.isdir(name):
        raise InputError(f"{name} is a folder. Give the path of a text file.")
    try:
        with open(name, "rb") as stream:
            yield from _stream_blocks(stream, name, encoding)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from error


def _stream_blocks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[list[str]]:
    encoding = _known_encoding(encoding or "utf-8")
    # `read` would wait for a full chunk; `read1` returns what has arrived.
    read = getattr(stream, "read1", stream.read)
    head, chunks = _peek(iter(lambda: read(_CHUNK_BYTES), b""))
    if head.startswith(_GZIP_MAGIC):
        head, chunks = _peek(_limit_expansion(_gunzip(chunks, name), name))
    for kind, magic in _ARCHIVES.items():
        if magic.match(head):
            raise InputError(f"{name} is {kind}. Unpack it: only plain text and gzip are read.")
    encoding = next((codec for mark, codec in _BYTE_ORDER_MARKS if head.startswith(mark)), encoding)
    yield from _split(_decode(chunks, name, encoding), name)


def _known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this also refuses codecs such as "hex".
    except (LookupError, ValueError):
        raise InputError(
            f"Unknown encoding {encoding!r}. Give --encoding (encoding= in Python) a name "
            "such as utf-8, cp1252, latin-1 or utf-16-le."
        ) from None
    return encoding


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Returns the first bytes and the whole stream, never waiting beyond the first line end."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _HEAD_BYTES or b"\n" in head:
            break
    return head, itertools.chain([head], chunks)


def _gunzip(chunks: Iterator[bytes], name: str) -> Iterator[tuple[bytes, int]]:
    """Yields pieces of bounded size, each with the number of packed bytes that it took."""
    member = zlib.decompressobj(_GZIP_WINDOW)
    for packed in chunks:
        full = False  # After a full piece zlib may hold more output, even with no input left.
        while packed or full:
            if member.eof:
                packed = packed.lstrip(b"\0")  # Padding may follow a member.
                if not packed:
                    break
                member = zlib.decompressobj(_GZIP_WINDOW)
            try:
                piece = member.decompress(packed, _CHUNK_BYTES)
            except zlib.error as error:
                raise InputError(
                    f"{name} is a damaged gzip file ({error}). Download or pack it again."
                ) from None
            rest = member.unused_data if member.eof else member.unconsumed_tail
            yield piece, len(packed) - len(rest)
            packed, full = rest, len(piece) == _CHUNK_BYTES
    if not member.eof:
        raise InputError(f"{name} is a truncated gzip file. Download or pack it again.")


def _limit_expansion(pieces: Iterator[tuple[bytes, int]], name: str) -> Iterator[bytes]:
    packed = unpacked = 0
    for piece, packed_size in pieces:
        packed += packed_size
        unpacked += len(piece)
        if unpacked > max(GZIP_FLOOR_BYTES, MAX_GZIP_RATIO * packed):
            raise InputError(
                f"{name} unpacks to over {MAX_GZIP_RATIO} times its size, which is the limit for "
                f"a gzip that holds more than {GZIP_FLOOR_BYTES >> 20} MiB. If it really is your "
                "text, unpack it yourself and give the unpacked file."
            )
        yield piece


def _decode(chunks: Iterator[bytes], name: str, encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for chunk in itertools.chain(chunks, [None]):
        try:
            text = decoder.decode(chunk or b"", final=chunk is None)
        except UnicodeError as error:
            raise _undecodable(error, name, line, encoding) from None
        if "\0" in text:
            raise _holds_nul(name, line + text.count("\n", 0, text.index("\0")))
        line += text.count("\n")
        yield text


def _undecodable(error: UnicodeError, name: str, line: int, encoding: str) -> InputError:
    detail = str(error)
    if isinstance(error, UnicodeDecodeError):
        before = error.object[: error.start].decode(encoding, "ignore")
        if "\0" in before:
            return _holds_nul(name, line + before.count("\n", 0, before.index("\0")))
        line += before.count("\n")
        detail = f"byte 0x{error.object[error.start]:02x}: {error.reason}"
    return InputError(
        f"{name}, line {line}: the text is not valid {encoding.upper()} ({detail}). Name the "
        "file's encoding with --encoding (encoding= in Python), such as cp1252, latin-1 or "
        "utf-16-le, or save it as UTF-8."
    )


def _holds_nul(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: found a NUL byte, so this is binary data, or UTF-16 without a "
        "byte-order mark. For UTF-16 pass --encoding utf-16-le or utf-16-be (encoding= in Python)."
    )


def _split(texts: Iterator[str], name: str) -> Iterator[list[str]]:
    """Yields the whole lines that each piece of text completes."""
    unfinished = ""
    line = 1
    for text in texts:
        text = unfinished + text
        # A piece is far below the limit, so only the line carried over can exceed it.
        _check_length(text.partition("\n")[0], name, line)
        end = text.rfind("\n") + 1
        unfinished = text[end:]
        if end:
            block = _clean(text[:end])
            line += len(block)
            yield block
    if unfinished.lstrip("\ufeff"):
        _check_line_ends(unfinished, name, line)
        yield _clean(unfinished + "\n")


def _clean(text: str) -> list[str]:
    # Files joined with `cat` carry byte-order marks at the start of later lines too.
    text = text.replace("\r\n", "\n").removeprefix("\ufeff").replace("\n\ufeff", "\n")
    return unicodedata.normalize("NFC", text).split("\n")[:-1]


def _check_length(text: str, name: str, line: int) -> None:
    if len(text) <= MAX_LINE_BYTES // 4:
        return
    if len(text.removeprefix("\ufeff").removesuffix("\r").encode()) > MAX_LINE_BYTES:
        _check_line_ends(text, name, line)
        raise InputError(
            f"{name}, line {line}: the line is over the limit of {MAX_LINE_BYTES >> 20} MiB. "
            "Put one sentence on each line."
        )


def _check_line_ends(text: str, name: str, line: int) -> None:
    if line == 1 and "\r" in text.rstrip("\r"):
        raise InputError(
            f"{name} ends its lines with a bare CR (the old Macintosh format), but lines end at "
            "LF here. Save it with LF or CRLF line ends, or convert it: tr '\\r' '\\n'"
        )
