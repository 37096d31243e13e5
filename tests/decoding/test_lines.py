"""The handling of lines, around searches that are simple enough to predict."""

import itertools
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud
from keras_unidrop.data.text.placeholders import PLACEHOLDERS
from keras_unidrop.decoding import lines

PAIRS = [
    ("Zwölf Boxkämpfer jagen Viktor quer über den großen Sylter Deich.", 'He said "So".'),
    ("Sie zahlt 1.000,5 Euro.", "She pays 1,000.5 euros."),
    ("请看一二。", "Look."),
] * 10
TOKENIZER = ud.data.Tokenizer.train(PAIRS, placeholders=True)
EVERYTHING = lines.LineHandling(TOKENIZER, max_source_length=256, split=True, copy=True)
PLACEHOLDER = f"[{PLACEHOLDERS}]"
LITERALS = [
    *("48213", "-5", "+49 30 555 0100", "£300", "25 m²", "5 kg", "20 °C", "½", "9–17", "< 100"),
    *(
        "{name}",
        "{{ a.b }}",
        "${x}",
        "{0:.2f}",
        "%s",
        "%(user)s",
        "%1$d",
        "$HOME",
        "`a b`",
        "&amp;",
    ),
    *("550e8400-e29b-abcd-a716-446655440000", "v1.2.3", "bericht.pdf", "user_id", "@eva", "#top"),
    *("Москва большая", "Dvořák", "ภาษาไทย", "⭐", "1️⃣", "€", "12ab"),
    *("9.30", "030-1234567", "12/05/2024", "A380", "🌷🌷", "👩‍💻"),
    *(
        "https://example.org/a_(b)?x=1&y=%20#z",
        "www.müller.de/ä",
        "example.com",
        "a.b+c@mail.co.uk",
    ),
]
TAGS = [
    "<b>Hund</b>",
    "a<br/>b",
    '<a href="x. Y">',
    "</a>",
    "(so)",
    "H<sub>2</sub>O",
    "und/oder",
    "C++",
    "so‼️",
]


def ranked(texts, model, handling=EVERYTHING):
    """`model` gives a sentence's translations with their scores, always equally many."""

    def search(sentences, _):
        found = [model(text.decode()) for text in sentences.numpy()]
        return {
            "translations": tf.constant([[text for text, _ in each] for each in found]),
            "scores": tf.constant([[score for _, score in each] for each in found]),
            "truncated": tf.zeros(len(found), tf.bool),
        }

    found = handling.translate(tf.constant(texts), search, lines.traced(handling))
    return [
        [(text.decode(), float(score)) for text, score in zip(*row, strict=True) if score > -np.inf]
        for row in zip(found["translations"].numpy(), found["scores"].numpy(), strict=True)
    ]


def translate(texts, model, handling=EVERYTHING):
    return [found[0][0] for found in ranked(texts, lambda text: [(model(text), -1.0)], handling)]


def garble(text):
    """Keeps only the placeholders and the spaces."""
    return re.sub(f"[^ {PLACEHOLDERS}]+", "*", text)


@pytest.mark.parametrize("literal", LITERALS)
def test_a_literal_comes_through_and_the_punctuation_around_it_is_the_models(literal):
    texts = [literal, f"Sieh {literal}.", f"So, {literal}, ja", f"请看{literal}。"]
    assert translate(texts, garble) == [literal, f"* {literal}*", f"* {literal}* *", f"*{literal}*"]


def test_lines_without_words_come_back_as_they_are():
    texts = ["...", "12345", "7", "🌷🌷🌷", "-- 5 % + ½ --", "", "?! ..."]
    plain = EVERYTHING._replace(tokenizer=ud.data.Tokenizer.train(PAIRS), split=False)
    for handling in (EVERYTHING, plain):
        assert translate([*texts, "Ja"], lambda _: "made up", handling) == [*texts, "made up"]
    assert translate(["..."], lambda _: "dots", EVERYTHING._replace(copy=False)) == ["dots"]


def test_literals_follow_their_placeholders_and_none_is_lost_or_made_up():
    text = "Von 100 an a@b.de bis 200"
    assert translate([text], lambda s: " ".join(s.split()[::-1])) == ["200 bis a@b.de an 100 Von"]
    assert translate([text], lambda s: s[:-2]) == [text]
    assert translate([text], lambda s: "From to until.") == ["From 100 to a@b.de until 200."]
    squeezed = translate(["Die 1000 2000 3000 7 an a@b.de ja"], lambda s: s.replace(" ", ""))
    assert squeezed == ["Die1000 2000 3000 7an a@b.de ja"]
    assert translate([text, "Ja"], lambda s: f"{s} {PLACEHOLDERS}") == [text, "Ja"]


@given(
    st.lists(
        st.lists(st.sampled_from([*LITERALS, *TAGS, "und", "Ja.", "Er"]), max_size=20), min_size=1
    )
)
def test_a_model_that_copies_gives_each_line_back(words):
    texts = [" ".join(line) for line in words]
    assert translate(texts, lambda text: text) == texts


def test_a_small_number_gets_a_placeholder_only_if_the_model_loses_it():
    def model(text):
        return text.replace("3. Mai", "May 3rd").replace("47", "40")

    texts = ["Am 3. Mai. Es sind 47 von 100.", "47 oder 40", "Ja"]
    assert translate(texts, model) == ["Am May 3rd. Es sind 47 von 100.", *texts[1:]]


def test_capitals_reach_the_model_in_small_letters():
    known = {"der hund schläft.": "The dog sleeps.", "grüße!": "Regards!", "Die USA.": "The US."}

    def model(text):
        return known.get(text) or text.replace("sieh", "see")

    texts = ["DER HUND SCHLÄFT. Die USA.", "GRÜßE!", "SIEH www.a.de/Ab"]
    assert translate(texts, model) == ["THE DOG SLEEPS. The US.", "REGARDS!", "SEE www.a.de/Ab"]


def test_sentences_are_joined_as_their_script_wants_and_only_if_asked():
    known = {"Eins.": "一。", "Zwei.": "二。", "一。": "One.", "二。": "Two."}
    assert translate(["Eins. Zwei.", "一。二。"], known.get) == ["一。二。", "One. Two."]
    assert translate(["Eins. Zwei."], "<{}>".format, EVERYTHING._replace(split=False)) == [
        "<Eins. Zwei.>"
    ]


def test_a_lines_further_translations_change_the_sentence_where_that_costs_least():
    known = {
        "Eins.": [("a", -1.0), ("b", -5.0), ("", -np.inf)],
        "Zwei.": [("c", -2.0), ("d", -3.0), ("e", -8.0)],
    }
    assert ranked(["Zwei.", "Eins. Zwei.", "Eins."], known.get) == [
        known["Zwei."],
        [("a c", -1.5), ("a d", -2.0), ("b c", -3.5)],
        known["Eins."][:2],
    ]


def test_a_pair_to_score_gets_the_placeholders_of_the_search():
    sides = EVERYTHING.for_scoring(
        ["1.000 und 200 und 1000", "ja"], ["200, 1,000, 1000, 300", "100"]
    )
    first, second, third = PLACEHOLDERS[:3]
    assert [[text.decode() for text in side.numpy()] for side in sides] == [
        [f"{first} und {second} und {third}", "ja"],
        [f"{second}, {first}, {third}, 300", "100"],
    ]


@pytest.mark.parametrize(
    ("source", "for_model", "translation"),
    [
        ("Es sind -1.250,5 € und 10 000 Euro.", "Es sind # und # Euro.", "-1,250.5 € 10,000"),
        ("Nimm 1,250 Gramm und 2,5kg.", "Nimm # Gramm und #.", "1.250 2.5kg"),
        ("Im 1.000-Euro-Hotel, ca.1.000 Tage", "Im #-Euro-Hotel, ca.# Tage", "1,000 1,000"),
        ("Version 2.100 vom 03.04.2025", "Version # vom #", "2.100 03.04.2025"),
        ("Die 1990er und der A380-Pilot", "Die #er und der #-Pilot", "1990 A380"),
        ("Je 1.200/Monat, 1.200km/h, 2.000Euro", "Je # # Monat, #, #Euro", "1,200/1,200km/h 2,000"),
        ("Je 1,250kg/Stück, EUR1.200, 1.500PS", "Je # # Stück, EUR#, #PS", "1.250kg/1,200 1,500"),
        ("Ein 3D-Drucker, 5 100-Euro-Scheine", "Ein #-Drucker, #-Euro-Scheine", "3D 5 100"),
        ("So (030) 123 456 und 555 123 4567", "So # und # #", "(030) 123 456 555 123 4567"),
        ("En 2020 l'an, the 1990s", "En # l'an, the #s", "2020 1990"),
        ("So %10 und &euro; ja", "So # und # ja", "%10 &euro;"),
        ("Wie geht`s, was gibt´s?", "Wie geht's, was gibt's?", ""),
        ("Ba\u0308r, z.B. ein Kin\u00add", "Bär, z.B. ein Kind", ""),
    ],
)
def test_what_the_model_sees_and_what_comes_back(source, for_model, translation):
    def model(text):
        assert re.sub(PLACEHOLDER, "#", text) == for_model
        return " ".join(re.findall(PLACEHOLDER, text))

    assert translate([source], model) == [translation]


def test_a_point_is_a_versions_after_a_name_and_otherwise_a_fractions():
    to_german = EVERYTHING._replace(tokenizer=TOKENIZER.with_number_formats("1,000.5", "1.000,5"))
    texts = [
        "Use Python 3.11 or version 2.5.",
        "Take 3.11 grams at 5.30 pm.",
        "Give Tom 1.250 or Eva 2.5 kg.",
    ]
    expected = [texts[0], "Take 3,11 grams at 5.30 pm.", "Give Tom 1,250 or Eva 2,5 kg."]
    assert translate(texts, lambda text: text, to_german) == expected


def test_digits_make_no_code_of_a_word_in_another_script():
    korean = ud.data.Tokenizer.train([("2020년에 3명이 왔다.", "Three came.")], placeholders=True)
    found = translate(
        ["2021년에 3명이 왔다."], "[{}]".format, EVERYTHING._replace(tokenizer=korean)
    )
    marked = korean.placeholders.mark(tf.constant(["2021년에"])).numpy()[0].decode()
    assert found == ["[2021년에 3명이 왔다.]"] and marked == "\x022021\x02년에"


def test_tags_get_the_spaces_that_the_translation_needs():
    def model(text):
        return "Look {} here {} now.".format(*re.findall(PLACEHOLDER, text))

    assert translate(["请<b>看</b>一。"], model) == ["Look <b>here</b> now."]


def test_brackets_and_tags_move_past_each_other():
    def model(text):
        first, second, third, fourth = re.findall(PLACEHOLDER, text)
        return f"{third} Sadly {fourth} I saw {first} Tom {second}."

    found = translate(["Ich sah <b>Tom</b> (leider) nie."], model)
    assert found == ["(Sadly) I saw <b>Tom</b>."]


def test_the_edges_of_a_sentence_stay_outside_and_quotations_get_the_targets_marks():
    texts = ['• <a href="x">„Eins. Zwei.“</a> 😀', "Er: »Eins. Zwei.«", "« Eins. »", "1.000 €"]
    assert translate(texts, lambda text: re.sub(r"\w+", "*", text)) == [
        '• <a href="x">"*. *."</a> 😀',
        '*: "*. *."',
        '"*."',
        "1,000 €",
    ]


def test_a_hypothesis_that_keeps_the_literals_beats_a_likelier_one():
    def model(text):
        return [("Es sind.", -1.0), (f"{text} {text}", -2.0), (text, -3.0)]

    assert ranked(["Es sind 100."], model) == [[("Es sind 100.", -3.0)]]


def test_a_whole_element_may_move():
    def model(text):
        words = text.split()
        return " ".join([*words[5:], words[4], *words[1:4]])

    assert translate(["So <b>eins</b> und <i>zwei</i>"], model) == ["<i>zwei</i> und <b>eins</b>"]


@given(st.permutations(range(12)), st.integers(0, 12))
def test_tags_stay_nested_whatever_the_model_does(order, kept):
    def model(text):
        words = text.split()
        return " ".join(words[index] for index in order[:kept]) + " x"

    (found,) = translate(["So <a>eins <b>zwei</b></a> und <c>drei</c> <d/> ja"], model)
    tags = "".join(re.findall("<.*?>", found))
    elements = ["<a><b></b></a>", "<c></c>", "<d/>"]
    assert tags in map("".join, itertools.permutations(elements))


@pytest.mark.parametrize("copy", [True, False])
@given(st.lists(st.sampled_from(["Hund ", "und, ", "一", "Boxkämpfer", "{a b} "]), max_size=60))
def test_a_long_sentence_is_translated_in_parts_that_fit(copy, words):
    def model(text):
        assert len(TOKENIZER.tokenize(text)) <= 20
        return text

    text = "".join(words)
    (found,) = translate([text], model, EVERYTHING._replace(max_source_length=20, copy=copy))
    assert found.replace(" ", "") == text.replace(" ", "")
    assert not copy or found.count("{a b}") == text.count("{a b}")


def test_a_long_sentence_is_cut_after_a_clause():
    text = "den Deich über den Deich, quer über den Deich quer über den Deich"
    limit = len(TOKENIZER.tokenize(text)) - 1
    found = translate([text], "[{}]".format, EVERYTHING._replace(max_source_length=limit))
    assert found == ["[den Deich über den Deich,] [quer über den Deich quer über den Deich]"]
