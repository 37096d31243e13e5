"""Translators' files. Those in inputs/ are model-written."""

from pathlib import Path

import pytest

import keras_unidrop as ud
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.errors import InputError

INPUTS = Path(__file__).parent / "inputs"
TRAIN = ("Der Zug ist spät.", "The train is late.")


def pairs_in(path, **options):
    dataset = ud.data.read_pairs(path, **options)
    pairs = as_pairs(dataset)
    assert len(dataset) == len(pairs)
    return pairs


@pytest.fixture
def read(tmp_path):
    def read(text, codec="utf-8", **options):
        (tmp_path / "data").write_bytes(text.encode(codec))
        return pairs_in(tmp_path / "data", **options)

    return read


def tmx(*units):
    rows = (
        "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        for unit in units
    )
    return f"<tmx><body>{''.join(f'<tu>{row}</tu>' for row in rows)}</body></tmx>"


def test_a_tag_between_two_words_parts_them(read):
    first = pairs_in(INPUTS / "line_break_tag.tmx")[0]
    assert first == ("Bitte die Tür leise schließen.", "Please close the door quietly.")
    unit = {"de": "Ja.<ph/>Nein <ph>%s</ph> so<ph/>!", "en": "un<bpt>[</bpt>do<ept>]</ept>\n it"}
    assert read(tmx(unit)) == [("Ja. Nein so!", "undo it")]


@pytest.mark.parametrize("languages", [None, ("en", "de")])
def test_a_language_includes_its_variants(languages):
    pairs = pairs_in(INPUTS / "language_variants.tmx", languages=languages)
    assert pairs == [(f"Open file {i}.", f"Datei {i} öffnen.") for i in range(6)]


def test_regions_and_scripts(read, caplog):
    text = tmx({"es-419": "a", "zh-Hans-CN": "b"}, {"es": "c", "zh-Hant": "d"}, {"es": "e"})
    assert read(text, languages=("es", "zh")) == [("a", "b"), ("c", "d")]
    assert "left out 1 untranslated" in caplog.text
    assert read(text, languages=("es", "zh-Hans")) == [("a", "b")]
    both = tmx({"en": "bus", "pt-BR": "ônibus", "pt-PT": "autocarro"})
    with pytest.raises(InputError, match=r"'pt-br', 'pt-pt'.*--languages"):
        read(both, languages=("en", "pt"))
    assert read(both, languages=("en", "pt_PT")) == [("bus", "autocarro")]
    british = tmx({"en-US": "color", "en-GB": "colour"})
    assert read(british) == read(british, languages=("en-US", "en-GB")) == [("color", "colour")]


def test_the_samples_of_xliff_and_gettext():
    xliff, catalogue = INPUTS / "strings.xliff", INPUTS / "catalogue.po"
    assert (len(pairs_in(xliff)), pairs_in(xliff)[0]) == (4, TRAIN)
    assert pairs_in(catalogue)[4:] == [('Press "Go" to start.', 'Zum Starten "Los" drücken.')]
    with pytest.raises(InputError, match="--languages"):
        pairs_in([xliff, catalogue])
    both = pairs_in([xliff, catalogue], languages=("de", "en"))
    assert len(both) == 9 and both[0] == both[4] == TRAIN
    with pytest.raises(InputError, match=r"is gettext.*--pairs"):
        ud.data.read_parallel(catalogue, catalogue)
    with pytest.raises(InputError, match=r"is XLIFF, which has no labels"):
        ud.data.read_labelled(xliff)


XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file source-language="de-DE" target-language="en"><body><group>
<trans-unit><source>Der <g>Zug</g> ist<x/>spät.</source>
  <target state="final">The <bpt>&lt;b></bpt>train<ept>&lt;/b></ept> is late.</target>
  <alt-trans><source>a</source><target>b</target></alt-trans><note>c</note></trans-unit>
<trans-unit><source>a</source><alt-trans><target>b</target></alt-trans></trans-unit>
<trans-unit><source>a</source><target state="needs-review-translation">b</target></trans-unit>
</group><group translate="no"><trans-unit><source>a</source><target>a</target></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de" trgLang="en-GB">
<file><unit><originalData><data id="d">&lt;br/></data></originalData>
<segment><source>Der <pc>Zug</pc> ist<ph/>spät.</source>
<target>The train is late.</target></segment>
<ignorable><source> </source></ignorable>
<segment><source>a</source><target/></segment>
<segment state="initial"><source>a</source><target>b</target></segment></unit>
<unit translate="no"><segment><source>a</source><target>a</target></segment></unit>
</file></xliff>"""
CATALOGUE = r"""# Übersetzt in Köln
msgid ""
msgstr ""
"Content-Type: text/plain; charset=ISO-8859-1\n"
"PO-Revision-Date: 2020-01-01 10:00:22+0100\n"
"Language: en_GB\n"

msgctxt "station"
msgid "Der Zug ist spät."
msgstr "The train is late."

#, fuzzy, c-format
msgid "a"
msgstr "b"

msgid "c"
msgid_plural "d"
msgstr[0] ""
msgstr[1] ""

#~ msgid "e"
#~ msgstr "f"
"""


@pytest.mark.parametrize(
    ("text", "codec"),
    [(XLIFF_1, "utf-8"), (XLIFF_2, "utf-16"), (CATALOGUE, "latin-1")],
    ids=["xliff 1.2", "xliff 2", "gettext"],
)
def test_unfinished_entries_are_left_out_and_counted(read, caplog, text, codec):
    assert read(text, codec) == [TRAIN]
    assert "left out 2 untranslated and 1 fuzzy entries" in caplog.text
    assert read(text, codec, languages=("en", "de")) == [TRAIN[::-1]]


def test_a_unit_with_an_untranslated_sentence_is_left_out(read):
    review, done = 'state="needs-review-translation">b', '><mrk mtype="seg">b</mrk>'
    assert read(XLIFF_1.replace(review, done)) == [TRAIN, ("a", "b")]
    assert read(XLIFF_1.replace(review, f'{done} <mrk mtype="seg"/>')) == [TRAIN]


def test_a_fuzzy_match_is_left_out_until_it_has_a_state(read):
    review, match = 'state="needs-review-translation"', 'state-qualifier="fuzzy-match"'
    assert read(XLIFF_1.replace(review, match)) == [TRAIN]
    assert read(XLIFF_1.replace(review, f'{match} state="translated"')) == [TRAIN, ("a", "b")]


def test_plural_forms_follow_the_catalogues_rule(read):
    entry = 'msgid ""\nmsgstr "Plural-Forms: {}\\n"\n\nmsgid "file"\nmsgid_plural "files"\n{}'
    two = entry.format("nplurals=2; plural=n != 1;", 'msgstr[0] "Datei"\nmsgstr[1] "Dateien"')
    assert read(two) == [("file", "Datei"), ("files", "Dateien")]
    for header in ("Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;", "Language: pt-br"):
        text = two.replace('"Plural-Forms: nplurals=2; plural=n != 1;', f'""\n"{header}')
        assert read(text) == read(two)
    one = entry.format("nplurals=1; plural=0;", 'msgstr[0] "文件"')
    assert read(one) == [("file", "文件"), ("files", "文件")]


def test_a_template_and_a_broken_catalogue_are_explained(read):
    with pytest.raises(InputError, match="no finished translation, only 1 untranslated"):
        read('msgid "a"\nmsgstr ""\n')
    with pytest.raises(InputError, match="line 3: a line of gettext"):
        read('msgid "a"\nmsgstr "b"\n<<<<<<< HEAD\n')
