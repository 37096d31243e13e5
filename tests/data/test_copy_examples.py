"""The sentences here are model-written."""

import re

import pytest
import support

import keras_unidrop as ud
from keras_unidrop.data.copy_examples import with_placeholders
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.tokenization.placeholders import PLACEHOLDERS

PLACEHOLDER = f"[{PLACEHOLDERS}]"
PAIRS = [
    ("Anna sieht Annas Hund.", "Anna sees Anna's dog."),
    ("Wir zahlen 300 Euro für 12 Tage.", "For 12 days we pay 300 euros."),
    ("Es sind 160 Kilometer.", "It is 100 miles."),
    ("Hallo! Schreib an a@b.de.", "Hello. Write to a@b.de."),
    ("", "Blank."),
]


def masked(pairs):
    return [tuple(re.sub(PLACEHOLDER, "#", side) for side in pair) for pair in pairs]


@pytest.fixture(scope="module")
def examples():
    return as_pairs(with_placeholders(support.pairs(PAIRS * 200), add_examples=True))


def test_only_the_literals_that_both_sides_have_are_replaced():
    assert masked(as_pairs(with_placeholders(support.pairs(PAIRS), add_examples=False))) == [
        PAIRS[0],
        ("Wir zahlen # Euro für 12 Tage.", "For 12 days we pay # euros."),
        PAIRS[2],
        ("Hallo! Schreib an #.", "Hello. Write to #."),
        PAIRS[4],
    ]


def test_every_pair_stays_and_the_variants_are_repeatable(examples):
    assert [examples.count(PAIRS[index]) for index in (0, 2, 4)] == [200] * 3
    assert examples.count(("Hallo!", "Hello.")) == 200
    assert 1500 < len(examples) < 1600  # 400 single sentences, and a fifth of variants.
    assert as_pairs(with_placeholders(support.pairs(PAIRS * 200), add_examples=True)) == examples


def test_both_sides_of_a_variant_get_the_same_names_numbers_and_placeholders(examples):
    names = set()
    for source, target in examples:
        if "100 miles" not in target:
            found = (sorted(re.findall(rf"\d+|{PLACEHOLDER}", side)) for side in (source, target))
            assert next(found) == next(found)
        if match := re.fullmatch(r"([A-ZÄÖÜ][^:]*) sieht \1s Hund\.", source):
            assert target == f"{match[1]} sees {match[1]}'s dog."
            names.add(match[1])
    assert len(names) > 50
    assert set(PLACEHOLDERS) <= set("".join(source for source, _ in examples))
    assert ("anna sieht annas hund.", PAIRS[0][1]) in examples


def test_the_pipeline_uses_them_if_the_tokenizer_has_placeholders(tokenizer):
    own = ud.data.Tokenizer.train(PAIRS, placeholders=True)
    assert own.has_placeholders and not tokenizer.has_placeholders
    for shuffle, counts in ((False, [4]), (True, range(6, 12))):
        ((_, labels),) = ud.data.translation_dataset(PAIRS, own, shuffle=shuffle, max_length=64)
        assert (labels.numpy() == 3).sum() in counts
        assert re.search(PLACEHOLDER, own.detokenize(labels.numpy().ravel()).numpy().decode())
