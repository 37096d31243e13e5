"""What the labels' cells mean. The files in inputs/ are model-written."""

import collections
import json
from pathlib import Path

import pyarrow.parquet
import pytest

import keras_unidrop as ud
from keras_unidrop.data.class_weights import example_weights
from keras_unidrop.data.examples import as_list
from keras_unidrop.data.labels import encode_labels
from keras_unidrop.data.readers.labelled import read_rows
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"


def labels_in(path, **options):
    return [label for _, label in as_list(ud.data.read_labelled(path, **options))]


@pytest.fixture
def labels(tmp_path):
    def labels(*cells, **options):
        rows = "".join(f"the text number {i}\t{cell}\n" for i, cell in enumerate(cells))
        (tmp_path / "a.tsv").write_text(f"text\tlabel\n{rows}", encoding="utf-8")
        return labels_in(tmp_path / "a.tsv", **options)

    return labels


def test_a_number_with_two_readings_is_asked_about(labels):
    path = INPUTS / "thousands.csv"
    with pytest.raises(InputError, match=r"line 3: '1,150' may be 1150 or 1\.15.*--decimal"):
        labels_in(path)
    assert labels_in(path, decimal=".") == ["480", "1150", "7900", "35"]
    assert encode_labels(labels_in(path, decimal=","), None) == pytest.approx([480, 1.15, 7.9, 35])
    with pytest.raises(InputError, match=r"'1\.150' may be 1\.15 or 1150"):
        labels("480", "1.150", multi_label=False)
    with pytest.raises(InputError, match="may be 1150 or"):
        as_list([("a", "480"), ("b", "1,150")])
    with pytest.raises(InputError, match="'4,5' does not have the decimal mark"):
        labels("4,5", "3", decimal=".")


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["1,150", "12.5"], [1150, 12.5]),
        (["1,150", "2,000,000"], [1150, 2e6]),
        (["1,150", "1,234.5"], [1150, 1234.5]),
        (["1.150", "1.234,5"], [1150, 1234.5]),
        (["1,150", "0,125", "4,75"], [1.15, 0.125, 4.75]),
        (["1\xa0234,5", "−3", "１２"], [1234.5, -3, 12]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["4.750", "5", "3.200"], [4.75, 5, 3.2]),
    ],
)
def test_the_other_cells_show_the_decimal_mark(labels, cells, scores):
    assert encode_labels(labels(*cells), None) == pytest.approx(scores)


def test_a_number_that_is_stored_as_one_is_in_no_doubt(tmp_path):
    (tmp_path / "a.json").write_text('{"text": ["a b", "c d"], "score": [480, 1.125]}')
    assert labels_in(tmp_path / "a.json") == ["480", "1.125"]


def test_weights_are_read_as_scores_are(tmp_path):
    (tmp_path / "a.tsv").write_text("text\tlabel\tw\na b\tx\t1,200\nc d\ty\t30\n")
    with pytest.raises(InputError, match="may be 1200 or"):
        read_rows(tmp_path / "a.tsv", weight="w")
    assert [row[2] for row in read_rows(tmp_path / "a.tsv", weight="w", decimal=".")] == [1200, 30]


def test_whole_numbers_that_never_repeat_are_asked_about():
    rows = [(f"item {i}", 100 + 7 * i) for i in range(30)]
    with pytest.raises(InputError, match=r"--regression.*--no-regression"):
        ud.data.label_names(rows)
    assert len(ud.data.label_names(rows, regression=False)) == 30


@pytest.mark.parametrize("unit", ["${}", "{} €", "{}%", "{} kg"])
def test_amounts_with_a_unit_are_asked_about(unit):
    rows = [("a", unit.format(480.5)), ("b", unit.format(12))]
    with pytest.raises(InputError, match=r"remove the unit.*--no-regression"):
        ud.data.label_names(rows)
    assert len(ud.data.label_names(rows, regression=False)) == 2


def test_hugging_faces_class_names_count():
    rows = read_rows([INPUTS / "class_names_a.parquet", INPUTS / "class_names_b.parquet"])
    assert collections.Counter(label for _, label in rows) == dict.fromkeys(
        ("billing", "damage", "shipping"), 6
    )
    assert all(("charged" in text) == (label == "billing") for (text,), label in rows)


def test_class_names_in_lists_and_the_mark_for_no_label(tmp_path):
    names = {"names": ["a", "b"], "_type": "ClassLabel"}
    features = {"label": names, "tags": {"feature": names, "_type": "List"}, "old": [names]}
    lists = [[0, 1], [], [1]]
    columns = {"text": ["x y", "y z", "z x"], "label": [1, -1, 0], "tags": lists, "old": lists}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=notes), path)
    for name in ("tags", "old"):
        assert labels_in(path, label=name) == [("a", "b"), (), ("b",)]
    with pytest.raises(InputError, match=r"row 2: the label '-1' .*--skip-unlabelled"):
        labels_in(path)
    assert labels_in(path, skip_unlabelled=True) == ["b", "a"]


def test_rejected_answers_are_left_out(caplog):
    path = INPUTS / "rejected_answers.jsonl"
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    accepted = [((row["text"],), row["label"]) for row in stored if row["answer"] == "accept"]
    assert read_rows(path) == accepted and len(accepted) == 9
    assert "left out 9 row(s) whose `answer`" in caplog.text
    assert len(read_rows(path, label="answer")) == 18


def test_several_labels_behind_a_hash_or_in_bare_brackets():
    with pytest.raises(InputError, match=r"line 20: 'shipping#billing' looks like several"):
        labels_in(INPUTS / "hash_labels.csv")
    found = labels_in(INPUTS / "hash_labels.csv", multi_label=True)
    assert found == labels_in(INPUTS / "bare_lists.csv")
    assert set(found) == {("billing",), ("shipping",), ("damage",), ("billing", "shipping")}


@pytest.mark.parametrize("both", ["a/b c", "a + b c", "a & b c", "a#b c"])
def test_any_mark_between_labels_that_also_come_alone(labels, both):
    with pytest.raises(InputError, match="looks like several labels"):
        labels("a", "b c", both)
    assert labels("a", "b c", both, multi_label=True)[2] == ("a", "b c")
    assert labels("a", "b c", both, multi_label=False)[2] == both


@pytest.mark.parametrize(
    "cells", [("{a,b c}", "{a}"), ("('a', 'b c')", "('a',)"), ("{'a', 'b c'}", "{'a'}")]
)
def test_lists_in_other_brackets(labels, cells):
    assert labels(*cells) == [("a", "b c"), ("a",)]


def test_marks_inside_a_name_stay(labels):
    names = ["C#", "C", "C++", "I/O", "[deleted]"]
    assert labels(*names) == names
    assert labels(*names[:4], multi_label=True) == [(name,) for name in names[:4]]


def test_a_tag_for_each_word_is_refused(tmp_path):
    tags = [("we flew to Rome", "PRON VERB ADP NOUN"), ("it rains", "PRON VERB"), ("go", "VERB")]
    (tmp_path / "spaces.tsv").write_text("text\tlabel\n" + "\n".join(map("\t".join, tags)))
    ids = {"text": ["a, b c", "d e"], "labels": [[0, 0, 1, 0], [0, 0]]}
    tokens = {"tokens": [["a", "b"], ["c"]], "ner_tags": [[0, 1], [0]]}
    for source in (INPUTS / "tags_per_word.jsonl", tmp_path / "spaces.tsv", ids, tokens):
        with pytest.raises(InputError, match="tagging, which is not supported"):
            read_rows(source)
    with pytest.raises(InputError, match="or a span"):
        read_rows({"text": ["Paris is large"], "label": [[[0, 5, "LOC"]]]})
    with pytest.raises(InputError, match="tagging"):
        as_list([(text, each.split()) for text, each in tags])


def test_true_and_false_are_two_classes_however_they_are_spelt():
    paths = [INPUTS / "bools.csv", INPUTS / "bools.jsonl"]
    assert collections.Counter(labels_in(paths)) == {"True": 12, "False": 12}
    names = ud.data.label_names(read_rows(paths[0]))
    first, second = (encode_labels(labels_in(path), names).tolist() for path in paths)
    assert first == second == [1] * 6 + [0] * 6
    assert example_weights(read_rows(paths[1]), {"False": 3, "True": 1}).sum() == 24
    assert len(set(labels_in([paths[0], {"text": ["a b", "c d"], "label": [1, 0]}]))) == 2


def test_codes_stay_apart_and_whole_numbers_merge(labels):
    assert {"250", "250.0", "250.00"} <= set(labels_in(INPUTS / "codes.csv"))
    assert labels("1", "1.0", "0") == ["1", "1", "0"]
    assert labels("no", "no", "No.", "ｎｏ", "yes") == ["no"] * 4 + ["yes"]


@pytest.mark.parametrize("mark", ["", "NA", "-"])
@pytest.mark.parametrize("kinds", [["a", "b"], ["0.5", "1.5"]])
def test_an_unlabelled_row_can_be_skipped_without_changing_the_task(labels, caplog, mark, kinds):
    cells = [*kinds * 100, mark, *kinds * 150]
    with pytest.raises(InputError, match=r"line 202: .*--skip-unlabelled"):
        labels(*cells)
    assert labels(*cells, skip_unlabelled=True) == kinds * 250
    assert "left out 1 row(s) with no label" in caplog.text


def test_minus_beside_plus_is_a_class(labels):
    assert labels("+", "-", "0") == ["+", "-", "0"]
    assert labels("+", "-", "?", "", skip_unlabelled=True) == ["+", "-"]


def test_na_can_be_a_class(labels):
    assert labels("EU", "NA", skip_unlabelled=False) == ["EU", "NA"]
