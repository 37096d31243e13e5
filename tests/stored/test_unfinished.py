"""Runs that an earlier release left unfinished go on to the losses that it would have reached."""

import json
import shutil
from pathlib import Path

import pytest
from stored import write_unfinished

ARCHIVES = sorted(Path(__file__).parent.glob("unfinished_*.zip"))


@pytest.mark.parametrize("program", write_unfinished.PROGRAMS, ids=lambda p: p.__name__)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_it_resumes_with_its_data_noise_and_recipe(archive, program, tmp_path, request):
    if program is not write_unfinished.own_model_fit:  # Keras's dropout has other masks in XLA.
        request.getfixturevalue("eager")
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / "losses.json").read_text())[program.__name__]
    found = write_unfinished.losses_of(program, tmp_path)
    assert found == pytest.approx({step: expected[step] for step in "678"}, abs=2e-5)


@pytest.mark.parametrize(
    ("program", "recipe"),
    [
        (write_unfinished.translator_run, {"peak_rate": 3e-3}),
        (write_unfinished.classifier_run, {"label_smoothing": 0.0}),
    ],
    ids=["translator", "classifier"],
)
def test_the_first_releases_recipe_and_seed_still_give_its_losses(program, recipe, tmp_path, eager):
    shutil.unpack_archive(ARCHIVES[0], tmp_path / "stored")
    expected = json.loads((tmp_path / "stored/losses.json").read_text())[program.__name__]
    write_unfinished.write_data(tmp_path)
    training = {"schedule": "inverse_sqrt", "weight_decay": 0.0, **recipe}
    data = {"copy" if program is write_unfinished.translator_run else "split_by_text": False}
    settings = {"unidrop": "on", "training": training, "data": data}
    found = write_unfinished.losses_of(program, tmp_path, settings)
    assert found == pytest.approx(expected, abs=2e-5)
