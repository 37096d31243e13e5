"""Runs that an earlier release left unfinished train on from where they stopped."""

import json
import shutil
from pathlib import Path

import pytest
from stored import write_unfinished

ARCHIVES = sorted(Path(__file__).parent.glob("unfinished_*.zip"))


@pytest.mark.parametrize("program", write_unfinished.PROGRAMS, ids=lambda p: p.__name__)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_it_trains_on(archive, program, tmp_path, request):
    if program is not write_unfinished.own_model_fit:  # Keras's dropout has other masks in XLA.
        request.getfixturevalue("eager")
    shutil.unpack_archive(archive, tmp_path)
    earlier = json.loads((tmp_path / "losses.json").read_text())[program.__name__]
    found = write_unfinished.losses_of(program, tmp_path)
    # The batches, the noise and the default recipe may have changed, so the losses are only alike.
    assert found == pytest.approx({step: earlier[step] for step in "678"}, rel=0.25)
