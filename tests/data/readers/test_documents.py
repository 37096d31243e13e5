"""Files that declare their layout, and those that are not read. inputs/ is model-written."""

import csv
import gzip
import json
import tarfile
import time
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.data.readers.labelled import read_rows
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"


def test_one_cell_in_single_quotes_does_not_change_the_quote():
    rows = read_rows(INPUTS / "one_quoted_title.csv")
    assert (rows[0][0], rows[-1][0]) == (("'Vertigo'",), ('She said "never" and left',))


def test_a_csv_whose_lines_end_in_cr_reads_as_the_csv_module_reads_it(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'text,label\r"two\nlines",x\r"a, b",y\rc d,x\r')
    assert read_rows(tmp_path / "a.csv") == [
        (("two lines",), "x"),
        (("a, b",), "y"),
        (("c d",), "x"),
    ]


def test_the_separator_is_declared_or_asked_for(tmp_path):
    path, body = tmp_path / "a.csv", "a b,c d;x\ne f,g h;x\n"
    path.write_text(body)
    with pytest.raises(InputError, match=r"any of \[',', ';'\].*--separator"):
        read_rows(path)
    expected = read_rows(path, separator=";")
    assert expected[0] == (("a b,c d",), "x")
    for top in ("sep=;\n", "text;label\n"):
        path.write_text(top + body)
        assert read_rows(path) == expected


def test_a_workbooks_escapes_and_styled_cells():
    assert read_rows(INPUTS / "line_breaks.xlsx")[0] == (("Hello, parcel 0 is late",), "late")
    rows = read_rows(INPUTS / "styled_last_row.xlsx")
    assert rows == [(("Where is my card",), "a"), (("I want a refund",), "b")]


def test_sheets_of_one_kind_are_asked_about(tmp_path):
    book = openpyxl.Workbook()
    for name in ("May", "June"):
        sheet = book.create_sheet(name)
        sheet.append(["text", "label"])
        sheet.append([f"sent in {name}", "x"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"\['May', 'June'\].*--sheet"):
        read_rows(tmp_path / "a.xlsx")
    assert read_rows(tmp_path / "a.xlsx", sheet="June") == [(("sent in June",), "x")]
    with pytest.raises(InputError, match=r"'July'.*'May', 'June'"):
        read_rows(tmp_path / "a.xlsx", sheet="July")


def test_parquet_with_an_unused_category_column(tmp_path):
    count = 120_000
    shops = pyarrow.array([f"the shop number {i % 20_000}" for i in range(count)])
    columns = {"text": ["a b", "c d"] * (count // 2), "label": [0, 1] * (count // 2)}
    table = pyarrow.table(columns | {"shop": shops.dictionary_encode()})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert len(read_rows(tmp_path / "a.parquet")) == count


def test_parquet_without_pandas_and_within_its_limit(tmp_path):
    """It runs in a process of its own, as only there is pandas absent and Arrow's peak ours."""
    times = pyarrow.array([1_700_000_000_123_456_789], pyarrow.timestamp("ns"))
    nested = pyarrow.StructArray.from_arrays([times], ["at"])
    spans = times.cast("int64").cast(pyarrow.duration("ns"))
    table = pyarrow.table({"text": ["a b"], "label": ["x"], "t": times, "n": nested, "d": spans})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    script = f"""
import sys, types
class NoPandas:
    def find_spec(name, *_):
        if name == "pandas":
            raise ImportError(name)
sys.meta_path.insert(0, NoPandas)
# The package's own __init__ would take seconds to import TensorFlow.
sys.modules["keras_unidrop.data"] = package = types.ModuleType("keras_unidrop.data")
package.__path__ = [{str(support.ROOT / "keras_unidrop/data")!r}]
import pyarrow
from keras_unidrop.data.readers import selection, tables
table = tables.read_table({str(tmp_path / "a.parquet")!r}, "labelled")
print(selection.select([table], selection.Options()), next(table.rows())[1][2])
try:
    tables.read_table({str(INPUTS / "repeated_value.parquet")!r}, "labelled")
except ValueError as error:
    print(error, pyarrow.default_memory_pool().max_memory() < 64 << 20)
"""
    rows, refusal = support.run_python("-c", script).splitlines()
    assert rows == "[(('a b',), 'x')] 2023-11-14 22:13:20.123456789"
    assert "100 times its size" in refusal and refusal.endswith("True")


def test_json_lines_with_a_new_key_in_each_row_take_linear_time(tmp_path):
    rows = ({"text": f"a {i}", "label": i % 2, f"key {i}": 1} for i in range(20_000))
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    start = time.process_time()
    assert len(read_rows(tmp_path / "a.jsonl")) == 20_000
    assert time.process_time() - start < 10  # A column for each key makes 400 million cells.


def test_nested_annotations_are_named_and_the_advice_works(tmp_path):
    path = INPUTS / "nested_annotations.json"
    for options in ({}, {"text": "data", "label": "annotations"}):
        with pytest.raises(InputError, match=r"Label Studio's JSON export.*such as CSV"):
            read_rows(path, **options)
    rows = [
        (task["data"]["text"], *task["annotations"][0]["result"][0]["value"]["choices"])
        for task in json.loads(path.read_text())
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "topic"), *rows])
    assert read_rows(tmp_path / "a.csv") == [((text,), label) for text, label in rows]


def office(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml" if path.suffix == ".docx" else "mimetype", "a")
        archive.writestr("content.xml", "<a/>")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("intents.yml", None, r"YAML.*Rasa.*\.csv"),
        ("film.de.srt", None, "subtitles.*a sentence a line"),
        ("both_sides.xml", None, "WMT's XML.*two text files"),
        ("film.txt", b"1\r\n00:00:01,000 --> 00:00:02,500\r\nHallo\r\n", "subtitles"),
        ("film", b"WEBVTT\n\n00:01.000 --> 00:02.500\nHallo\n", "subtitles"),
        ("strings.xml", b"<resources><string name='a'>b</string></resources>", "XML, but not"),
        ("app.ts", b"<?xml version='1.0'?><TS><source>a</source></TS>", "XML, but not"),
        ("page", b"<!DOCTYPE html><html></html>", "a web page"),
        ("a.conllu", b"1\tParis\tNOUN\n", "tagging"),
        ("a.pdf", b"%PDF-1.7\n", "a document"),
        ("a.docx", office, "a document"),
        ("a.ods", office, r"a spreadsheet.*\.xlsx"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", r"a spreadsheet.*\.xlsx"),
        ("de.mo", b"\xde\x12\x04\x95\0\0\0\0", r"compiled gettext.*\.po"),
        ("a.db", b"SQLite format 3\0", "SQLite"),
        ("a.tgz", gzip.compress(tarfile.TarInfo("a.txt").tobuf()), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_named_by_every_reader(tmp_path, name, content, message):
    path = INPUTS / name if content is None else tmp_path / name
    if content:
        content(path) if callable(content) else path.write_bytes(content)
    for read in (read_rows, ud.data.read_pairs, lambda path: ud.data.read_parallel(path, path)):
        with pytest.raises(InputError, match=message):
            read(path)
