"""What the lower bounds in setup.cfg are for. `make test-lowest` runs this at those bounds."""

import configparser

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import support
from packaging.requirements import Requirement

from keras_unidrop.models.pretrained.loader import _opened


def test_every_dependency_has_a_lower_bound():
    setup = configparser.ConfigParser()
    setup.read(support.ROOT / "setup.cfg")
    lists = [setup["options"]["install_requires"], *setup["options.extras_require"].values()]
    needs = [Requirement(line) for each in lists for line in each.splitlines() if line]
    bounded = {n.name for n in needs if any(s.operator in (">=", "==") for s in n.specifier)}
    assert bounded == {need.name for need in needs}


def test_weights_in_bfloat16_are_read(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"weight": np.array([1.5, -2], ml_dtypes.bfloat16)}, path)
    with _opened(path) as readers:
        assert readers["weight"]().astype("float32").tolist() == [1.5, -2]


@pytest.mark.hub
def test_keras_hubs_byte_pair_tokenizer_runs_beside_the_pretrained_extra():
    import keras_hub

    vocabulary = {"<|endoftext|>": 0, "a": 1, "b": 2, "ab": 3, "Ġ": 4}
    tokenizer = keras_hub.tokenizers.GPT2Tokenizer(vocabulary, merges=["a b"])
    assert np.asarray(tokenizer("ab a")).tolist() == [3, 4, 1]
