import csv
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_unidrop.data.readers.pair_columns import TablePairs
from keras_unidrop.data.readers.tables import read_table
from keras_unidrop.errors import InputError

BODY = "Hallo\tHello\nJa, gut\tYes, fine\n"
PAIRS = [("Hallo", "Hello"), ("Ja, gut", "Yes, fine")]


def tsv_pairs(path, columns=None, header=None):
    return TablePairs(read_table(path, "pairs", separator="tab"), None, columns, header)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "pairs.tsv"
        path.write_bytes(text.encode())
        pairs = tsv_pairs(path, **options)
        assert len(pairs) == len(list(pairs))
        return list(pairs)

    return read


@pytest.mark.parametrize(
    "top",
    [
        "",
        "source\ttarget\n",
        "\ufeffSRC\tTGT\r\n",
        "de\ten\n",
        "de-DE\ten_US\n",
        "Deutsch\tEnglish\tnote\n",
        "source_text\tTarget sentence\n",
        "My corpus\n\nde\ten\n",
        "My corpus\t\nMay 2024\t\n\t\nde\ten\n",
        "de\ten\nde\ten\n",
        "\n\t\n",
    ],
)
def test_titles_headers_and_empty_rows_are_skipped(read, top):
    assert read(top + BODY + "\n\t\n") == PAIRS


@pytest.mark.parametrize("row", [("Deutsch", "German"), ("Quelle", "source"), ("Hi", "Hallo")])
def test_a_first_row_that_is_a_translation_stays(read, row):
    assert read("\t".join(row) + "\n" + BODY) == [row, *PAIRS]


def test_the_header_can_be_forced_either_way(read):
    assert read("Title\nFrage\tAntwort\n" + BODY, header=True) == PAIRS
    assert read("es\tit\n" + BODY, header=False) == [("es", "it"), *PAIRS]


def test_a_skipped_header_is_logged(read, caplog):
    with caplog.at_level(logging.INFO):
        read("de\ten\n" + BODY)
    (message,) = caplog.messages
    assert "The header is line 1.\n  'Hallo' -> 'Hello'" in message


@pytest.mark.parametrize("header", ["id\tde\ten", "note\tsource\ttarget"])
def test_the_header_names_the_columns(read, header):
    assert read(f"{header}\na\tb\tc\n") == [("b", "c")]


@pytest.mark.parametrize("columns", [(2, 1), ("english", "GERMAN"), ["English", 1]])
def test_columns_by_index_or_name(read, columns):
    text = "Title\nid\tGerman\tEnglish\tnote\n1\tHallo\tHello\tx\n2\tJa\tYes\n"
    assert read(text, columns=columns) == [("Hello", "Hallo"), ("Yes", "Ja")]


def test_blank_sides_are_passed_on(read):
    assert read("a\t\n\tb\n" + BODY) == [("a", ""), ("", "b"), *PAIRS]


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Hallo', "Hello"), ("Welt", "world")],
        [('"Hallo', "Hello"), ('Welt"', "world")],
        [("Hallo", '"Hello'), ('Welt"', "world")],
        [('"Ja", sagte er', '"Yes," he said'), ("5 Zoll", '5"')],
        [('"Hallo."', '"Hello."'), ("Welt", "world")],
        [('"Hallo, Tom."', '"Hi, Tom."'), ("Ja, gut", "Yes, fine")],
    ],
)
def test_quotes_in_plain_text_stay(read, pairs):
    assert read("".join(f"{source}\t{target}\n" for source, target in pairs)) == pairs


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ('Hallo\t"He said ""hi"""\n', [("Hallo", 'He said "hi"')]),
        ('5"\t"He said ""hi"""\n', [('5"', 'He said "hi"')]),
        ('"de"\t"en"\n"Hallo"\t"Hello"\n', [("Hallo", "Hello")]),
        ('Hallo\tHello\n"Ja, gut"\t"Yes, fine"\n', PAIRS),
        ('"zwei\nZeilen"\ttwo lines\n', [("zwei Zeilen", "two lines")]),
        ('a\t"b\tc"\nd\te\n', [("a", "b\tc"), ("d", "e")]),
    ],
)
def test_a_spreadsheets_quoting_is_undone(read, text, pairs):
    assert read(text) == pairs


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (BODY + "\nallein\n", {}, r"pairs.tsv, line 4: expected 2 columns, found 1"),
        (BODY, {"columns": (1, 2)}, "no single column 2"),
        ("de,en\nHallo,Hello\n", {}, "do not have two columns.*--separator"),
        ("Title\nde;en\nJa, gut;Yes, fine\n", {}, "do not have two columns"),
        ("de\ten\n" + BODY, {"columns": ("de", "fr")}, "no single column 'fr'.* 'de', 1: 'en'"),
        ("de\ten\ten\n" + BODY, {"columns": ("de", "en")}, "no single column 'en'"),
        (BODY, {"columns": ("de", "en"), "header": False}, "must be numbers"),
        (BODY, {"columns": "de"}, "a source and a target"),
        (BODY, {"columns": (0, -1)}, "no single column -1"),
        (BODY, {"columns": (1, 1)}, "two different"),
        ("de\ten\n", {}, "no rows of data"),
        ("a\t\tx\nb\t\ty\n", {}, "no row has text in both"),
        ("\n", {}, "is empty"),
    ],
)
def test_errors_name_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


cells = st.text('ab ",ü', min_size=1, max_size=8).map(lambda text: text.strip() or "a")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(cells, cells), min_size=1), st.booleans())
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, pairs, quote_all):
    path = tmp_path_factory.getbasetemp() / "written.tsv"
    with path.open("w", encoding="utf-8", newline="") as file:
        quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
        csv.writer(file, delimiter="\t", quoting=quoting).writerows(pairs)
    assert list(tsv_pairs(path)) == pairs


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(cells, cells), min_size=1))
def test_stray_quotes_lose_no_row(tmp_path_factory, pairs):
    path = tmp_path_factory.getbasetemp() / "plain.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in [("x", "y"), *pairs]), encoding="utf-8")
    assert len(tsv_pairs(path)) == len([pair for pair in pairs if set(pair) != {'""'}]) + 1
