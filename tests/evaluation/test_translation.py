import json

import pytest
import support

import keras_unidrop as ud
from keras_unidrop.evaluation.translation import corpus_scores


def test_bleu_and_chrf_equal_sacrebleus_own_command(tmp_path):
    references = ["The cat sat on the mat.", "It's 3.5 km to Köln!", "Ah", "We eat bread, today. "]
    translations = ["The cat sat on a mat.", "It's 3.5 km to Cologne!", "Oh", "We eat bread today"]
    others = ["A cat sat on a mat.", "Cologne is 3.5 km away!", "Oh no", "Today we eat bread."]
    files = support.write_pairs(tmp_path, list(zip(references, translations, strict=True)))
    (tmp_path / "others").write_text("\n".join(others) + "\n")
    arguments = files[0], tmp_path / "others", "-i", files[1], "-m", "bleu", "chrf", "-w", "8"
    bleu, chrf = json.loads(support.run_python("-m", "sacrebleu", *arguments))
    assert corpus_scores(translations, [references, others]) == {
        "bleu": pytest.approx(bleu["score"], abs=1e-7),
        "chrf": pytest.approx(chrf["score"], abs=1e-7),
        "signature": bleu["signature"],
        "chrf_signature": chrf["signature"],
    }


def test_a_blank_reference_is_a_missing_one():
    translations = ["The train is late.", "I cook soup for all.", ""]
    full = ["The train is late, I am afraid to say.", "I cook soup for all of us today.", ""]
    gaps = ["", " ", ""]
    alone = corpus_scores(translations, [full])
    for references in ([full, gaps], [gaps, full]):
        scores = corpus_scores(translations, references)
        assert (scores["bleu"], scores["chrf"]) == (alone["bleu"], alone["chrf"])
    assert 0 < alone["bleu"] < 50  # The brevity penalty still applies.


def test_unequal_line_counts_are_an_error():
    with pytest.raises(ValueError, match="2 lines of translations but 1 of references"):
        corpus_scores(["a", "b"], [["a", "b"], ["a"]])


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ("我们今天想要 iPhone。", "zh"),
        ("今日は本がほしいです。", "char"),
        ("วันนี้ฉันต้องการหนังสือ", "char"),
        ("The word 书 means a book.", "13a"),
        ("오늘 책을 원해요.", "13a"),
        ("123", "13a"),
    ],
)
def test_the_tokenizer_follows_the_script(reference, name):
    assert f"|tok:{name}|" in corpus_scores([reference], [[reference]])["signature"]


def test_mecab_splits_japanese_into_words():
    pytest.importorskip("ipadic")
    found = corpus_scores(["今日は本がほしいです。"], [["今日は花がほしいです。"]], "ja-mecab")
    assert "|tok:ja-mecab-" in found["signature"]
    words = ["今日 は 本 が ほしい です 。"], [["今日 は 花 が ほしい です 。"]]
    assert found["bleu"] == corpus_scores(*words, "none")["bleu"]


@pytest.mark.parametrize("language", ["ja", "ko"])
def test_a_missing_mecab_is_named_before_training(language, monkeypatch, tmp_path):
    monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)
    name, advice = f"{language}-mecab", rf'pip install "sacrebleu\[{language}\]"'
    with pytest.raises(ValueError, match=advice):
        ud.callbacks.ValidationBleu(None, support.PAIRS, tokenize=name)
    source, target = support.write_pairs(tmp_path, support.PAIRS)
    with pytest.raises(ValueError, match=advice):
        ud.train(tmp_path / "run", source=source, target=target, bleu_tokenize=name, steps=1)
    assert not list((tmp_path / "run").glob("*"))
