import json
import logging
import unicodedata

import numpy as np
import pandas as pd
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
    messy = "\ufeff " + unicodedata.normalize("NFD", "zwei\tzü\xadge\u200e\r \xa0spät 한글\x07 ")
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


def test_arrays_and_tables_give_their_cells(tokenizer):
    for texts in (np.array(support.PAIRS), pd.DataFrame(support.PAIRS)):
        assert ud.data.Tokenizer.train(texts, 400).vocabulary == tokenizer.vocabulary


def test_the_default_size_has_room_for_thousands_of_characters():
    lines = ["".join(map(chr, range(start, start + 10))) for start in range(0x4E00, 0x7100, 10)]
    assert ud.data.Tokenizer.train(lines).vocabulary_size > 9000


def test_a_unigram_tokenizer_finds_no_special_id_in_text():
    """It is laid out as XLM-RoBERTa's is."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [*special, *"▁<>/spad10"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    spec = {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": piece, "special": True, **flags} for i, piece in enumerate(special)
        ],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": [[piece, -1.0] for piece in pieces]},
    }
    ids = ud.data.PretrainedTokenizer(json.dumps(spec).encode()).tokenize(["<s>10</s> <pad>"])
    assert [pieces[i] for i in ids.to_list()[0]] == list("▁<s>10</s>▁<pad>")
