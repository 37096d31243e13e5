import json

import numpy as np
import pytest
import support

import keras_unidrop as ud

SCRIPT = """
import json, sys
sys.modules["tensorflow"] = None  # As if it were not installed.
import keras, numpy as np, keras_unidrop

model = keras.saving.load_model(sys.argv[1])
inputs, labels = json.loads(sys.argv[2])
inputs, labels = {k: np.array(v, "int32") for k, v in inputs.items()}, np.array(labels, "int32")
noisy = [np.asarray(model(inputs, training=True)).tolist() for _ in range(3)]
model.compile()
loss = model.evaluate(inputs, labels, verbose=0)
counter = int(model.get_layer("decoder_0").layer.feed_residual.drop.seed_generator.state[1])
classifier = keras.saving.load_model(sys.argv[3])
classifier.compile()
scores = classifier.evaluate(np.array([[2, 5, 3], [0, 0, 0]]), np.array([1, 0]), verbose=0)
print(json.dumps([keras.config.backend(), noisy, loss, counter, scores]))
"""


@pytest.mark.slow
def test_every_layer_gives_the_same_noisy_outputs_and_losses_on_jax(tmp_path):
    rates = support.EVERY_DROPOUT.replace(data_mode="blank", data_side="both", head_schedule=(5, 9))
    model = support.small_model(rates=rates)
    model.save(tmp_path / "model.keras")
    classifier = support.small_classifier()
    classifier.save(tmp_path / "classifier.keras")
    inputs, labels = support.batch_of(support.random_pairs(4))
    data = json.dumps([inputs, labels], default=np.ndarray.tolist)
    printed = support.run_python(
        "-c",
        SCRIPT,
        tmp_path / "model.keras",
        data,
        tmp_path / "classifier.keras",
        env={"KERAS_BACKEND": "jax"},
    )
    backend, noisy, loss, counter, scores = json.loads(printed)
    assert backend == "jax"
    support.assert_all_close(noisy, [model(inputs, training=True) for _ in range(3)], 1e-4)
    expected = float(ud.training.TokenCrossEntropy(0.0)(labels, model(inputs)))
    assert abs(loss - expected) < 1e-4 and counter == 3
    classifier.compile(run_eagerly=True)  # A row of padding counts on neither backend.
    support.assert_all_close(scores, classifier.evaluate(np.array([[2, 5, 3]]), np.array([1])))
