"""The handling of lines, around searches that are simple enough to predict."""

import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.data.tokenization.placeholders import PLACEHOLDERS
from keras_unidrop.decoding import lines

EVERYTHING = lines.LineHandling(split=True, copy=True, placeholders=True)
PLACEHOLDER = f"[{PLACEHOLDERS}]"
LITERALS = [
    *("48213", "3,14159", "1.000.000", "9.30", "030-1234567", "12/05/2024", "A380", "🌷🌷", "👩‍💻"),
    *(
        "https://example.org/a_(b)?x=1&y=%20#z",
        "www.müller.de/ä",
        "example.com",
        "a.b+c@mail.co.uk",
    ),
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
    texts = [literal, f"Sieh {literal}.", f"({literal}), ja", f"请看{literal}。"]
    assert translate(texts, garble) == [literal, f"* {literal}*", f"*{literal}* *", f"*{literal}*"]


def test_lines_without_words_come_back_as_they_are():
    texts = ["...", "12345", "7", "🌷🌷🌷", "-- 5 % + ½ --", "", "?! ..."]
    for handling in (EVERYTHING, lines.LineHandling(split=False, copy=True, placeholders=False)):
        assert translate([*texts, "Ja"], lambda _: "made up", handling) == [*texts, "made up"]
    assert translate(["..."], lambda _: "dots", EVERYTHING._replace(copy=False)) == ["dots"]


def test_literals_follow_their_placeholders_and_none_is_lost_or_made_up():
    text = "Von 100 an a@b.de bis 200"
    assert translate([text], lambda s: " ".join(s.split()[::-1])) == ["200 bis a@b.de an 100 Von"]
    assert translate([text], lambda s: s[:-2]) == [text.replace("bis 200", "bis") + " 200"]
    assert translate([text], lambda s: "no") == ["no 100 200 a@b.de"]
    squeezed = translate(["Die 100 200 300 7 an a@b.de ja"], lambda s: s.replace(" ", ""))
    assert squeezed == ["Die100 200 300 7an a@b.de ja"]
    assert translate([text, "Ja"], lambda s: f"{s} {PLACEHOLDERS}") == [text, "Ja"]


@given(
    st.lists(st.lists(st.sampled_from([*LITERALS, "und", "Ja.", "Er"]), max_size=20), min_size=1)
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
    sides = EVERYTHING.for_scoring(["100 und 200 und 100", "ja"], ["200, 100, 100, 300", "100"])
    first, second, third = PLACEHOLDERS[:3]
    assert [[text.decode() for text in side.numpy()] for side in sides] == [
        [f"{first} und {second} und {third}", "ja"],
        [f"{second}, {first}, {third}, 300", "100"],
    ]
