import numpy as np
import numpy_reference
import pytest
import support
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_unidrop as ud

ID_PAIRS = support.random_pairs(3)


def perturbed(model):
    """Moves biases and norms off 0 and 1, where mistakes hide."""
    generator = np.random.default_rng(0)
    model.set_weights([w + 0.1 * generator.normal(size=w.shape) for w in model.get_weights()])
    return model


@pytest.fixture(scope="module")
def model():
    return perturbed(support.small_model())


@pytest.mark.parametrize("normalize_first", [False, True])
def test_logits_and_gradients_equal_the_numpy_reference(normalize_first):
    layers = {"num_encoder_layers": 2, "num_decoder_layers": 2}
    model = perturbed(support.small_model(normalize_first=normalize_first, **layers))
    weights, arrays = numpy_reference.read_weights(model)
    inputs, labels = support.batch_of(ID_PAIRS)
    for row, (source, target) in zip(model(inputs).numpy(), ID_PAIRS, strict=True):
        expected = numpy_reference.logits(weights, source, target)
        np.testing.assert_allclose(row[: len(expected)], expected, atol=1e-5)

    loss, gradients = support.loss_and_gradients(model, inputs, labels)
    assert loss == pytest.approx(numpy_reference.loss(weights, ID_PAIRS, 0.1), abs=1e-5)
    gradient_of = dict(zip(map(id, model.trainable_weights), gradients, strict=True))
    assert len(arrays) == len(gradients)
    generator = np.random.default_rng(1)
    for variable, array in arrays:
        direction = generator.normal(size=array.shape)
        direction /= np.linalg.norm(direction)
        sides = []
        for shift in (1e-6, -2e-6):
            array += shift * direction
            sides.append(numpy_reference.loss(weights, ID_PAIRS, 0.1))
        array += 1e-6 * direction
        slope = (gradient_of[id(variable)] * direction).sum()
        assert slope == pytest.approx((sides[0] - sides[1]) / 2e-6, abs=1e-5), variable.path


def test_padding_changes_nothing(model):
    tight, loose = (support.batch_of(ID_PAIRS, width) for width in (None, 12))
    first, second = (support.loss_and_gradients(model, *batch) for batch in (tight, loose))
    assert first[0] == pytest.approx(second[0], abs=1e-6)
    support.assert_all_close(first[1], second[1])


def test_a_later_target_token_leaves_earlier_logits_alone(model):
    source = np.array([[5, 6, 3]])
    first, second = (model({"source": source, "target": np.array([[2, 7, t, 9]])}) for t in (8, 11))
    np.testing.assert_array_equal(first[:, :2], second[:, :2])
    assert np.abs(first[:, 3] - second[:, 3]).max() > 1e-3


sentences = st.lists(st.integers(4, 19), min_size=1, max_size=5)
rows = st.lists(st.tuples(sentences, sentences), min_size=1, max_size=3)


@settings(max_examples=6)
@given(st.lists(rows, min_size=1, max_size=2))
def test_a_packed_batch_equals_its_sentences_unpacked(model, packed_rows):
    def column(part):
        joined = [
            [i for n, pair in enumerate(row) for i in part(n + 1, *pair)] for row in packed_rows
        ]
        return support.padded(joined, 20)

    inputs = {
        "source": column(lambda n, s, t: [*s, 3]),
        "target": column(lambda n, s, t: [2, *t]),
        "source_segments": column(lambda n, s, t: [n] * (len(s) + 1)),
        "target_segments": column(lambda n, s, t: [n] * (len(t) + 1)),
    }
    packed = support.loss_and_gradients(model, inputs, column(lambda n, s, t: [*t, 3]))
    unpacked = support.batch_of([pair for row in packed_rows for pair in row])
    plain = support.loss_and_gradients(model, *unpacked)
    assert packed[0] == pytest.approx(plain[0], abs=1e-5)
    support.assert_all_close(packed[1], plain[1])


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16", "mixed_bfloat16", "float16"])
def test_a_row_of_pure_padding_stays_finite(dtype):
    rates = support.EVERY_DROPOUT.replace(data_mode="blank", encoder_layer=1e-9, decoder_layer=1e-9)
    model = support.small_model(rates=rates, dtype=dtype)
    batch = support.batch_of(ID_PAIRS)
    for array in tf.nest.flatten(batch):
        array[1] = 0
    assert model(batch[0]).dtype.name == dtype.removeprefix("mixed_")
    loss, gradients = support.loss_and_gradients(model, *batch, training=True)
    assert 0 < loss < 10
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_the_order_of_the_input_keys_does_not_matter(model):
    inputs, _ = support.batch_of(ID_PAIRS, 8)
    np.testing.assert_array_equal(model(inputs), model(dict(reversed(inputs.items()))))


def test_unidrop_adds_no_parameter_and_nothing_to_inference():
    rates = support.EVERY_DROPOUT.replace(data_mode="blank")
    plain, regularised = support.small_model(), support.small_model(rates=rates)
    assert regularised.count_params() == plain.count_params()
    inputs, _ = support.batch_of(ID_PAIRS)
    np.testing.assert_array_equal(regularised(inputs), plain(inputs))
    graphs = [tf.function(m).get_concrete_function(inputs).graph for m in (plain, regularised)]
    first, second = ([op.type for op in graph.get_operations()] for graph in graphs)
    assert first == second


@pytest.mark.parametrize(
    ("preset", "layers", "width", "inner", "heads", "residual"),
    [
        ("mini", 2, 128, 256, 4, 0.1),
        ("tiny", 4, 128, 256, 4, 0.3),
        ("iwslt", 6, 512, 1024, 4, 0.3),
        ("base", 6, 512, 2048, 8, 0.1),
        ("big", 6, 1024, 4096, 16, 0.3),
    ],
)
def test_the_presets(preset, layers, width, inner, heads, residual):
    model = ud.models.Transformer.from_preset(preset, vocabulary_size=10)
    attention, feed, norm = 4 * width * (width + 1), 2 * width * inner + width + inner, 2 * width
    stacks = layers * (3 * attention + 2 * feed + 5 * norm) + 2 * norm * (preset == "mini")
    assert model.count_params() == 10 * width + stacks
    assert model.get_config()["num_heads"] == heads
    assert model.unidrop == ud.UniDropConfig(residual=residual, encoder_layer=0, decoder_layer=0.1)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"num_heads": 3}, "num_heads=3, hidden_dim=16"),
        ({"hidden_dim": 0}, "hidden_dim=0"),
        ({"rates": True}, "unidrop=True"),
        ({"rates": ud.UniDropConfig(masked_heads=6)}, "masked_heads=6"),
        ({"rates": ud.UniDropConfig(data_mode="blank", whole_words=True)}, "word_start_ids"),
    ],
)
def test_a_bad_argument_is_named(changes, named):
    with pytest.raises(ValueError, match=named):
        support.small_model(**changes)
