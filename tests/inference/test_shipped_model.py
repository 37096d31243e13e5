"""Real text through the shipped model, in each form that a translator has.

The sentences are model-written.
"""

import re

import pytest
import support
import tensorflow as tf
from inference import translating

import keras_unidrop as ud
from keras_unidrop.inference.loading import load_trainable_translator

FOLDER = support.ROOT / "saved_models" / "de_en"
SIX = {
    "Der Hund schläft.": "dog",
    "Ich habe Hunger.": "hungry",
    "Wir gehen morgen in die Schule.": "school",
    "Das Buch liegt auf dem Tisch.": "book",
    "Meine Schwester trinkt gern Kaffee.": "coffee",
    "Wo ist der Bahnhof?": "station",
}
NO_WORDS = ["...", "12345", "🌷🌷🌷", "https://example.org/a"]
COPIED = {
    "Ich habe 48213 Bücher gelesen.": " 48213 books",
    "Er ist 87 Jahre alt.": " 87 years",
    "Bitte besuche https://example.org/a?b=1 heute.": " https://example.org/a?b=1 ",
    "Schreib an eva.lang@example.com, wenn du Zeit hast.": " eva.lang@example.com ",
    "Svetlana ist müde.": "Svetlana is ",  # The model spells names itself, and not all rightly.
}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    exported = ud.load(FOLDER)
    live = ud.Translator(exported._graphs.model, exported._graphs.tokenizer)
    folder = live.export(tmp_path_factory.mktemp("shipped"), format="ctranslate2", check=False)
    return {"saved_model": exported, "live": live, "ctranslate2": ud.load(folder)}


@pytest.fixture(params=["saved_model", "live", "ctranslate2"])
def translator(request, forms):
    return forms[request.param]


def test_six_sentences_on_a_line_give_all_six(translator):
    *alone, together = translator.translate([*SIX, " ".join(SIX)])
    assert all(word in text for word, text in zip(SIX.values(), alone, strict=True))
    assert together == " ".join(alone)


def test_what_should_be_copied_is_copied(translator):
    assert translator.translate(NO_WORDS) == NO_WORDS
    for part, text in zip(COPIED.values(), translator.translate(COPIED), strict=True):
        assert part in text


def test_tags_that_open_together_stay_together_and_a_signed_amount_is_no_telephone_number(
    translator,
):
    tagged, amount = translator.translate(
        ["Du weißt, <i><u>wo Tom</u></i> ist, oder?", "Tom hat +7 217 079,25 Punkte."]
    )
    assert re.search(r" <i><u>\w[^<]*</u></i>\W", tagged) and "+7,217,079.25" in amount


def test_capitals_and_a_greeting(translator):
    found = translator.translate(["DER HUND SCHLÄFT.", "Der Hund schläft.", "Guten Morgen."])
    assert found[0] == found[1].upper() and found[2] == "Good morning."


def test_scoring_agrees_with_the_search_where_there_are_placeholders(forms):
    texts = [text for text in COPIED if "87" not in text]
    found = [best for (best,) in forms["saved_model"].n_best(texts, 1)]
    for name in ("saved_model", "ctranslate2"):
        scores = forms[name].score(texts, [best.text for best in found])
        assert scores == pytest.approx([best.score for best in found], abs=1e-3)


def test_the_command_line_splits_unless_told_not_to(forms):
    line, translator = " ".join(SIX), forms["ctranslate2"]
    split, whole = (
        support.command("translate", translator.folder, *flags, stdin=line.encode())[1]
        for flags in ([], ["--no-split-sentences"])
    )
    assert split == translator.translate(line) + "\n" != whole


def test_files_of_lines_without_words_and_of_several_sentences(forms):
    translator, inputs = forms["saved_model"], support.ROOT / "tests/data/readers/inputs"
    *no_words, capitals = ud.data.read_lines(inputs / "no_words.de")
    assert translator.translate([*no_words, capitals]) == [*NO_WORDS, "THE DOG IS SLEEPING."]
    found = translator.translate(ud.data.read_lines(inputs / "several_sentences.de"))
    assert [line.count(".") + line.count("?") for line in found] == [2, 3, 6]


@pytest.mark.parametrize("name", translating.KEPT)
def test_the_files_keep_their_values_and_fields(translator, name):
    translating.assert_kept(translator, name)


def test_the_files_keep_every_sentence(translator):
    def translated(name):
        return translator.translate(translating.lines_of(name))

    def in_order(text, words):
        return re.search(".*".join(words.split()), text, re.IGNORECASE)

    quoted, values = translated("quoted_sentences.de"), translated("values.de")
    assert in_order(quoted[0], 'He : " rain stay go "$') and in_order(quoted[1], '^" tired home "$')
    assert in_order(values[8], "hungry 😀 sleep") and in_order(values[9], "hungry home eat sleep")
    assert in_order(values[10], "tired home work")
    paragraphs = (translating.INPUTS / "paragraphs.txt").read_text("utf-8")
    assert in_order(translator.translate(paragraphs), "rain dog home")
    assert translated("no_full_stop.de") == ["Good morning", "I'm tired"]
    single = [word.lower().removesuffix("ly") for word in translated("single_words.de")]
    assert single == ["dog", "window", "slow", "water"]
    assert translated("inline_tags.de")[0].startswith("The <b>dog</b> ")


def test_a_sentence_over_the_limit_is_translated_in_parts(translator):
    text = ", und ".join(["der Hund schläft im Garten", "meine Schwester trinkt Kaffee"] * 30)
    found = translator.translate(text)
    assert min(found.count("dog"), found.count("coffee")) >= 24


def test_a_request_over_the_limit_is_refused(forms):
    most = "a" * (2**19 - 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1,048,576 bytes"):
        forms["saved_model"]._loaded.signatures["serving_default"](text=[most, most, ""])
    with pytest.raises(ud.errors.InputError, match="Line 2 has 1,048,576 bytes"):
        forms["live"].translate(["Ja.", "a" * 2**20])
    assert forms["saved_model"].translate(["0" + most] * 3) == ["0" + most] * 3


def test_a_run_can_start_from_it(forms, tmp_path):
    source, target = support.write_pairs(tmp_path)
    settings = {"start_from": FOLDER, "data": {"source": source, "target": target}}
    task = support.task("translator", settings)
    model = task.new_model(task.new_tokenizer())
    assert task.predictor_settings()["copy"] and task.recipe["preset"] == "mini"
    others = load_trainable_translator(forms["ctranslate2"].folder).model
    support.assert_all_close(model.get_weights(), others.get_weights(), 0)
