"""R-Drop."""

import keras
import numpy as np
import pytest
import scipy.special
import support

import keras_unidrop as ud

RATES = support.NO_DROPOUT.replace(output=0.5)


def test_the_loss_is_half_the_papers_and_leaves_padding_out(eager):
    inputs, labels = support.batch_of(support.random_pairs(4))
    twin, model = (support.small_model(rates=RATES) for _ in range(2))
    passes = [twin(inputs, training=True).numpy() for _ in range(2)]
    entropies = [float(ud.training.TokenCrossEntropy()(labels, logits)) for logits in passes]
    p, q = (scipy.special.softmax(logits[labels > 0], axis=-1) for logits in passes)
    divergence = (scipy.special.rel_entr(p, q) + scipy.special.rel_entr(q, p)).sum(-1).mean()
    assert divergence > 0.1
    model.compile(consistency=5, jit_compile=False)
    assert model.train_on_batch(inputs, labels) == pytest.approx(
        (sum(entropies) + 5 / 2 * divergence) / 2, rel=1e-5
    )


def test_it_pulls_scores_together_under_xla_and_is_saved(tmp_path):
    x, weights = np.ones((512, 1), "f"), {}
    for alpha in (0, 2):
        model = support.linear_model(dropout=0.5)
        model.compile(keras.optimizers.SGD(0.05), "mse", consistency=alpha)
        model.fit(x, x, batch_size=512, epochs=30, verbose=0)
        weights[alpha] = model.get_weights()[0].item()
    # The expected loss is (w − 1)² + w² + α · w².
    assert model.jit_compile and weights == pytest.approx({0: 1 / 2, 2: 1 / 4}, abs=0.03)
    w = weights[2]
    assert model.evaluate(x, x, verbose=0) == pytest.approx((w - 1) ** 2, rel=1e-4)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Plain": support.Plain})
    assert loaded.consistency == 2
