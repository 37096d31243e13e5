import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest

from keras_unidrop.data.readers.unlabelled import read_unlabelled
from keras_unidrop.errors import InputError

TABLE = [
    ["id", "text", "label"],
    ["007", ' two\nlines, "quoted" ', "=1+1"],
    ["", "", ""],
    ["8", "Ko\u0308ln", ""],
]
ADDED = {"label": ["=cmd()", "-1", ["@a", "b"]], "+p": np.array([0.5, -1, 0])}


@pytest.fixture
def table(tmp_path):
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(TABLE)
    return read_unlabelled(tmp_path / "in.csv", pairs=False)


def read_back(path):
    if path.suffix == ".xlsx":
        rows = list(openpyxl.load_workbook(path).active)
        assert all(cell.data_type != "f" for row in rows for cell in row)
        return [["" if cell.value is None else cell.value for cell in row] for row in rows]
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_every_cell_stays_and_none_that_is_added_is_a_formula(table, tmp_path, suffix):
    assert table.texts == [('two lines, "quoted"',), ("",), ("Köln",)]
    table.write(tmp_path / f"out{suffix}", ADDED)
    rows = read_back(tmp_path / f"out{suffix}")
    assert [row[:3] for row in rows] == TABLE
    assert [row[3] for row in rows] == ["label_2", "'=cmd()", "-1", "'@a|b"]
    assert rows[0][4] == "'+p" and [float(row[4]) for row in rows[1:]] == [0.5, -1, 0]


def test_json_and_parquet_keep_their_types(tmp_path):
    records = [{"n": 1, "text": "a b", "more": {"x": [1.5]}}, {"n": 2, "text": None, "more": None}]
    (tmp_path / "in.json").write_text(json.dumps(records))
    pd.DataFrame(records).astype({"n": "int8"}).to_parquet(tmp_path / "in.parquet")
    expected = [record | {"y": label} for record, label in zip(records, "=b", strict=True)]
    for name in ("json", "parquet"):
        table = read_unlabelled(tmp_path / f"in.{name}", pairs=False)
        for suffix in ("jsonl", "parquet"):
            table.write(tmp_path / f"{name}.{suffix}", {"y": ["=", "b"]})
        assert [*map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines())] == expected
        written = pyarrow.parquet.read_table(tmp_path / f"{name}.parquet")
        assert written.to_pylist() == expected
    assert written.schema.field("n").type == "int8"


@pytest.mark.parametrize(
    ("name", "content", "options", "texts"),
    [
        ("a.csv", 'text\n"a, b"\n\nc; d\n\n', {}, ["a, b", "", "c; d"]),
        ("a.csv", "text\n5 stars\n1 star\n", {}, ["5 stars", "1 star"]),
        (
            "a.txt",
            "The one\nThe other, too\nThe end\n",
            {},
            ["The one", "The other, too", "The end"],
        ),
        ("a.txt", "Well, no\nYes, sure\n", {}, ["Well, no", "Yes, sure"]),
        ("a.csv", "head,body\na b,c d\n", {"usual": ["body"]}, ["c d"]),
        ("a.csv", "id,text\n1,c d\n", {"usual": ["body"]}, ["c d"]),
    ],
)
def test_the_texts_are_found(tmp_path, name, content, options, texts):
    (tmp_path / name).write_text(content)
    assert read_unlabelled(tmp_path / name, pairs=False, **options).texts == [(t,) for t in texts]


def test_mistakes_write_nothing(table, tmp_path):
    for out, message in [("in.csv", "never overwritten"), ("out.txt", "must end in")]:
        with pytest.raises(InputError, match=message):
            table.write(tmp_path / out, ADDED)
    with pytest.raises(InputError, match="takes a pair of texts"):
        read_unlabelled(tmp_path / "in.csv", pairs=True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
