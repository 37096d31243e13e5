"""However a program starts, Keras knows our classes once both are imported."""

import pytest
import support

CHECK = """
import keras
names = "Transformer TransformerClassifier TokenCrossEntropy FeatureDropout".split()
print(*(keras.saving.get_registered_object(f"keras_unidrop>{name}").__name__ for name in names))
"""


@pytest.mark.parametrize(
    "start",
    [
        "import keras_unidrop",
        "import keras, keras_unidrop",
        "from keras_unidrop.layers import FeatureDropout",
        "from keras_unidrop.training import adam",
        "from keras_unidrop.callbacks import Budget",
        "import keras_unidrop.models",
    ],
)
def test_in_any_order_and_without_tensorflow(start):
    script = f"import sys; sys.modules['tensorflow'] = None\n{start}\n{CHECK}"
    printed = support.run_python("-c", script, env={"KERAS_BACKEND": "jax"})
    assert printed == "Transformer TransformerClassifier TokenCrossEntropy FeatureDropout\n"


def test_a_script_with_the_commands_name_is_no_exception():
    start = "import sys; sys.argv = ['keras-unidrop']; import keras_unidrop.data"
    assert support.run_python("-c", start + CHECK).startswith("Transformer ")
