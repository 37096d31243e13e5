"""After training, every model that a run may end with is scored by the run's own loss."""

from types import SimpleNamespace

import keras
import pytest
import support

import keras_unidrop as ud
from keras_unidrop.runs import validation


def thousandth(labels, logits):
    return keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True) / 1000


def trained(changes, **flags):
    data = {"train": support.REVIEWS * 3, "valid": support.REVIEWS, "monitor": "val_loss"}
    setup = ud.prepare_classifier(**data, **support.SMALL_ENCODER, **flags, epochs=3, verbose=False)
    setup.compile(**changes)
    setup.model.fit(setup.train, **{**setup.fit_arguments(), "steps_per_epoch": 1})
    return setup


@pytest.mark.parametrize("has_workers", [False, True])
def test_a_mean_of_checkpoints_does_not_win_by_another_loss(has_workers, monkeypatch, eager):
    setup = trained({"loss_weights": [1000]}, ngrams=False)
    losses = [record["val_loss"] for record in setup.model.progress.history]
    assert losses == sorted(losses, reverse=True) and len(losses) > 1
    last = setup.model.get_weights()
    monkeypatch.setattr(validation, "replicas", SimpleNamespace(has_workers=lambda _: has_workers))
    (stage,) = setup.stages()
    assert stage.scores["val_loss"] == losses[-1]
    for model in (stage.predictor.model, setup.model):
        support.assert_all_close(model.get_weights(), last, 0)


@pytest.mark.parametrize("step", ["refit_head", "ngrams"])
def test_a_later_step_reports_the_runs_loss_of_its_own_model(step, eager):
    setup = trained({"loss": thousandth}, **{"ngrams": False, step: True})
    last = setup.model.get_weights()
    first, later = setup.stages()
    model = later.predictor.model
    model.compile(loss=thousandth)
    expected = model.evaluate(setup.valid, verbose=0, return_dict=True)["loss"]
    assert later.scores["val_loss"] == pytest.approx(expected, rel=1e-4)
    assert later.scores["val_loss"] != pytest.approx(first.scores["val_loss"], rel=1e-2)
    support.assert_all_close(setup.model.get_weights(), last, 0)
