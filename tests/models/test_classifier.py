import keras
import numpy as np
import numpy_reference as reference
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud

IDS = support.padded([[2, 7, 8, 9, 3, 5, 3], [2, 6, 3, 4, 3], [2, 11, 12, 3]])
TYPES = support.padded([[0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1], [0]])
INPUTS, LABELS = {"token_ids": IDS, "type_ids": TYPES}, np.array([2, 0, 1])


def loss_and_gradients(model, inputs, labels):
    model.compile()
    with tf.GradientTape() as tape:
        loss = model.compute_loss(inputs, labels, model(inputs))
    gradients = tape.gradient(loss, model.trainable_weights)
    return float(loss), [tf.convert_to_tensor(gradient).numpy() for gradient in gradients]


def reference_logits(weights, first):
    """A sentence at a time. `weights` maps a variable's path to its array."""

    def of(part, *names):
        return [next(w for k, w in weights.items() if k.endswith(f"{part}/{n}")) for n in names]

    def sublayer(x, residual, function):
        norm = of(f"{residual}/norm", "gamma", "beta")
        if first:
            return x + function(reference.normalize(x, *norm))
        return reference.normalize(x + function(x), *norm)

    maps = [of(name, "kernel", "bias") for name in ("query", "key", "value", "attention")]
    (w1, b1), (w2, b2), (w3, b3) = (of(n, "kernel", "bias") for n in ("inner", "feed", "head"))
    for ids, types in zip(IDS, TYPES, strict=True):
        length = np.count_nonzero(ids)
        x = of("tokens", "table")[0][ids[:length]] + of("positions", "table")[0][:length]
        x = x + of("types", "table")[0][types[:length]]
        x = reference.normalize(x, *of("embedding_norm", "gamma", "beta"))
        x = sublayer(x, "self", lambda h: reference.attend(h, h, maps, 2, causal=False))
        x = sublayer(x, "feed", lambda h: np.maximum(h @ w1 + b1, 0) @ w2 + b2)
        x = reference.normalize(x, *of("encoder_norm", "gamma", "beta")) if first else x
        yield x.mean(0) @ w3 + b3


def named_variables(model):
    block = model.get_layer("encoder_0").layer
    attention, feed = block.self_attention, block.feed_forward
    parts = {layer.name: layer for layer in model.layers if layer.name.endswith(("_norm", "head"))}
    parts |= {name: getattr(attention, f"{name}_dense") for name in ("query", "key", "value")}
    parts |= {"attention": attention.output_dense, "inner": feed.inner_dense}
    parts |= {"feed": feed.output_dense}
    parts |= {"self/norm": block.self_residual.norm, "feed/norm": block.feed_residual.norm}
    found = {f"{name}/{w.name}": w for name, part in parts.items() for w in part.weights}
    tables = {"tokens": "embedding", "positions": "positions", "types": "type_embedding"}
    return found | {f"{k}/table": model.get_layer(name).weights[0] for k, name in tables.items()}


@pytest.mark.parametrize("first", [False, True])
def test_logits_and_gradients_equal_the_numpy_reference(first):
    model = support.small_classifier(normalize_first=first)
    generator = np.random.default_rng(0)
    model.set_weights([w + 0.1 * generator.normal(size=w.shape) for w in model.get_weights()])
    variables = named_variables(model)
    assert len(variables) == len(model.weights)
    weights = {name: variable.numpy().astype(float) for name, variable in variables.items()}

    def loss(**changed):
        logits = np.array(list(reference_logits({**weights, **changed}, first)))
        logs = reference.log_softmax(logits)
        return -0.9 * logs[range(3), LABELS].mean() - 0.1 * logs.mean()  # It is smoothed.

    support.assert_all_close(model(INPUTS), list(reference_logits(weights, first)))
    found, gradients = loss_and_gradients(model, INPUTS, LABELS)
    assert found == pytest.approx(loss(), abs=1e-5)
    gradient_of = dict(zip(map(id, model.trainable_weights), gradients, strict=True))
    for name, array in weights.items():
        direction = generator.normal(size=array.shape) / np.sqrt(array.size)
        up, down = (loss(**{name: array + step * direction}) for step in (1e-6, -1e-6))
        slope = (gradient_of[id(variables[name])] * direction).sum()
        assert slope == pytest.approx((up - down) / 2e-6, abs=1e-5), name


@pytest.mark.parametrize("classes", [1, 3])
def test_padding_and_rows_of_it_change_nothing(classes):
    model = support.small_classifier(num_classes=classes)
    tight = loss_and_gradients(model, INPUTS, LABELS)
    wide = {name: np.pad(ids, [(0, 2), (0, 3)]) for name, ids in INPUTS.items()}
    loose = loss_and_gradients(model, wide, np.pad(LABELS, (0, 2)))
    assert tight[0] == pytest.approx(loose[0], abs=1e-6)
    support.assert_all_close(tight[1], loose[1])
    model.compile(metrics=["mse" if classes == 1 else "accuracy"], jit_compile=False)
    assert model.test_on_batch(wide, np.pad(LABELS, (0, 2))) == pytest.approx(
        model.evaluate(INPUTS, LABELS, verbose=0)
    )


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_a_row_of_pure_padding_stays_finite(policy):
    model = support.small_classifier(dtype=policy)
    loss, gradients = loss_and_gradients(model, np.pad(IDS, [(0, 1), (0, 0)]), np.arange(4) % 3)
    assert np.isfinite(loss) and all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.parametrize(
    ("rates", "shapes"),
    [
        ({"residual": 0.3}, [(3, 7, 16)] * 3),
        ({"attention": 0.3}, [(3, 2, 7, 7)]),
        ({"activation": 0.3}, [(3, 7, 32)]),
        ({"qkv": 0.3}, [(3, 7, 16)] * 3),
        ({"output": 0.3}, [(3, 16)]),
        ({"encoder_layer": 0.5}, []),
        ({"head": 0.3}, []),
        ({"masked_heads": 1}, []),
        ({"token": 0.5, "data_mode": "blank"}, []),
    ],
)
def test_each_dropout_acts_in_training_only_and_in_its_place(rates, shapes, monkeypatch):
    model = support.small_classifier(rates=support.NO_DROPOUT.replace(**rates))
    np.testing.assert_array_equal(model(INPUTS), support.small_classifier()(INPUTS))
    assert len({model(INPUTS, training=True).numpy().tobytes() for _ in range(6)}) > 1
    original, dropped = ud.layers.FeatureDropout.__call__, []

    def watched(layer, inputs, **kwargs):
        outputs = original(layer, inputs, **kwargs)
        if not np.array_equal(inputs, outputs):
            dropped.append(tuple(inputs.shape))
            assert np.mean(outputs.numpy()[inputs != 0] == 0) == pytest.approx(0.3, abs=0.2)
        return outputs

    monkeypatch.setattr(ud.layers.FeatureDropout, "__call__", watched)
    model(INPUTS, training=True)
    assert dropped == shapes


@pytest.mark.slow
def test_two_replicas_under_xla_give_one_devices_weights(two_replicas):
    results = []
    for strategy in (tf.distribute.get_strategy(), two_replicas):
        with strategy.scope():
            model = support.small_classifier()
            model.compile(keras.optimizers.SGD(0.5))
        history = model.fit(INPUTS, LABELS, epochs=3, shuffle=False, verbose=0).history
        results.append([*model.get_weights(), history["loss"], history["accuracy"]])
    assert model.jit_compile
    assert support.largest_change(results[0][:-2], support.small_classifier().get_weights()) > 0.05
    support.assert_all_close(*results)


RELOAD = """
import sys, warnings
import keras_unidrop, keras, numpy as np
from models.test_classifier import INPUTS, LABELS

with warnings.catch_warnings():
    warnings.simplefilter("error")
    model = keras.saving.load_model(sys.argv[1], safe_mode=True)
model.train_on_batch(INPUTS, LABELS)
np.save(sys.argv[2], model(INPUTS))
print(model.labels, model.unidrop.head)
"""


@pytest.mark.slow
def test_a_keras_file_goes_on_in_a_new_process_with_its_labels(tmp_path):
    model = support.small_classifier(rates=support.EVERY_DROPOUT, labels=["x", "y", "z"])
    model.compile(keras.optimizers.Adam(0.05), jit_compile=False)
    model.train_on_batch(INPUTS, LABELS)
    model.save(tmp_path / "model.keras")
    printed = support.run_python("-c", RELOAD, tmp_path / "model.keras", tmp_path / "logits.npy")
    assert printed == "['x', 'y', 'z'] 0.2\n"
    model.train_on_batch(INPUTS, LABELS)
    support.assert_all_close(np.load(tmp_path / "logits.npy"), model(INPUTS))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"num_heads": 3}, "num_heads"),
        ({"num_classes": None}, "num_classes"),
        ({"labels": ["a", "b"]}, "labels"),
        ({"labels": ["a", "b", "c\nd"]}, "labels"),
    ],
)
def test_a_bad_argument_is_named(changes, named):
    with pytest.raises(ValueError, match=named):
        support.small_classifier(**changes)
