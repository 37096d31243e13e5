import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.data.text.number_formats import NumberFormat, convert, learn

FORMATS = {"de": "1.000,5", "en": "1,000.5", "fr": "1 000,5", "de_CH": "1'000.5"}
GERMAN, ENGLISH = (NumberFormat.parse(FORMATS[name]) for name in ("de", "en"))


def written(number, locale):
    example = FORMATS[locale]
    return f"{number:,}".translate({ord(","): example[1], ord("."): example[-2]})


@given(
    st.decimals(-(10**8), 10**8, places=3) | st.integers(0, 10**8),
    *[st.sampled_from(list(FORMATS))] * 2,
)
def test_a_number_is_written_as_the_other_locale_writes_it(number, source, target):
    formats = (NumberFormat.parse(FORMATS[name]) for name in (source, target))
    found = convert(tf.constant([written(number, source)]), *formats)
    assert found.numpy()[0].decode() == written(number, target)


def test_what_is_no_number_stays_and_each_end_of_a_range_is_converted():
    stay = ["03.04.2025", "1.2.3", "9.30", "0.125", "192.168.100.200", "+49 170 123 456", "1,2,3"]
    changes = {
        "1,5–2,5": "1.5–2.5",
        "+10 000 €": "+10,000 €",
        "0,125": "0.125",
        "1.000.000.000": "1,000,000,000",
        "+1.000,5": "+1,000.5",
    }
    found = convert(tf.constant([*stay, *changes]), GERMAN, ENGLISH)
    assert [text.decode() for text in found.numpy()] == [*stay, *changes.values()]


@pytest.mark.parametrize(
    ("pairs", "formats"),
    [
        ([("3,5", "3.5")], "1.000,5 1,000.5"),
        ([("1,000", "1.000")], "1,000.5 1.000,5"),
        ([("10,000 and 2.5", "10 000 et 2,5")], "1,000.5 1 000,5"),
        ([("1.000,25", "1000.25"), ("2.000", "2000")], "1.000,5 1000.5"),
        ([("1,5 l", "1.5 l"), *[("Um 2.30, Version 2.1", "At 2:30, version 2.1")] * 9], None),
        ([("1990", "1990"), ("3.1", "3.1")], "None None"),
    ],
)
def test_the_formats_are_learnt_from_the_pairs(pairs, formats):
    assert " ".join(map(str, learn(pairs * 2))) == (formats or "1.000,5 1,000.5")
