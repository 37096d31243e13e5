import numpy as np
import pytest
import support

import keras_unidrop as ud

RATES = ud.UniDropConfig(encoder_layer=0.1, masked_heads=7)
INPUTS = support.batch_of(support.random_pairs(3))[0]


def with_layers_skipped(model, inputs, names):
    for name in names:
        model.get_layer(name).layer.call = lambda inputs, *args, **kwargs: inputs
    return model(inputs)


@pytest.mark.parametrize("kind", ["translator", "classifier"])
def test_a_pruned_model_saves_loads_exports_and_equals_the_full_one_skipping(
    kind, tokenizer, tmp_path
):
    size = {"vocabulary_size": tokenizer.vocabulary_size, "rates": RATES, "num_encoder_layers": 4}
    if kind == "translator":
        full = ud.Translator(support.small_model(**size, num_decoder_layers=4), tokenizer)
        inputs, kept = INPUTS, {"encoder_layers": [2, 0], "decoder_layers": [3]}
        skipped = ["encoder_1", "encoder_3", "decoder_0", "decoder_1", "decoder_2"]
    else:
        full = ud.Classifier(support.small_classifier(**size), tokenizer)
        inputs, kept = INPUTS["source"], {"encoder_layers": [2, 0]}
        skipped = ["encoder_1", "encoder_3"]
    for weight in full.model.weights:  # So that no norm or bias is at its initial value.
        weight.assign_add(np.random.default_rng(1).normal(0, 0.1, weight.shape))
    full.save(tmp_path / "full")
    whole = full.model(inputs)

    full.prune(**kept).save(tmp_path / "pruned")
    small = ud.load(tmp_path / "pruned")
    assert small.model.count_params() < full.model.count_params()
    support.assert_all_close(full.model(inputs), whole, 0)
    expected = with_layers_skipped(full.model, inputs, skipped)
    support.assert_all_close(small.model(inputs), expected)
    assert support.largest_change(whole, expected) > 1e-2

    flags = [w for name, layers in kept.items() for w in (f"--{name.replace('_', '-')}", *layers)]
    status, _, err = support.command(
        "export", tmp_path / "full", "--out", tmp_path / "serving", "--no-check", *flags
    )
    assert status == 0 and "Warning" not in err, err
    found, expected = (
        each.score(["hallo"], ["HELLO"]) if kind == "translator" else each.predict(["hallo"])
        for each in (ud.load(tmp_path / "serving"), small)
    )
    support.assert_all_close(found, expected)


@pytest.mark.parametrize("layers", [[], [2], [-1], [0, 0], [0.0], [True], 1, "01"])
def test_layers_that_are_not_the_models_are_refused(layers):
    with pytest.raises(ValueError, match=r"`encoder_layers` must list .* from 0 to 1"):
        support.small_model(num_encoder_layers=2).prune(encoder_layers=layers)


def test_a_stack_that_trained_without_layer_drop_warns():
    model = support.small_model(rates=ud.UniDropConfig(), num_encoder_layers=2)
    with pytest.warns(UserWarning, match="encoder was trained without LayerDrop"):
        model.prune(encoder_layers=[0])
