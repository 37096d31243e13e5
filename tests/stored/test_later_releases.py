"""Stored files outlast what later releases will add: settings, rates and dropout layers."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import support
from stored import write_sample, write_unfinished

import keras_unidrop as ud
from keras_unidrop.callbacks import checkpoint_files
from keras_unidrop.dropout.noise import NoiseLayer, sublayer_arguments
from keras_unidrop.models import stacks
from keras_unidrop.settings.keys import KEYS
from keras_unidrop.utils import setting

HERE = Path(__file__).parent


def add_dropout_layers(monkeypatch):
    """Adds one inside each feed-forward network, and one after each of the model's own graph."""
    original_init, original_dropout = ud.layers.FeedForward.__init__, stacks.LayerFactory.dropout

    def init(self, *args, **kwargs):
        original_init(self, *args, **kwargs)
        self.added = ud.layers.FeatureDropout(0.0, **sublayer_arguments(self, "added"))

    def dropout(self, name, rate):
        layers = original_dropout(self, name, rate), original_dropout(self, f"{name}_added", 0.0)
        return lambda inputs: layers[1](layers[0](inputs))

    monkeypatch.setattr(ud.layers.FeedForward, "__init__", init)
    monkeypatch.setattr(stacks.LayerFactory, "dropout", dropout)


def test_a_run_resumes_exactly_with_new_layers_and_a_new_setting(tmp_path, monkeypatch, eager):
    program = write_unfinished.translator_run
    (tmp_path / "whole").mkdir()
    for folder in (tmp_path, tmp_path / "whole"):
        write_unfinished.write_data(folder)
    expected = write_unfinished.losses_of(program, tmp_path / "whole")
    write_unfinished.losses_of(program, tmp_path, interrupt=True)
    add_dropout_layers(monkeypatch)
    monkeypatch.setitem(KEYS["translator"], "training.added", setting.Setting(3, setting.COUNT, ""))
    with pytest.raises(ValueError, match=r"training.added \(was 3, now 4\)"):
        write_unfinished.losses_of(program, tmp_path, {"training": {"added": 4}})
    found = write_unfinished.losses_of(program, tmp_path)
    assert found == pytest.approx({step: expected[step] for step in "678"}, abs=2e-5)


def test_a_keras_file_opens_with_new_layers_and_no_two_share_a_seed(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "format_1.zip", tmp_path)
    add_dropout_layers(monkeypatch)
    translator = ud.load(tmp_path / "translator")
    found = write_sample.answers(translator, ud.load(tmp_path / "classifier"))
    expected = json.loads((tmp_path / "answers.json").read_text())
    assert found["numbers"] == pytest.approx(expected["numbers"], abs=1e-4)
    noisy = [layer for layer in translator.model.layers if isinstance(layer, NoiseLayer)]
    assert len({int(layer.seed_generator.state[0]) for layer in noisy}) == len(noisy)


def fit(model, folder, epochs):
    model.compile(
        keras.optimizers.Adam(0.01), "mse" if isinstance(model, support.Plain) else "auto"
    )
    data = support.batch_of(support.random_pairs(2))
    if isinstance(model, support.Plain):
        data = np.eye(4, dtype="float32"), np.arange(4.0)
    checkpoint = ud.callbacks.Checkpoint(folder)
    model.fit(*data, epochs=epochs, callbacks=[checkpoint], shuffle=False, verbose=0)
    return model


def test_a_checkpoint_that_lacks_a_rate_was_trained_at_its_default(tmp_path, eager):
    fit(support.small_model(), tmp_path, 1)
    arrays, header = checkpoint_files.read(tmp_path / "latest.npz")
    del header["identity"]["dropout rates"]["head"]
    named = dict(zip(header["names"], arrays, strict=True))
    checkpoint_files.write(tmp_path / "latest.npz", named, header)
    with pytest.raises(ValueError, match="dropout rates"):
        fit(support.small_model(rates=support.NO_DROPOUT.replace(head=0.1)), tmp_path, 1)
    assert fit(support.small_model(), tmp_path, 1).history.epoch == []


def test_weights_and_their_momenta_are_found_by_name_not_by_position(tmp_path, eager):
    def two_branches(order):
        inputs = keras.Input((4,))
        branches = {
            name: keras.layers.Dense(1, kernel_initializer=start, name=name)(inputs)
            for name, start in (("left", "ones"), ("right", "zeros"))
        }
        branches["left"] *= 2
        branches["right"] *= -3
        return support.Plain(inputs, keras.layers.Add()([branches[name] for name in order]))

    whole = fit(two_branches(["left", "right"]), tmp_path / "whole", 4)
    fit(two_branches(["left", "right"]), tmp_path / "cut", 2)
    swapped = fit(two_branches(["right", "left"]), tmp_path / "cut", 4)
    assert [w.path for w in swapped.weights] != [w.path for w in whole.weights]
    for name in ("left", "right"):
        support.assert_all_close(*(m.get_layer(name).get_weights() for m in (whole, swapped)), 1e-6)


def test_a_format_4_checkpoint_still_refuses_other_data_of_the_users_own(tmp_path, eager):
    fit(support.linear_model(4), tmp_path, 1)
    arrays, header = checkpoint_files.read(tmp_path / "latest.npz")
    named = dict(zip(header["names"], arrays, strict=True))
    checkpoint_files.write(tmp_path / "latest.npz", named, {**header, "format_version": 4})
    other, checkpoint = support.linear_model(4), ud.callbacks.Checkpoint(tmp_path)
    other.compile(keras.optimizers.Adam(0.01), "mse")
    with pytest.raises(ValueError, match=r"another run.*data"):
        other.fit(np.ones((4, 4)), np.arange(4.0), callbacks=[checkpoint], shuffle=False, verbose=0)
    assert fit(support.linear_model(4), tmp_path, 2).history.epoch == [1]
