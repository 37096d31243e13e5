import bz2
import gzip
import io
import lzma
import os
import tracemalloc
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_unidrop.data.readers.lines import MAX_LINE_BYTES, read_lines, read_stream
from keras_unidrop.errors import InputError

LINES = ["Grüße aus Köln", "", " café 🙂 "]
TEXT = "\n".join(LINES) + "\n"


@pytest.fixture
def write(tmp_path):
    def write(data):
        path = tmp_path / "corpus.txt"
        path.write_bytes(data)
        return path

    return write


class Trickle(io.BytesIO):
    """Hands out a few bytes at a time, as a slow pipe does."""

    def __init__(self, data, size):
        super().__init__(data)
        self.size = size

    def readinto(self, buffer):
        return super().readinto(memoryview(buffer)[: self.size])


def zipped(data, *names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names or ["a.txt", "_about.txt", "__MACOSX/._a.txt"]:
            archive.writestr(name, data)
    return buffer.getvalue()


FORMS = {
    "clean": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "joined boms": "".join(f"\ufeff{line}\n" for line in LINES).encode(),
    "nfd": unicodedata.normalize("NFD", TEXT).encode(),
    "no final newline": TEXT[:-1].encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "bz2": bz2.compress(TEXT.encode()),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    "gzip members": gzip.compress(TEXT.encode()[:3]) + gzip.compress(TEXT.encode()[3:]) + b"\0\0",
    **{
        codec: ("\ufeff" + TEXT).encode(codec)
        for codec in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_lines(write, form):
    assert list(read_lines(write(FORMS[form]))) == LINES
    assert list(read_stream(Trickle(FORMS[form], 6), "stdin")) == LINES


def test_the_content_and_not_the_name_says_how_a_file_is_packed(tmp_path, write):
    (tmp_path / "unpacked.gz").write_bytes(FORMS["clean"])
    assert list(read_lines(tmp_path / "unpacked.gz")) == LINES
    assert list(read_lines(write(zipped(TEXT)))) == LINES


def test_lines_end_at_lf_alone(write):
    path = write("\ufeffa\rb\r\nc\u2028d\x0b\x0c\x85\ne".encode())
    assert list(read_lines(path)) == ["a\rb", "c\u2028d\x0b\x0c\x85", "e"]


def test_lines_end_at_cr_in_a_file_without_lf(write):
    assert list(read_lines(write(b"a\rb\r" * 200_000))) == ["a", "b"] * 200_000
    with pytest.raises(InputError, match="bare CR"):
        list(read_stream(io.BytesIO(b"a\rb\r"), "stdin"))


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_an_empty_file_has_no_lines(write, data):
    assert list(read_lines(write(data))) == []


def test_encoding_applies_unless_there_is_a_byte_order_mark(write):
    assert list(read_lines(write("Köln €\n".encode("cp1252")), "cp1252")) == ["Köln €"]
    assert list(read_lines(write(TEXT.encode("utf-16-be")), "utf-16-be")) == LINES
    assert list(read_lines(write("一二".encode("utf-16-le")), "utf-16-le")) == ["一二"]
    assert list(read_lines(write(TEXT.encode("utf-8-sig")), "cp1252")) == LINES


@pytest.mark.parametrize("bad", [b"K\xf6ln\nmore\n", b"cut \xc3"])
@pytest.mark.parametrize("good_lines", [0, 2, 50_000])
def test_undecodable_bytes_name_the_line(write, good_lines, bad):
    path = write("schön\n".encode() * good_lines + bad)
    with pytest.raises(InputError, match=rf"corpus.txt, line {good_lines + 1}: .*--encoding"):
        list(read_lines(path))


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\n", "klingon", "Unknown encoding 'klingon'"),
        (b"a\n", "hex", "Unknown encoding 'hex'"),
        (b"a\nb\0\n", None, "line 2: this is not UTF-8 text"),
        (TEXT.encode("utf-16-le"), None, "line 1: .*--encoding.*utf-16-le"),
        (TEXT.encode("utf-16-le"), "utf-16", "utf-16-le"),
        (FORMS["gzip"][:-5], None, "damaged or cut short"),
        (FORMS["gzip"][:-8] + b"12345678", None, "damaged or cut short"),
        (zipped(TEXT)[:-30], None, "damaged or cut short"),
        (zipped(TEXT, "a.txt", "b.txt"), None, "zip archive with 2 data files"),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_what_is_not_text_is_refused(write, data, encoding, message):
    with pytest.raises(InputError, match=message):
        list(read_lines(write(data), encoding))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="nothing does not exist"):
        list(read_lines(tmp_path / "nothing"))
    with pytest.raises(InputError, match="is a folder"):
        list(read_lines(tmp_path))


def test_a_line_is_given_before_the_next_arrives():
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)  # Reading ahead then ends the stream instead of hanging.
    with open(read_end, "rb", buffering=0) as stream, open(write_end, "wb", buffering=0) as writer:
        lines = read_stream(stream, "stdin")
        for text in ["a", "", "bc"]:
            writer.write(text.encode() + b"\n")
            assert next(lines) == text


def test_the_line_limit_is_exact_and_in_bytes(write):
    longest = "ä" * (MAX_LINE_BYTES // 2)
    assert list(read_lines(write(f"a\n{longest}\r\n".encode()))) == ["a", longest]
    with pytest.raises(InputError, match=r"line 2: .* limit of 1 MiB"):
        list(read_lines(write(f"a\n{longest}b\n".encode())))


def test_a_huge_line_is_refused_without_being_read():
    stream = io.BytesIO(b"a" * (16 << 20))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        list(read_stream(stream, "stdin"))
    assert stream.tell() < 2 << 20


def test_a_gzip_without_end_is_refused(write):
    ten_gigabytes = gzip.compress(b"some short line\n" * (1 << 19)) * 1280
    with pytest.raises(InputError, match=r"100 times.* 64 MiB"):
        list(read_lines(write(ten_gigabytes)))


def test_a_repetitive_gzip_is_read_in_constant_memory(write):
    path = write(gzip.compress((b"x" * 127 + b"\n") * (1 << 17)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_lines(path)) == 1 << 17
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None, database=None)
@given(
    lines=st.lists(st.text("ab \r\t\u2028ö\u0308🙂上", max_size=6), max_size=6),
    codec=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    packed=st.booleans(),
    size=st.integers(6, 15),
)
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, codec, packed, size):
    data = "".join(line + "\r\n" for line in lines).encode(codec)
    stream = Trickle(gzip.compress(data) if packed else data, size)
    assert list(read_stream(stream, "stdin")) == [unicodedata.normalize("NFC", x) for x in lines]


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([b"", b"\x1f\x8b\x08", b"\xff\xfe", b"\0\0\xfe\xff"]), st.binary())
def test_any_bytes_give_lines_or_an_input_error(start, rest):
    try:
        assert not any("\n" in line for line in read_stream(io.BytesIO(start + rest), "stdin"))
    except InputError as error:
        assert str(error).startswith("stdin")
