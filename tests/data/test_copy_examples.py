"""The sentences here are model-written."""

import re

import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.data.copy_examples import with_placeholders
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.lexicon import learn_lexicon
from keras_unidrop.data.text.placeholders import PLACEHOLDERS
from keras_unidrop.decoding.lines import LineHandling

PLACEHOLDER = f"[{PLACEHOLDERS}]"
HIDDEN = {
    ("Anna sieht Annas Hund.", "Anna sees Anna's dog."): None,
    ("Wir zahlen 1.300,5 Euro für 12 Tage.", "For 12 days we pay 1,300.5 euros."): (
        "Wir zahlen # Euro für 12 Tage.",
        "For 12 days we pay # euros.",
    ),
    ("Es sind 160 Kilometer.", "It is 100 miles."): None,
    ("Hallo! Schreib an a@b.de.", "Hello. Write to a@b.de."): (
        "Hallo! Schreib an #.",
        "Hello. Write to #.",
    ),
    ("", "Blank."): None,
}
PAIRS = list(HIDDEN)


@pytest.fixture(scope="module")
def copying():
    return ud.data.Tokenizer.train(PAIRS * 50, placeholders=True)


def rewritten(pairs, tokenizer, add_examples=False):
    return as_pairs(with_placeholders(support.pairs(pairs), tokenizer.placeholders, add_examples))


def masked(pairs):
    return [tuple(re.sub(PLACEHOLDER, "#", side) for side in pair) for pair in pairs]


def test_a_literal_is_replaced_if_the_target_keeps_it_in_any_format(copying):
    more = {
        ("Am 03.04.2025 um 2.30", "On 2025-04-03 at 2:30"): ("Am # um #", "On # at #"),
        ("Gib 100 Dollar und 7.200 €.", "Give $100, €7,200."): (
            "Gib # Dollar und #.",
            "Give $#, #.",
        ),
        ("Es sind -5 und 5 kg.", "It is minus 5 and 5 kilos."): None,
        ("Ein <b>Hund</b>!", "A <b>dog</b>!"): ("Ein # Hund #!", "A # dog #!"),
        ("Ein <b>Hund</b>!", "A dog!"): None,
    }
    expected = [hidden or pair for pair, hidden in (HIDDEN | more).items()]
    assert masked(rewritten([*PAIRS, *more], copying)) == expected


def test_training_sees_a_source_as_the_search_does(copying):
    files = (support.ROOT / "tests/inference/inputs").glob("*.de")
    texts = [line for path in files for line in ud.data.read_lines(path)]
    sentences = LineHandling(copying, 256, split=False, copy=True).prepare(tf.constant(texts))
    learnt = rewritten(list(zip(texts, texts, strict=True)), copying)
    searched = [text.decode() for text in sentences.for_model.numpy()]
    assert len(texts) > 40 and all(s in ("", t) for s, (t, _) in zip(searched, learnt, strict=True))


def test_every_pair_stays_and_the_variants_are_repeatable_and_alike_on_both_sides(copying):
    examples = rewritten(PAIRS * 200, copying, add_examples=True)
    assert [examples.count(PAIRS[index]) for index in (0, 2, 4)] == [200] * 3
    assert examples.count(("Hallo!", "Hello.")) == 200
    assert 1600 < len(examples) < 1750  # 400 single sentences, and a third of variants.
    assert rewritten(PAIRS * 200, copying, add_examples=True) == examples
    names = set()
    for source, target in examples:
        found = (sorted(re.findall(PLACEHOLDER, side)) for side in (source, target))
        assert next(found) == next(found)
        if match := re.fullmatch(r"([A-ZÄÖÜ][^:]*) sieht \1s Hund\.", source):
            assert target == f"{match[1]} sees {match[1]}'s dog."
            names.add(match[1])
    assert len(names) > 20
    assert set(PLACEHOLDERS) <= set("".join(source for source, _ in examples))
    assert ("anna sieht annas hund.", PAIRS[0][1]) in examples
    assert (PAIRS[0][0][:-1], PAIRS[0][1][:-1]) in examples


def test_the_lexicon_finds_the_words_that_translate_each_other(tmp_path):
    ud.data.write_toy_corpus(tmp_path, 1000)
    pairs = ud.data.read_parallel(tmp_path / "train.de", tmp_path / "train.en")
    lexicon = learn_lexicon(as_pairs(pairs))
    assert [lexicon[word] for word in ("Hund", "Buch", "weil")] == ["dog", "book", "because"]
    assert learn_lexicon([("Es kostet viel", "It costs much")] * 3)["kostet"] == "costs"


def test_the_pipeline_uses_them_if_the_tokenizer_has_placeholders(tokenizer, copying):
    assert copying.has_placeholders and not tokenizer.has_placeholders
    for shuffle, counts in ((False, [4]), (True, range(6, 12))):
        ((_, labels),) = ud.data.translation_dataset(PAIRS, copying, shuffle=shuffle, max_length=64)
        assert (labels.numpy() == 3).sum() in counts
        assert re.search(PLACEHOLDER, copying.detokenize(labels.numpy().ravel()).numpy().decode())


@pytest.mark.parametrize("pairs", [[pair[::-1] for pair in PAIRS] * 2, [("Да.", "Yes.")] * 4])
def test_a_tokenizer_must_be_adapted_to_another_direction_or_script(copying, pairs, tmp_path):
    with pytest.raises(ud.errors.InputError, match="adapted_to"):
        ud.data.translation_dataset(pairs, copying)
    copying.adapted_to(pairs).save(tmp_path / "adapted")
    adapted = ud.data.Tokenizer.load(tmp_path / "adapted")
    assert adapted.vocabulary == copying.vocabulary
    assert len(list(ud.data.translation_dataset(pairs, adapted))) == 1


@pytest.mark.parametrize("texts", [PAIRS * 2, tuple(map(list, zip(*PAIRS * 2, strict=True)))])
def test_only_pairs_teach_the_formats(texts):
    learnt = ud.data.Tokenizer.train(texts, placeholders=True).placeholders.conventions
    assert (str(learnt.source_numbers), str(learnt.target_numbers)) == ("1.000,5", "1,000.5")
    loose = ud.data.Tokenizer.train([s for pair in PAIRS * 2 for s in pair], placeholders=True)
    assert loose.placeholders.conventions.target_numbers is None
    with pytest.raises(ud.errors.InputError, match="Name both"):
        loose.with_number_formats(target="1,000.5")
    with pytest.raises(ud.errors.InputError, match="a thousand and a half"):
        loose.with_number_formats("de", "en")


def test_fine_tuning_keeps_a_named_format_and_goes_on_copying_what_it_hardly_sees(copying):
    pairs = [
        ("Es ist 1,5 € <b>%s</b>.", "It is 1.5 € <b>%s</b>."),
        *[("<b>%s</b> 2,5", "2.5")] * 20,
    ]
    for named in ("1'000.5", "keep"):
        tokenizer = copying.with_number_formats(target=named)
        before, after = (
            t.placeholders.conventions for t in (tokenizer, tokenizer.adapted_to(pairs))
        )
        assert after.target_numbers == before.target_numbers and not {*"€<%"} & {*after.symbols}
