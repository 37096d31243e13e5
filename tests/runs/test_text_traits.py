"""A run suits itself to its text. The sentences here and in en_zh.tsv are model-written."""

from pathlib import Path

import numpy as np
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.evaluation import significance
from keras_unidrop.runs.tasks import translation

CHINESE = Path(__file__).with_name("en_zh.tsv")


@pytest.mark.parametrize(
    ("source", "target", "copies", "single"),
    [
        ("Es kostet {n}.000 Euro.", "It costs {n},000 euros.", True, True),
        ("Es ist spät. Ich gehe.", "It is late. I am going.", True, False),
        ("{n}", "a number", False, True),
        ("Es kostet {n} Euro.", "Es kostet viele Euro.", False, True),
        ("ES IST SPÄT", "Es ist spät.", False, True),
    ],
)
def test_copying_and_splitting_are_for_corpora_that_do_so(source, target, copies, single):
    pairs = [(source.format(n=n), target.format(n=n)) for n in range(100, 130)]
    sample = translation.sample_of(support.pairs(pairs))
    assert translation.copies(*sample) == copies
    assert translation.has_single_sentences(sample[0]) == single


class OneMistake(ud.Translator):
    """Knows all of some pairs but the first."""

    def __init__(self, pairs):
        self.known = dict(pairs) | {pairs[0][0]: pairs[0][1][1:]}

    def translate(self, texts, *search, **options):
        return [self.known[text] for text in texts]


@pytest.mark.parametrize(("name", "lowest", "highest"), [(None, 98, 99.9), ("13a", 0, 0)])
def test_chinese_is_scored_by_its_characters_everywhere(name, lowest, highest):
    training = {"monitor": "val_bleu", "bleu_tokenize": name}
    task = support.task("translator", {"data": {"pairs": CHINESE}, "training": training})
    rows = task.validation_rows()
    translator = OneMistake(rows)
    task.predictor = lambda *_: translator
    (callback,) = task.metric_callbacks(None, None)
    scores = translator.evaluate(*zip(*rows, strict=True), tokenize=name)
    of_ablate = significance.score("bleu", task.example_statistics(translator, rows).sum(0))
    assert lowest <= scores["bleu"] <= highest and f"tok:{name or 'zh'}" in scores["signature"]
    assert [callback.score(), of_ablate] == pytest.approx([scores["bleu"]] * 2)


def test_the_default_subwords_of_a_small_corpus_do_not_swallow_its_sentences():
    targets = [line.split("\t")[1] for line in CHINESE.read_text("utf-8").splitlines()]

    tokenizer = support.task("translator", {"data": {"pairs": CHINESE}}).new_tokenizer()
    assert np.mean(tokenizer.tokenize(targets).row_lengths()) > 4
    assert tokenizer.vocabulary_size < 700 and tokenizer.has_placeholders
