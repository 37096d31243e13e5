"""Parallel text in one file, and in XML. The files in inputs/ are model-written."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest

import keras_unidrop as ud
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"
GERMAN, ENGLISH = (list(ud.data.read_lines(INPUTS / f"plain.{side}")) for side in ("de", "en"))
PAIRS = list(zip(GERMAN, ENGLISH, strict=True))
REVERSED = list(zip(ENGLISH, GERMAN, strict=True))
FRAME = pd.DataFrame({"id": range(6), "German": GERMAN, "eng": ENGLISH})


def read(path, **options):
    return as_pairs(ud.data.read_pairs(path, **options))


@pytest.mark.parametrize("name", ["pairs.csv", "translation.jsonl", "memory.tmx"])
def test_a_sample_file_gives_its_pairs_in_either_direction(name):
    assert read(INPUTS / name) == PAIRS
    assert read(INPUTS / name, languages=("English", "de")) == REVERSED


def tatoeba(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_about.txt", "Tab-delimited pairs")
        archive.writestr("deu.txt", "".join(f"{en}\t{de}\tCC-BY 2.0\n" for de, en in PAIRS))


NESTED = pd.DataFrame({"translation": [{"en": en, "de": de} for de, en in PAIRS]})
WRITERS = {
    "deu-eng.zip": tatoeba,
    "nested.parquet": NESTED.to_parquet,
    "flat.parquet": FRAME.to_parquet,
    "a.xlsx": FRAME.to_excel,
    "a.csv": lambda path: FRAME.to_csv(path, sep=";"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_languages_find_their_columns(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name, languages=("de", "en")) == PAIRS


def test_three_bars_a_dataframe_and_several_files(tmp_path):
    (tmp_path / "bars").write_text("".join(f"{de} ||| {en}\n" for de, en in PAIRS), "utf-8")
    assert read([tmp_path / "bars", FRAME]) == PAIRS * 2
    assert as_pairs(pd.DataFrame({"target": ENGLISH, "source": GERMAN})) == PAIRS
    sides = [INPUTS / "plain.de", INPUTS / "talk.de.xml"], [INPUTS / "plain.en"] * 2
    assert as_pairs(ud.data.read_parallel(*sides)) == PAIRS * 2


def test_a_translation_memorys_markup_is_no_text(tmp_path):
    (tmp_path / "a.tmx").write_text(
        '<tmx><header srclang="de-DE"/><body><tu>'
        '<tuv xml:lang="en-US"><seg>A <hi>b</hi> &amp; c</seg></tuv>'
        '<tuv xml:lang="de-DE"><seg><bpt>&lt;b&gt;</bpt>Ja<ept>&lt;/b&gt;</ept>!</seg></tuv>'
        "</tu></body></tmx>"
    )
    assert read(tmp_path / "a.tmx") == [("Ja!", "A b & c")]


def test_the_tags_of_iwslt_and_wmt_are_no_sentences(tmp_path):
    talks = INPUTS / "talk.de.xml", INPUTS / "talk.en.xml"
    assert as_pairs(ud.data.read_parallel(*talks)) == PAIRS
    (tmp_path / "tags.de").write_text("<url>a</url>\n<title>T</title>\nJa & so\n<url>b</url>\n")
    (tmp_path / "en.sgm").write_text('<refset>\n<doc><p>\n<seg id="1">Yes & so</seg>\n</refset>')
    pairs = ud.data.read_parallel(tmp_path / "tags.de", tmp_path / "en.sgm")
    assert as_pairs(pairs) == [("Ja & so", "Yes & so")]


def test_ids_and_a_stray_tab_are_refused():
    with pytest.raises(InputError, match="column 0 holds no text"):
        read(INPUTS / "id_columns.tsv")
    assert len(read(INPUTS / "id_columns.tsv", columns=(1, 3))) == 40
    with pytest.raises(InputError, match=r"line 1: .* wider than the rest.*--columns"):
        read(INPUTS / "stray_tab.tsv")


def test_with_named_columns_a_wider_row_gets_a_warning(caplog):
    assert len(read(INPUTS / "stray_tab.tsv", columns=(0, 1))) == 3
    assert caplog.text.count("line 1: expected 2 columns, found 3") == 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (INPUTS / "pairs.csv", {"languages": ("de", "fr")}, "the language 'fr'"),
        (INPUTS / "stray_tab.tsv", {"languages": ("de", "en")}, "have no header"),
        (INPUTS / "pairs.csv", {"languages": ("de", "en"), "columns": (0, 1)}, "not both"),
        (INPUTS / "talk.de.xml", {}, "one side of a corpus.*--source"),
        (FRAME.assign(fr="oui"), {}, "--languages or --columns"),
        ([FRAME, NESTED], {}, "different orders"),
    ],
)
def test_an_unclear_direction_is_explained(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)
