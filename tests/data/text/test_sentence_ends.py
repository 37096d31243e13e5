"""The sentences here are model-written."""

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.data.text import sentence_ends
from keras_unidrop.data.text.patterns import tidy
from keras_unidrop.data.text.sentence_ends import split_paragraphs, split_sentences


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
        "Äpfel, Birnen usw. sind gesund, d.h. gut, ca. fünf am Tag bzw. mehr.",
        "dr. weber kommt am 3. mai",
        'Er sagte „Ja“ und <a title="Gut. Sehr gut">ging</a> {heim. Dann}.',
        "Ich ❤️ Berlin.",
        "Heinrich VIII. aß Mo. bis Fr. max. 8 oz. of milk.",
        "Это стоит 5 тыс. рублей.",
        "Das Zeichen ⭐ ist gelb und rund.",
        "😀 Gut.",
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
        "Ich bin da.| ich gehe.| dann schlafe ich.",
        "„Wo bist du?| Ich warte.“",
        "Er sagte:| „Es regnet.| Ich bleibe.| Geh“,| und ging.",
        "Ich habe Hunger. 😀| Dann schlafe ich 👩‍💻 🌷| Du auch? :)| ja",
        "ich bin müde 😴| wir gehen heim 🏠| bis morgen",
        "<p>Eins.</p>| <p><b>Zwei.</b>| <i>Drei</i></p>|<p>Vier.<br>|Fünf</p>",
        "Es ist kalt.| -5 Grad.| {name} friert.| %s auch.",
        "Il a dit « oui ».| « Je pars. »| Elle a ri.",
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


@given(
    st.lists(st.sampled_from([*".!?…。！？｡।؟։,“」 東😀", "</p>", ":)", "Ja", "nein", " Er "])).map(
        "".join
    )
)
def test_the_shortcut_skips_no_line_that_splits(line):
    assert len(split(line)) == sentence_ends._mark_ends(tidy([line])).numpy()[0].count(1) + 1


def test_blank_lines_end_paragraphs_and_single_breaks_do_not():
    parts, rows = split_paragraphs(["\na\nb\r\n \r\n\nc\u2029d\n\n", ""])
    assert list(tidy(parts).numpy()) == [b"a b", b"c", b"d", b""] and list(rows) == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("\u200eKin\u00adder\u2060 \u202aAuf\u200clage\u202c\u200b", "Kinder Auflage"),
        ("Ba\u0308r\u00a0\tx", "Bär x"),
        *((text, text) for text in ("می\u200cخواهم", "क्\u200dष", "👩\u200d💻", "1\ufe0f\u20e3")),
    ],
)
def test_invisible_characters_go_unless_a_script_needs_them(text, clean):
    assert tidy([text]).numpy()[0].decode() == clean
