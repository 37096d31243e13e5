"""The benchmark that trains on stored batches needs no TensorFlow."""

import gzip
import json

import pytest
import support

from benchmarks import stored_batches

_WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules["tensorflow"] = None
runpy.run_module("benchmarks.accelerator", run_name="__main__")
"""


@pytest.mark.slow
def test_both_models_learn_from_stored_batches(tmp_path):
    for split in ("train", "valid"):
        for language, lines in zip(("de", "en"), zip(*support.PAIRS, strict=True), strict=True):
            text = "".join(f"{line}\n" for line in lines * 5)
            (tmp_path / f"{split}.{language}.gz").write_bytes(gzip.compress(text.encode()))
    stored_batches.write(tmp_path, tmp_path / "rows.npz", "mini")
    flags = "--batches", tmp_path / "rows.npz", "--preset", "mini", "--epochs", 10
    printed = support.run_python("-c", _WITHOUT_TENSORFLOW, *flags, cwd=support.ROOT)
    first, *others = (json.loads(line)["val_loss"] for line in printed.splitlines())
    assert len(others) == 9
    assert all(others[-1][name] < first[name] - 0.3 for name in ("plain", "paper"))
    assert others[-1]["plain"] != others[-1]["paper"]
