"""With one dropout on, the model drops where the paper says, and nowhere else."""

import numpy as np
import pytest
import support
import tensorflow as tf

from keras_unidrop import layers

BATCH, SOURCE, TARGET, WIDTH, INNER, HEADS = 64, 7, 5, 16, 32, 2
INPUTS = {
    side: np.random.default_rng(0).integers(4, 20, (BATCH, length))
    for side, length in (("source", SOURCE), ("target", TARGET))
}
ENCODED, DECODED = (BATCH, SOURCE, WIDTH), (BATCH, TARGET, WIDTH)
NOISE_LAYERS = (layers.FeatureDropout, layers.DropHead, layers.HeadMask, layers.WordDropout)


@pytest.fixture
def trace(monkeypatch):
    """Calls a model in training. Returns (layer, input, output) wherever noise changed anything."""
    changes = []

    def watch(kind):
        original = kind.__call__

        def call(self, inputs, *args, **kwargs):
            outputs = original(self, inputs, *args, **kwargs)
            if hasattr(outputs, "numpy") and not np.array_equal(inputs, outputs):
                changes.append((self, inputs.numpy(), outputs.numpy()))
            return outputs

        monkeypatch.setattr(kind, "__call__", call)

    for kind in NOISE_LAYERS:
        watch(kind)

    def run(**rates):
        model = support.small_model(rates=support.NO_DROPOUT.replace(**rates))
        np.testing.assert_array_equal(model(INPUTS), model(INPUTS))
        assert not changes
        assert len({model(INPUTS, training=True).numpy().tobytes() for _ in range(3)}) > 1
        changes.clear()
        logits = model(INPUTS, training=True)
        return model, logits, changes

    return run


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("residual", [ENCODED] * 3 + [DECODED] * 4),
        ("attention", [(BATCH, HEADS, q, k) for q, k in ((7, 7), (5, 5), (5, 7))]),
        ("activation", [(BATCH, SOURCE, INNER), (BATCH, TARGET, INNER)]),
        ("qkv", [ENCODED] * 5 + [DECODED] * 4),
        ("output", [DECODED]),
    ],
)
def test_feature_dropouts(trace, name, shapes):
    model, logits, changes = trace(**{name: 0.25})
    assert sorted(before.shape for _, before, _ in changes) == sorted(shapes)
    for _, before, after in changes:
        dropped = (after == 0)[before != 0]
        assert dropped.mean() == pytest.approx(0.25, abs=0.04)
        np.testing.assert_allclose(after[after != 0], before[after != 0] / 0.75, rtol=1e-6)
        if name == "attention":  # After the softmax.
            np.testing.assert_allclose(before.sum(-1), 1, atol=1e-5)
        if name == "activation":  # After the ReLU.
            assert before.min() == 0
        if name == "output":  # Just before the map to the logits.
            table = model.get_layer("embedding").get_weights()[0]
            np.testing.assert_allclose(after @ table.T, logits, atol=1e-5)
    assert len({(after == 0).tobytes() for _, _, after in changes}) == len(shapes)


def test_qkv_dropout_follows_the_projections(trace):
    model, _, changes = trace(qkv=0.25)
    seen = {layer: before for layer, before, _ in reversed(changes)}
    block = model.get_layer("encoder_0").layer
    embedded = model.get_layer("source_positions")(model.get_layer("embedding")(INPUTS["source"]))
    attention, normalized = block.self_attention, block.self_residual.norm(embedded)
    for dense, drop in [
        (attention.query_dense, attention.drop_queries),
        (attention.key_dense, attention.drop_keys),
        (attention.value_dense, attention.drop_values),
    ]:
        np.testing.assert_allclose(seen[drop], dense(normalized), atol=1e-5)


def test_drop_head(trace):
    changes = trace(head=0.25)[2]
    assert sorted(before.shape[1:] for _, before, _ in changes) == [(5, 2, 8), (5, 2, 8), (7, 2, 8)]
    dropped = np.array([(after == 0).all((1, 3)) for _, _, after in changes])
    assert dropped.mean() == pytest.approx(0.25 - 0.25**2 / 2, abs=0.07)


def test_head_mask_draws_among_all_of_the_models_heads(trace):
    model, logits, ((_, _, weights),) = trace(masked_heads=2)
    assert weights.size == 6 and weights.sum() == 4
    encoder, decoder = (model.get_layer(name).layer for name in ("encoder_0", "decoder_0"))
    attentions = encoder.self_attention, decoder.self_attention, decoder.cross_attention
    for attention, kept in zip(attentions, weights.reshape(3, 2), strict=True):
        kernel = attention.output_dense.kernel
        kernel.assign(kernel * np.repeat(kept, 8)[:, None])
    np.testing.assert_allclose(model(INPUTS), logits, atol=1e-5)


@pytest.mark.parametrize(
    ("side", "shapes"), [("source", [ENCODED]), ("target", [DECODED]), ("both", [DECODED, ENCODED])]
)
def test_blanking(trace, side, shapes):
    changes = trace(data_mode="blank", data_side=side, token=0.4, sequence_keep=0.5)[2]
    assert sorted(before.shape for _, before, _ in changes) == shapes
    for _, _, after in changes:
        np.testing.assert_array_equal((after == 0).all(-1), (after == 0).any(-1))
        assert (after == 0).mean() == pytest.approx(0.2, abs=0.09)


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_layer_drop(stack):
    model = support.small_model(rates=support.NO_DROPOUT.replace(**{f"{stack}_layer": 0.3}))
    small = {name: ids[:2] for name, ids in INPUTS.items()}
    call = tf.function(lambda: model(small, training=True))
    draws = np.array([call() for _ in range(300)])
    whole = model(small).numpy()
    is_whole = np.abs(draws - whole).max((1, 2, 3)) < 1e-5
    assert is_whole.mean() == pytest.approx(0.7, abs=0.09)
    # In a pre-norm layer with all weights at zero, only the residual path is left.
    layer = model.get_layer(f"{stack}_0")
    layer.set_weights([np.zeros_like(weight) for weight in layer.get_weights()])
    assert np.abs(draws[~is_whole] - model(small).numpy()).max() < 1e-5
