"""Labelled text in the shapes that people have it in. The files in inputs/ are model-written."""

import csv
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.examples import as_list, as_weighted
from keras_unidrop.data.readers.labelled import read_rows
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"
with (INPUTS / "plain.csv").open(newline="", encoding="utf-8") as file:
    _, *PLAIN = csv.reader(file)
ROWS = [((text,), label) for text, label in PLAIN]
FRAME = pd.DataFrame(PLAIN, columns=["text", "label"])


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return read_rows(tmp_path / name, **options)

    return read


def with_labels(*cells, title="label"):
    return f"text\t{title}\n" + "".join(f"a text {i}\t{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("name", "options", "count", "first", "names"),
    [
        ("plain.csv", {}, 60, ROWS[0], "neg pos"),
        ("array.json", {}, 60, ROWS[0], "neg pos"),
        ("columns.json", {}, 60, ROWS[0], "neg pos"),
        ("table.parquet", {}, 10, (("The lamp works",), "1"), "0 1"),
        ("fasttext_comma.txt", {}, 60, ROWS[0], "neg pos"),
        ("fasttext_one_comma.txt", {}, 60, ((f"{PLAIN[0][0]}, believe me",), "neg"), "neg pos"),
        ("fasttext_label_last.txt", {}, 60, (("My jacket broke on day one",), "neg"), "neg pos"),
        ("text_at_label.txt", {}, 60, (("This jacket broke on day one .",), "neg"), "neg pos"),
        ("text_at_label.txt", {"separator": "@"}, 60, None, "neg pos"),
        ("single_quotes.csv", {}, 60, ((f'{PLAIN[0][0]}; "honestly" it did',), "neg"), "neg pos"),
        ("semicolon_no_header.csv", {}, 40, (("weather we study eat good",), "4,75"), ""),
        ("minus_one.csv", {}, 60, (ROWS[0][0], "-1"), "-1 0 1"),
        ("chinese_no_header.csv", {}, 12, (("我的卡还没有到0",), "其他"), "其他 卡片 费用"),
        ("label_lists.jsonl", {}, 60, (ROWS[0][0], ("1", "2")), "0 1 2"),
        ("fasttext_tab_several.txt", {}, 60, (ROWS[0][0], ("neg", "urgent")), "neg pos urgent"),
        ("several_label_ids.tsv", {}, 60, (ROWS[0][0], ("0",)), "0 3 7"),
        ("two_label_ids.tsv", {"multi_label": True}, 60, (ROWS[0][0], ("0", "3")), "0 3 7 12"),
        ("two_label_ids.tsv", {"multi_label": False}, 60, (ROWS[0][0], "0,3"), ""),
        ("unknown_header.csv", {"multi_label": True}, 60, None, "obscene toxic"),
        (
            "unknown_header.csv",
            {"label": ["toxic", "obscene", "insult"]},
            60,
            (ROWS[0][0], ()),
            "obscene toxic",
        ),
    ],
)
def test_a_sample_file_gives_its_rows(name, options, count, first, names):
    rows = as_list(ud.data.read_labelled(INPUTS / name, **options))
    assert len(rows) == count and rows[0] == (first or rows[0])
    assert (ud.data.label_names(rows) or []) == names.split()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unknown_header.csv", "0/1 columns. The columns are: 0: 'id', 1: 'comment_text'"),
        ("two_label_ids.tsv", r"line 2: '0,3' looks like .*--multi-label.* 0\.3.*--regression"),
        ("scores_with_na.csv", "line 19: the label 'NA' may mean that there is none"),
        ("no_label_column.csv", "60 classes for 60 rows, so no column looks like a label"),
    ],
)
def test_an_implausible_sample_file_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_rows(INPUTS / name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("totals_row.csv", "left out 1 row(s) of totals"),
    ],
)
def test_a_doubtful_sample_file_gets_a_warning(caplog, name, message):
    read_rows(INPUTS / "plain.csv")
    assert not caplog.records
    read_rows(INPUTS / name)
    assert message in caplog.text


@pytest.mark.parametrize("word", ["NaN", "n/a", "#DIV/0!", "unknown"])
def test_any_word_among_scores_is_named(read, word):
    with pytest.raises(InputError, match=f"line 19: the label '{word}'"):
        read((INPUTS / "scores_with_na.csv").read_text().replace("NA", word))


def test_the_log_shows_examples_as_they_were_understood(caplog):
    with caplog.at_level("INFO", "keras_unidrop"):
        read_rows(INPUTS / "fasttext_tab_several.txt")
    assert "'The jacket broke on day one' -> ('neg', 'urgent')" in caplog.text


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [["May's reviews"], [], ["Text", "Label"], *PLAIN]:
        sheet.append(row)
    book.save(path)


WRITERS = {
    **{
        f"{layout}.json": lambda path, layout=layout: FRAME.to_json(path, orient=layout)
        for layout in ("records", "columns", "split", "index", "table", "values")
    },
    "lists.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"), indent=1)),
    "lines.json": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": FRAME.to_excel,
    "notes first.xlsx": workbook,
    "a.csv.zip": FRAME.to_csv,
    "a.csv.xz": FRAME.to_csv,
    "single quotes.csv": lambda path: FRAME.to_csv(path, quotechar="'", quoting=csv.QUOTE_ALL),
    "title.tsv": lambda path: path.write_text("May\n" + FRAME.to_csv(sep="\t", quoting=1)),
    "[a]*.csv": FRAME.to_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_clean_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read_rows(tmp_path / name) == ROWS


def test_a_folder_for_each_class_a_dataframe_and_several_files(tmp_path):
    for index, (text, label) in enumerate(PLAIN):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{index}.txt").write_text(text.replace(" ", "\n", 1) + "\n")
    (tmp_path / "neg" / ".DS_Store").write_bytes(b"\0")
    assert sorted(read_rows(tmp_path)) == sorted(ROWS)
    renamed = FRAME.set_axis(["a", "b"], axis=1)[["b", "a"]]
    assert read_rows([INPUTS / "plain.csv", renamed]) == ROWS * 2
    mixed = read_rows([INPUTS / "plain.csv", INPUTS / "fasttext_tab_several.txt"])
    assert (mixed[0][1], mixed[60][1]) == (("neg",), ("neg", "urgent"))


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["['a', 'b c']", "[]", "['a']"], {}),
        (["['a' 'b c']", "[]", "['a']"], {}),
        (['["a", "b c"]', "", "a"], {}),
        (["a, b c", "", "a"], {"multi_label": True}),
        (["b c|a", "", "a"], {"multi_label": True}),
    ],
)
def test_the_spellings_of_several_labels(read, cells, options):
    rows = read(with_labels(*cells), **options)
    assert [label for _, label in rows] == [("a", "b c"), (), ("a",)]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["[0, 1]", "[0, 2]", "[1, 2]"], [("0", "1"), ("0", "2"), ("1", "2")]),
        (["[1. 0. 0.]", "[0. 0. 1.]"], ["0", "2"]),
        (["1,5", "2", "5", "4,5"], ["1,5", "2", "5", "4,5"]),
        (["Food, drink", "Travel"], ["Food, drink", "Travel"]),
    ],
)
def test_what_only_looks_like_another_kind_of_label(read, cells, labels):
    assert [label for _, label in read(with_labels(*cells))] == labels


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (with_labels("a", "b", "a;b"), {}, "line 4: 'a;b' looks like several labels"),
        (with_labels("a", "b", "a b"), {}, "line 4: 'a b' looks like several labels"),
        (with_labels("[0, 1, 1]", "[null, 1, 0]"), {}, "line 3: .* have 'null'"),
        (with_labels("[0.2, 0.8]", "[0.5, 0.5]"), {}, "line 2: .* have '0.2'"),
        (with_labels("0", "1", "NA"), {}, "line 4: the label 'NA'"),
        ("text,a,b\nx y,0,1\ny z,-1,0\n", {"label": ["a", "b"]}, "line 3: column 'a' has '-1'"),
        ("text,label,w\nx y,a,1\ny z,b,-2\n", {"weight": "w"}, "line 3: the weight '-2'"),
        ("text,label\nx y,a\n", {"quote": "double"}, "one character or 'none'"),
        ('[{"text": "a", "label": 1},\n oops]', {}, "line 2: this is not valid JSON"),
        ('{"text": ["a", "b"], "label": [1]}', {}, "JSON, but no table"),
    ],
)
def test_a_fault_is_named_with_its_line(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_a_column_of_labels_with_no_1_gets_a_warning(caplog):
    read_rows(INPUTS / "unknown_header.csv", multi_label=True)
    assert "no example has the label(s) ['insult']" in caplog.text


def test_a_first_row_with_no_label_is_not_skipped_silently(read, caplog):
    rows = read("no label\n" + "".join(f"all is well, in {i};4,75\n" for i in range(6)))
    assert rows == [((f"all is well, in {i}",), "4,75") for i in range(6)]
    assert "line 1: this has one cell" in caplog.text


def test_a_separator_for_json_gets_a_warning(caplog):
    read_rows(INPUTS / "array.json", separator=";")
    assert "are for CSV and TSV" in caplog.text


def test_weights_and_a_named_dialect(tmp_path):
    (tmp_path / "a").write_text("w#text#kind\n0,5#~a#b~#x\n2#c d#y\n")
    dataset = ud.data.read_labelled(tmp_path / "a", weight="w", separator="#", quote="~")
    rows, weights = as_weighted(dataset)
    assert rows == [(("a#b",), "x"), (("c d",), "y")] and weights.tolist() == [0.5, 2]


WORDS = st.sampled_from(["so", "Köln", "it's", "well,", '"no"', "a;", "5", "好", "two\nlines"])


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.lists(st.lists(WORDS, min_size=1, max_size=5).map(" ".join), min_size=1, max_size=8),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_written_rows_come_back_in_any_dialect(tmp_path_factory, texts, separator, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    pd.DataFrame({"text": texts, "label": "x"}).to_csv(path, sep=separator, quoting=quoting)
    assert read_rows(path) == [((text.replace("\n", " "),), "x") for text in texts]
