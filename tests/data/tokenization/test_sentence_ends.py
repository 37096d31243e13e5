"""The sentences here are model-written."""

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.data.tokenization.sentence_ends import may_split, split_sentences, tidy


def split(line):
    return [sentence.decode() for sentence in split_sentences(tidy([line]))[0].numpy()]


@pytest.mark.parametrize(
    "line",
    [
        "Dr. Weber kam am 3. Mai, z. B. um 9.30 Uhr.",
        "Prof. Dr. med. Lang wohnt in der Berliner Str. 5 bzw. Nr. 7.",
        "DR. WEBER KAM AM 3. MAI.",
        "Vom 3. bis 5. Juni feiert er seinen 80. Geburtstag.",
        "Berlin, 24. 12. 2020",
        "1. Kapitel",
        "J. R. R. Tolkien met Mr. Smith of the U.S. Army, e.g. On Monday.",
        "Es kostet 3.50 Euro, siehe https://example.org/a.B?C=1 und Art. 5.",
        "„Komm her!“ rief sie.",
        "„Wo bist du? Ich warte.“",
        "Ich dachte ... vielleicht morgen.",
        "「行く。」と言った。",
        "圆周率是3.14。",
        "hallo . wie geht es ? gut .",
        "",
    ],
)
def test_one_sentence(line):
    assert split(line) == [line]


@pytest.mark.parametrize(
    "line",
    [
        "Der Hund schläft.| Ich habe Hunger!| Wo ist der Bahnhof?| 12 Leute warten.",
        "Ich bin 18.| Tom ist älter.| Das war 1990.| Maria weiß es.",
        "Er kommt am 3.| Sie kommt später.",
        "Wir nehmen Plan B.| Er ist gut.",
        "Das ist Jan.| Er malt.| So ist seine Art.| Gut.",
        "„Wer ist da?“| – „Ich.“",
        'He said "No."| Then he left.| "Why?" she asked.',
        "Was?!| Nein...| Über uns?| ¿Qué?",
        "wie geht's?| gut",
        "Привет.| Как дела?",
        "我饿了。|你呢？|好!|走吧。",
        "他说：“好。”|我们走了。",
        "यह घर है।| वह आया।",
    ],
)
def test_several_sentences(line):
    assert split(line.replace("|", "")) == [part.strip() for part in line.split("|")]


PARTS = st.sampled_from([*'.?!。„“" \t\n\x01', "Dr", "Er", "am", "3", "z", "B", "好", "\ufdd0"])


@given(st.lists(st.lists(PARTS, max_size=25).map("".join), max_size=4))
def test_no_character_is_lost_and_each_sentence_knows_its_line(lines):
    tidied = tidy(tf.constant(lines, tf.string))
    sentences, rows = (part.numpy() for part in split_sentences(tidied))
    for row, line in enumerate(tidied.numpy()):
        own = sentences[rows == row]
        assert b"".join(own).replace(b" ", b"") == line.replace(b" ", b"")
        assert all(own) if line else list(own) == [b""]


@given(st.lists(st.sampled_from([*".!?…。！？｡।؟։,“」 東", "Ja", "nein", " Er "])).map("".join))
def test_every_line_that_splits_is_one_that_may(line):
    assert may_split(tidy([line]))[0] or len(split(line)) == 1
