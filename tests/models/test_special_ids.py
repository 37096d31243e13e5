"""A vocabulary whose special ids are Marian's: 0 ends, and the last id pads and starts."""

import io

import keras
import numpy as np
import pytest
import sentencepiece
import support

import keras_unidrop as ud
from keras_unidrop.decoding.text_search import TextSearch
from keras_unidrop.models.stepper import TransformerStepper
from keras_unidrop.tokens import SpecialIds

SIZE = 120
IDS = SpecialIds(padding=SIZE - 1, start=SIZE - 1, end=0, unknown=1)


class OtherTokenizer(ud.data.Tokenizer):
    special_ids = IDS


@pytest.fixture(scope="module")
def other():
    pytest.importorskip("tensorflow_text")
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(support.SOURCES + support.TARGETS),
        model_writer=proto,
        model_type="bpe",
        vocab_size=SIZE,
        character_coverage=1.0,
        minloglevel=2,
        **{"eos_id": 0, "unk_id": 1, "bos_id": -1, "pad_id": SIZE - 1},
    )
    return OtherTokenizer(proto.getvalue())


def new_model():
    return support.small_model(SIZE, hidden_dim=32, num_heads=4, special_ids=IDS[:3])


@pytest.mark.parametrize("pack", [True, False])
def test_the_pipeline_pads_starts_and_ends_with_them(other, pack):
    rates = ud.UniDropConfig(subword=0.5)
    data = ud.data.translation_dataset(support.PAIRS, other, unidrop=rates, pack=pack)
    texts = []
    for inputs, labels in data.as_numpy_iterator():
        assert (inputs["source"] == IDS.end).sum() == (labels == IDS.end).sum()
        assert (inputs["target"][:, 0] == IDS.start).all() and IDS.end not in inputs["target"]
        if pack:
            np.testing.assert_array_equal(inputs["target_segments"] == 0, labels == IDS.padding)
        ids = labels[labels != IDS.padding]
        rows = np.split(ids, np.flatnonzero(ids == IDS.end) + 1)[:-1]
        texts += [other.detokenize(row).numpy().decode() for row in rows]
    assert sorted(texts) == sorted(support.TARGETS)


@pytest.mark.slow
def test_a_model_learns_searches_samples_and_scores_with_them(other, tmp_path):
    model = new_model()
    model.compile(ud.training.adam(0.02, 40), jit_compile=False)
    data = ud.data.translation_dataset(support.PAIRS, other, batch_tokens=256)
    model.fit(data.repeat(), steps_per_epoch=400, verbose=0)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    translator = ud.Translator(model, other, beam_size=2)
    assert translator.translate(support.SOURCES) == support.TARGETS
    assert translator.sample(support.SOURCES, top_k=1) == support.TARGETS

    def rows(texts):
        closed = [[*ids, IDS.end] for ids in other.tokenize(texts).to_list()]
        return keras.utils.pad_sequences(closed, padding="post", value=IDS.padding)

    source, labels = rows(support.SOURCES), rows(support.TARGETS)
    settings = {"beam_size": 2, "length_penalty": 0.0, "max_source_length": 40}
    found = TextSearch(TransformerStepper(model), other, **settings).from_ids(source)
    np.testing.assert_array_equal(found["translation_ids"], labels)
    # Padded rows, the search and the scoring agree on each translation's log-probability.
    target = np.pad(labels[:, :-1], [(0, 0), (1, 0)], constant_values=IDS.start)
    loss = ud.training.TokenCrossEntropy(0.0, reduction=None, padding_id=IDS.padding)
    expected = -np.sum(loss(labels, model({"source": source, "target": target})), axis=1)
    scores = translator.score(support.SOURCES, support.TARGETS, length_penalty=0.0)
    support.assert_all_close([found["score"], scores], [expected, expected], 1e-3)


def test_ids_that_do_not_fit_are_refused(other):
    with pytest.raises(ValueError, match=r"special_ids=\(119, 119, 0\)"):
        ud.Translator(support.small_model(SIZE), other)
    with pytest.raises(ValueError, match=r"must have pad_id=0.* but has pad_id=119"):
        ud.data.Tokenizer(other.proto)
    for ids in (0, (0, 2), (0, 2, SIZE)):
        with pytest.raises(ValueError, match="special_ids"):
            support.small_model(SIZE, special_ids=ids)
