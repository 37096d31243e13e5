"""What each example in the docs must end with. An example without an entry here fails its test.

A check gets the example's variables as attributes, and its bare expressions' values as `shown`.
"""

from pathlib import Path

import numpy as np
import pytest
import support

import keras_unidrop as ud


def has_learnt(model, batches):
    """Whether its loss is below that of its first weights, which its seed gives again."""
    untrained = type(model).from_config(model.get_config())
    untrained.compile()
    after, before = (m.evaluate(batches, verbose=0, return_dict=True) for m in (model, untrained))
    return after["loss"] < before["loss"]


def readme(found):
    label, version, _, _, described = found.shown
    assert ud.load(version).classify("My card has not come.") == label in found.classifier.labels
    assert ud.load("run").translate("hallo") == found.translator.translate("hallo")
    assert has_learnt(found.setup.model, found.setup.valid) and ud.load("serving/de_en").copy
    assert "FD-3" in described and "Not reached" not in described


def analysis(found):
    assert found.name == "data" and np.isfinite(found.penalty).all() and found.penalty.error > 0


def apply(found):
    text = found.shown[1]
    assert all(name in text for name in ("FD-1", "FD-4", "LayerDrop", "Word dropout"))
    assert "Not reached" not in text and found.trainer.jit_compile
    assert len(found.report.variants) == 2


def compare(found):
    has_two_scores = len({each.scores[0] for each in found.report.variants}) == 2
    verdict = found.report.verdict
    return has_two_scores and ("As it is" in verdict or "Nothing helped" in verdict)


def recipe(found):
    much, little = found.shown
    assert much == support.NO_DROPOUT and little.residual == little.subword == 0.1
    assert little.qkv == 0


def classification(found):
    _, labels, scores, *_ = found.shown
    assert found.labels == sorted({*dict(support.REVIEWS).values()})
    assert len(labels) == 1 and labels[0] in found.labels
    assert np.sum(scores["confusion"]) == 36 and found.setup.model.progress.step == 3
    assert found.blended.evaluate(found.valid)["accuracy"] == 1
    assert found.blended.model is not found.model


def data(found):
    assert (len(found.pairs), len(found.valid_pairs)) == (30, 1)
    assert np.count_nonzero(found.labels == 3) == 30
    texts = {tuple(row["text"]) for row in found.noisy.repeat(40).as_numpy_iterator()}
    assert len(texts) > 1 and all((text[0], text[-1]) == (2, 3) for text in texts)


def export(found):
    assert found.version == Path("serving/de_en/1")
    (translation,) = found.shown[-1]["translation"].numpy()
    assert translation.decode() == found.translator.translate("Guten Morgen.")


def layers(found):
    whole = found.attention(found.hidden[:, :3], use_causal_mask=True)
    support.assert_all_close(found.output[:, 0], whole[:, 2])


def method(found):
    fewer, plain = found.shown
    assert (found.rates.attention, found.rates.qkv, found.rates.token) == (0.2, 0.3, 0.2)
    assert (fewer.attention, fewer.decoder_layer, fewer.output) == (0, 0, 0.2)
    assert (plain.qkv, plain.residual) == (0, None)


def pretrained(found):
    assert found.shown == [found.translator.translate("The dog sleeps.")] != [""]
    assert len(found.translator.tokenizer.prompt.source) > 4


def scaling(found):
    assert found.model.compiled and found.model.distribute_strategy is found.strategy


def training(found):
    assert has_learnt(found.model, found.valid) and has_learnt(found.setup.model, found.setup.valid)
    assert Path("checkpoints/latest.npz").exists() and found.translator.translate("hallo")


def translating(found):
    translations, (ranked,), (score,), scores, _ = found.shown
    assert len(translations) == 2 and ranked[0].text == translations[0]
    assert len(ranked) == 3 and ranked[0].score >= ranked[1].score > score
    assert scores["bleu"] == 0 and "tok:13a" in scores["signature"]  # The model writes capitals.
    assert ud.load("copy").translate("Danke.") == translations[1]


PAGES = {
    "README.md": readme,
    **{
        f"{check.__name__}.md": check
        for check in (
            *(analysis, classification, data, export, layers, method, scaling),
            *(apply, pretrained, recipe, training, translating),
        )
    },
}


def shows_shape(*shape):
    return lambda found: found.shown[-1].shape == shape and np.isfinite(found.shown[-1]).all()


def shows_only(*values):
    return lambda found: np.isclose(np.ravel(found.shown[-1])[:, None], values).any(1).all()


def first_batch(dataset):
    return next(dataset.as_numpy_iterator())


DOCSTRINGS = {
    "Checkpoint": lambda found: sorted(r["epoch"] for r in found.checkpoint.kept()) == [1, 2],
    "Classifier": lambda found: found.shown in ([["0"]], [["1"]]),
    "DropHead": shows_only(0, 1, 4 / 3, 2, 4),
    "FeatureDropout": shows_only(0, 1 / 0.9),
    "FeedForward": shows_shape(2, 5, 16),
    "HeadMask": lambda found: np.mean(found.shown[0]) == 0.75,
    "LayerDrop": shows_shape(2, 5, 16),
    "MultiHeadAttention": shows_shape(2, 5, 16),
    "PositionEmbedding": lambda found: np.array_equal(found.shown[0][0, 0], [0, 1] * 8),
    "Setup": lambda found: found.setup.model.progress.step == 2 and found.translator.copy,
    "TiedEmbedding": lambda found: found.logits.shape == (1, 3, 100),
    "TokenCrossEntropy": lambda found: float(found.shown[0]) == pytest.approx(np.log(10)),
    "Tokenizer": lambda found: found.shown[0].numpy().tolist() == [b"Guten Tag."],
    "TrainerMixin": lambda found: found.model.accumulation_steps == 2 and found.model.jit_compile,
    "Transformer": lambda found: found.logits.shape == (1, 2, 100),
    "TransformerClassifier": lambda found: found.logits.shape == (1, 2),
    "TransformerDecoder": shows_shape(2, 5, 16),
    "TransformerEncoder": shows_shape(2, 5, 16),
    "Translator": lambda found: found.shown == [[found.translator.translate("Guten Morgen.")]],
    "UniDropConfig": lambda found: (found.rates.qkv, found.rates.decoder_layer) == (0.3, 0),
    "WarmupSchedule": lambda f: float(f.shown[0].learning_rate) == pytest.approx(5e-4 / 4000),
    "WordDropout": lambda found: np.array_equal(found.shown[0][0, 0], found.embeddings[0, 0]),
    "compare": compare,
    "self_train": lambda found: np.isfinite(found.shown[-1]["val_loss"]).tolist() == [True],
    "apply": lambda found: found.shown[0].count("FD-3") == 3 and "LayerDrop" in found.shown[0],
    "with_trainer": lambda found: found.trainer.weights[0] is found.inner.weights[0],
    "auto_rates": lambda f: (f.rates.residual, f.rates.subword, f.rates.qkv) == (0.1, 0.1, 0),
    "classification_dataset": lambda found: first_batch(found.train)[1].sum() == 1,
    "penalties": lambda found: np.isfinite(found.shown[0]).all() and found.shown[0].estimate != 0,
    "train": lambda found: ud.load("run").translate("nein") == found.translator.translate("nein"),
    "translation_dataset": lambda found: (
        found.tokenizer.detokenize(first_batch(found.train)[1]).numpy().max() == b"Good morning."
    ),
    "word_dropout": lambda found: first_batch(found.noisy)["text"][[0, -1]].tolist() == [2, 3],
}
