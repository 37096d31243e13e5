"""`classify --data --out` keeps every cell. The files in readers/inputs are model-written."""

import csv
import decimal
import io
import json
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
import support
from openpyxl.chart import BarChart, Reference
from openpyxl.utils.escape import unescape

from keras_unidrop.cli import classification_commands

INPUTS = support.ROOT / "tests/data/readers/inputs"
FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
TEXTS = [
    *("007", "1234567890123456789", "1,150", "1e5", "TRUE", "NA", "null", "#N/A", "2024-01-02"),
    *("=1+1", "+49 30", "@you", "-", "'quoted'", '"a" b', 'say "no"', '""', "a;b", "a|b", "a\\"),
    *(
        " padded ",
        "two\nlines",
        "cr\rlf\r\n",
        "a\ttab",
        "Ko\u0308ln",
        "好 🙂",
        "\u2028",
        "<b>&amp;",
    ),
]
NUMBERS = {
    "whole": [0, -7, 1234567890123456789, 1234567890123456790],
    "real": [0.1 + 0.2, 1e-7, 2.5e300, -0.5],
    "flag": [True, False],
}


class ByLength:
    """Stands in for a classifier. Its answer shows which text it was given."""

    labels, pairs, thresholds = ("even", "=odd"), False, None

    def predict(self, texts):
        return np.array([[0.25, 0.75] if len(text) % 2 else [0.75, 0.25] for (text,) in texts])

    def _decide(self, found):
        return [self.labels[index] for index in found.argmax(1)]


@pytest.fixture
def classify(monkeypatch, tmp_path):
    monkeypatch.setattr(classification_commands, "load_kind", lambda *_: ByLength())

    def classify(source, suffix, *flags):
        out = tmp_path / f"{source.name}.out.{suffix}"
        status, _, err = support.command("classify", "run", "--data", source, "--out", out, *flags)
        assert status == 0, err
        return out

    return classify


def write(path, records):
    """Writes with each format's own library. Returns the records as that format holds them."""
    kind, rows = path.suffix[1:], [[*records[0]], *([*record.values()] for record in records)]
    if kind in ("csv", "tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="," if kind == "csv" else "\t").writerows(rows)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if isinstance(cell.value, str)):
            cell.data_type = "s"
        book.save(path)
    else:
        path.write_text("\n".join(map(json.dumps, [records] if kind == "json" else records)))
    return read(path)


def read(path):
    kind = path.suffix[1:]
    if kind in ("csv", "tsv"):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file, delimiter="," if kind == "csv" else "\t"))
    if kind == "parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    if kind == "xlsx":
        header, *rows = openpyxl.load_workbook(path).active
        assert not any(cell.data_type in "fe" for row in rows for cell in row)
        return [{a.value: b.value for a, b in zip(header, row, strict=True)} for row in rows]
    lines = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
    return lines[0] if kind == "json" else lines


def is_same(before, after):
    """A cell keeps its value and type. One that a format cannot hold is text, digit for digit."""
    if isinstance(after, str) and not isinstance(before, str):
        return after == "" if before is None else json.loads(after) == before
    return after == before and isinstance(after, bool) == isinstance(before, bool)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", FORMATS)
def test_each_cell_and_key_is_unchanged_from_any_format_to_any(classify, tmp_path, kind, seed):
    draw = random.Random(f"{kind} {seed}")
    keys = draw.sample(["id", "ID", "prediction", "a b ", "=x", "ü,;", "0", 'q"'], 4)
    columns = dict.fromkeys(["text", *keys], TEXTS) | NUMBERS
    if "json" in kind:
        columns["mixed"] = [1, "1", 10**30, 0.5, None, [1, "a"], {}, {"a": {"b": None}}]
    order = draw.sample([*columns], len(columns))
    records = [{key: draw.choice(columns[key]) for key in order} for _ in range(12)]
    stored = write(tmp_path / f"in.{kind}", records)
    for suffix in FORMATS:
        written = read(classify(tmp_path / f"in.{kind}", suffix))
        for before, after in zip(stored, written, strict=True):
            assert [*after][:-2] == order, suffix
            assert all(is_same(before[key], after[key]) for key in order), (suffix, before, after)
            text = before["text"].replace("\r\n", " ").replace("o\u0308", "ö").strip()
            answer = (
                "even" if len(text) % 2 == 0 else "'=odd" if suffix in "csv tsv xlsx" else "=odd"
            )
            assert [*after.values()][-2] == answer if text else not [*after.values()][-2]


def test_long_ids_and_decimals_keep_every_digit(classify, tmp_path):
    ids = [row["id"] for row in read(classify(INPUTS / "big_ids.jsonl", "xlsx"))]
    assert ids == ["1234567890123456789", "1234567890123456790"]
    exact = "0.12345678901234567890123"
    (tmp_path / "a.jsonl").write_text(f'{{"text": "a\\u001b _x000D_", "n": {exact}, "m": 4.750}}')
    assert f'"n": {exact}, "m": 4.750' in classify(tmp_path / "a.jsonl", "jsonl").read_text()
    (row,) = read(classify(tmp_path / "a.jsonl", "parquet"))
    assert (row["n"], row["m"]) == (decimal.Decimal(exact), 4.75)
    (row,) = read(classify(tmp_path / "a.jsonl", "xlsx"))
    assert (unescape(row["text"]), row["n"], row["m"]) == ("a\x1b _x000D_", exact, 4.75)


def test_the_rows_keys_stay(classify):
    keyed = json.loads(classify(INPUTS / "keyed_rows.json", "json").read_text())
    assert keyed["T-18"] == {
        "text": "My card has not come",
        "prediction": "even",
        "probability": 0.75,
    }
    by_column = json.loads(classify(INPUTS / "pandas_index.json", "json").read_text())
    assert by_column["prediction"] == {"1017": "even", "2018": "even"}
    for suffix in ("jsonl", "csv", "parquet", "xlsx"):
        keys = [row["key"] for row in read(classify(INPUTS / "keyed_rows.json", suffix))]
        assert keys == ["T-17", "T-18"]


@pytest.mark.parametrize("layout", ["columns", "index", "split", "table"])
def test_pandas_reads_its_own_layout_back(classify, tmp_path, layout):
    frame = pd.DataFrame({"text": ["a b", "c de"], "n": [1, 2]}, index=["T-1", "T-2"])
    frame.to_json(tmp_path / "a.json", orient=layout)
    found = pd.read_json(classify(tmp_path / "a.json", "json"), orient=layout)
    assert found.to_dict() == frame.assign(prediction=["=odd", "even"], probability=0.75).to_dict()


def test_a_missing_key_stays_missing_and_parquet_keeps_its_schema(classify, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a b", "x": 1}\n{"y": 2, "text": "c"}\n')
    rows = read(classify(tmp_path / "a.jsonl", "jsonl"))
    assert [[*row][:-2] for row in rows] == [["text", "x"], ["y", "text"]]
    (tmp_path / "a.json").write_text('[["n", "text"], [1, "a bc"]]')
    assert read(classify(tmp_path / "a.json", "json"))[1] == [1, "a bc", "even", 0.75]
    frame = pd.DataFrame({"text": ["a b", "c d"], "n": np.int8([1, 2])}, index=[17, 4])
    frame.to_parquet(tmp_path / "a.parquet")
    found = pd.read_parquet(classify(tmp_path / "a.parquet", "parquet"))
    pd.testing.assert_frame_equal(found[["text", "n"]], frame)


def test_a_workbook_stays_whole(classify, tmp_path):
    source, out = (
        INPUTS / "formulas_formats.xlsx",
        classify(INPUTS / "formulas_formats.xlsx", "xlsx"),
    )
    before, after = map(openpyxl.load_workbook, (source, out))
    assert before.sheetnames == after.sheetnames
    for old in (cell for sheet in before for row in sheet for cell in row):
        new = after[old.parent.title][old.coordinate]
        assert (new.value, new.number_format) == (old.value, old.number_format)
        assert getattr(new.hyperlink, "target", 0) == getattr(old.hyperlink, "target", 0)
    assert [cell.value for cell in after.active["H"]] == ["prediction", "even", "even"]


def test_charts_and_the_results_of_formulas_stay(classify, tmp_path):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (["Tickets of May"], [], ["n", "text", "twice"], [1, "a b", "=A4*2"]):
        book.active.append(row)
    book.active["D4"].number_format = "0.0"
    book.active.add_chart(chart := BarChart())
    chart.add_data(Reference(book.active, 1, 4))
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v></v>", b"</f><v>2</v>"))
    out = classify(tmp_path / "a.xlsx", "xlsx")
    rows = [*openpyxl.load_workbook(out, data_only=True).active.values]
    assert rows[2:] == [
        ("n", "text", "twice", "prediction", "probability"),
        (1, "a b", 2, "'=odd", 0.75),
    ]
    assert (
        rows[0][0] == "Tickets of May" and "xl/charts/chart1.xml" in zipfile.ZipFile(out).namelist()
    )


def test_a_table_without_a_header_gets_none(classify):
    out = classify(INPUTS / "first_row_as_header.csv", "csv", "--no-header")
    assert out.read_text().splitlines()[0] == "open,Lost card,'=odd,0.75"


def test_mistakes_write_nothing(classify, tmp_path):
    (tmp_path / "a.csv").write_text(f"text\n{'a' * 40_000}\n")
    for name, message in [
        ("a.csv", "never overwritten"),
        ("b.txt", "must end in"),
        ("b.xlsx", "cannot hold"),
    ]:
        flags = "--data", tmp_path / "a.csv", "--out", tmp_path / name
        assert message in support.command("classify", "run", *flags)[2]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
