"""What works where tensorflow-text has no release: on Windows and Intel Macs."""

import support

WITHOUT_THEM = """
import importlib, pkgutil, sys
import keras, numpy as np, sacrebleu, tensorflow as tf  # These choose by the platform.
for name in ("tensorflow_text", "tensorflow_serving", "fcntl", "resource"):
    sys.modules[name] = None  # As if they were not there.
import keras_unidrop as ud
from keras_unidrop import cli

for module in pkgutil.walk_packages(ud.__path__, "keras_unidrop."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)

ids = keras.Input((None,), dtype="int32")
x = keras.layers.Embedding(50, 8)(ids)
x = ud.layers.TransformerEncoder(8, 2)(x + keras.layers.MultiHeadAttention(2, 4)(x, x))
model = ud.apply(keras.Model(ids, x))
rows = np.arange(4, 44, dtype="int32")[None]
assert not np.allclose(model(rows, training=True), model(rows))
texts = tf.data.Dataset.from_tensor_slices(["one two three four five six"] * 20)
assert len(set(texts.apply(ud.data.word_dropout(seed=1)).as_numpy_iterator())) > 1
sys.stderr = sys.stdout
assert cli.main(["translate", sys.argv[1]]) == 1
assert cli.main(["train", "--source", "a", "--target", "b", "--out", sys.argv[2]]) == 1
"""


def test_the_layers_apply_and_word_dropout_work_and_the_rest_says_what_it_lacks(tmp_path):
    shipped = support.ROOT / "saved_models" / "de_en"
    printed = support.run_python("-c", WITHOUT_THEM, shipped, tmp_path / "run")
    assert printed.count("error: Tokenizers, training runs and exports need tensorflow-text") == 2
    assert not list(tmp_path.iterdir())
