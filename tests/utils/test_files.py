import errno

import pytest

from keras_unidrop.utils import files
from keras_unidrop.utils.messages import describe


@pytest.mark.parametrize("names_the_draft", [False, True])
def test_a_failed_write_names_its_path_and_keeps_what_was_there(tmp_path, names_the_draft):
    path = tmp_path / "model.keras"
    path.write_text("old")
    with pytest.raises(OSError) as caught, files.atomically(path) as partial:
        partial.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left", str(partial) if names_the_draft else None)
    assert describe(caught.value) == f"{path}: No space left"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
