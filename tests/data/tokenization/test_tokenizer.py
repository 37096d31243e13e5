import logging
import unicodedata

import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

import keras_unidrop as ud


def round_trip(tokenizer, text):
    return tokenizer.detokenize(tokenizer.tokenize(text)).numpy().decode()


def test_fifty_lines_train_and_the_real_size_is_reported(caplog):
    lines = [f"Satz Nummer {n} ist kurz." for n in range(49)] + ["Nur einmal: Ø"]
    with caplog.at_level(logging.INFO, "keras_unidrop"):
        tokenizer = ud.data.Tokenizer.train(lines, vocabulary_size=8000)
    assert 260 < tokenizer.vocabulary_size < 8000
    assert f"has {tokenizer.vocabulary_size} subwords" in caplog.text
    assert tokenizer.vocabulary[:4] == ("<pad>", "<unk>", "<s>", "</s>")
    for text in ("Ø", "kurz 🦊 👩‍🔬", "3 m² … ½，ﬁ", "<s> und </s> und <pad>"):
        assert round_trip(tokenizer, text) == text
        assert min(tokenizer.tokenize(text).numpy()) > 3


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "Sc"]), min_size=1), max_size=4))
def test_any_words_round_trip(tokenizer, words):
    text = unicodedata.normalize("NFC", " ".join(words))
    assert round_trip(tokenizer, text) == text


def test_accents_and_white_space_are_tidied(tokenizer):
    messy = "\ufeff " + unicodedata.normalize("NFD", "zwei\tzüge\r \xa0spät 한글\x07 ")
    assert round_trip(tokenizer, messy) == "zwei züge spät 한글"


def test_training_is_repeatable_and_the_file_loads(tokenizer, tmp_path):
    assert ud.data.Tokenizer.train(support.PAIRS, 400).proto == tokenizer.proto
    tokenizer.save(tmp_path / "t.model")
    loaded = ud.data.Tokenizer.load(tmp_path / "t.model")
    assert (
        loaded.tokenize(support.SOURCES).to_list() == tokenizer.tokenize(support.SOURCES).to_list()
    )
    assert loaded.detokenize([[2, *loaded.tokenize("welt").numpy(), 3, 0]]).numpy() == [b"welt"]


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_another_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "bad.model").write_bytes(content)
    with pytest.raises(ValueError, match=r"bad\.model: .*SentencePiece"):
        ud.data.Tokenizer.load(tmp_path / "bad.model")


@pytest.mark.parametrize(
    ("texts", "size", "message"),
    [
        (support.PAIRS, 100, r"at least 3\d\d"),
        (support.PAIRS, 3, r"at least \d+"),
        (["", " "], 400, "blank"),
        ("train.de", 400, "sentences"),
    ],
)
def test_what_cannot_be_learnt_is_explained(texts, size, message):
    with pytest.raises(ValueError, match=message):
        ud.data.Tokenizer.train(texts, size)
