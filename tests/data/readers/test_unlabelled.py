"""The texts of a table to label. The files in inputs/ are model-written."""

from pathlib import Path

import pytest

from keras_unidrop.data.readers.unlabelled import read_unlabelled
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"


def texts_in(path, **options):
    return [text for (text,) in read_unlabelled(path, pairs=False, **options).texts]


@pytest.mark.parametrize(
    ("name", "content", "options", "texts"),
    [
        ("a.csv", 'text\n"a, b"\n\nc; d\n\n', {}, ["a, b", "", "c; d"]),
        ("a.csv", "text\na;b\nc;d\ne;f\n", {}, ["a;b", "c;d", "e;f"]),
        ("a.csv", "text\n5 stars\n1 star\n", {}, ["5 stars", "1 star"]),
        ("a.txt", "The one\nThe other, too\nEnd\n", {}, ["The one", "The other, too", "End"]),
        ("a.txt", "Well, no\nYes, sure\n", {}, ["Well, no", "Yes, sure"]),
        ("a.txt", "Review\nI paid 5\nIt is 6\n", {}, ["Review", "I paid 5", "It is 6"]),
        ("a.txt", "Help\nroom5\nroom6\n", {}, ["Help", "room5", "room6"]),
        ("a.txt", "Hi, question\nOk, so\nBye\n", {}, ["Hi, question", "Ok, so", "Bye"]),
        ("a.txt", "id, text\n1, c d\n", {}, ["c d"]),
        ("a.txt", "id,text\n1,c d\n", {}, ["c d"]),
        ("a.csv", "head,body\na b,c d\n", {"usual": ["body"]}, ["c d"]),
        ("a.csv", "id,text\n1,c d\n", {"usual": ["body"]}, ["c d"]),
        ("a.csv", "ticket,body\nT-1,a b\nT-2,c d\n", {}, ["a b", "c d"]),
        ("a.json", '[["id", "text"], [1, "a b"]]', {}, ["a b"]),
        ("a.json", '{"text": {"T-1": "a b", "T-2": "c d"}}', {}, ["a b", "c d"]),
    ],
)
def test_the_texts_are_found(tmp_path, name, content, options, texts):
    (tmp_path / name).write_text(content)
    assert texts_in(tmp_path / name, **options) == texts


@pytest.mark.parametrize(
    "name", ["plain_lines_quote.txt", "plain_lines_semicolon.txt", "first_line_as_header.txt"]
)
def test_each_plain_line_is_a_text(name):
    assert texts_in(INPUTS / name) == (INPUTS / name).read_text().splitlines()


def test_a_first_row_that_may_be_a_header_is_asked_about():
    path = INPUTS / "first_row_as_header.csv"
    with pytest.raises(InputError, match=r"line 1: .*Lost card.*--header or --no-header"):
        texts_in(path)
    assert texts_in(path, header=False) == ["Lost card", *texts_in(path, header=True)]
    assert len(texts_in(path, header=False)) == 4


def test_a_model_of_pairs_needs_two_columns():
    with pytest.raises(InputError, match="takes a pair of texts"):
        read_unlabelled(INPUTS / "plain.csv", pairs=True)
