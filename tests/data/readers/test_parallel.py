import gzip
import os

import pytest
import tensorflow as tf

from keras_unidrop.data.readers.parallel import read_pairs, read_parallel
from keras_unidrop.errors import InputError


@pytest.fixture
def files(tmp_path):
    def files(source, target):
        paths = tmp_path / "text.de", tmp_path / "text.en"
        for path, data in zip(paths, (source, target), strict=True):
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return paths

    return files


def listed(dataset):
    return [(source.decode(), target.decode()) for source, target in dataset.as_numpy_iterator()]


def test_lines_end_at_lf_alone(files):
    pairs = read_parallel(*files("\ufeffa\rb\r\nc\u2028d\ne", "x\ny\nz\n"))
    assert pairs.element_spec == (tf.TensorSpec([], tf.string),) * 2
    assert len(pairs) == 3
    assert listed(pairs) == listed(pairs) == [("a\rb", "x"), ("c\u2028d", "y"), ("e", "z")]


def test_each_file_has_its_own_form(files):
    paths = files(gzip.compress("Ko\u0308ln\r\n".encode("utf-16")), "café".encode("latin-1"))
    assert listed(read_parallel(*paths, encoding="latin-1")) == [("Köln", "café")]


def test_pairs_stay_aligned_across_chunks(files):
    expected = [(f"Satz {i} " + "ä" * (i % 300), str(i)) for i in range(4000)]
    paths = files(*("\n".join(side) for side in zip(*expected, strict=True)))
    assert listed(read_parallel(*paths)) == expected


def test_blank_sides_stay_and_extra_blank_lines_at_the_end_go(files):
    pairs = read_parallel(*files("a\n\nc\n", "x\ny\n\n\n \n"))
    assert listed(pairs) == [("a", "x"), ("", "y"), ("c", "")]


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("a\nb\nc\n", "w\nx\ny\nz\n", r"text.de has 3 lines and .*text.en has 4 lines"),
        ("a\n\nb\n", "x\ny\n", r"text.de has 3 lines and .*text.en has 2 lines"),
        ("", "x\n", "text.de is empty"),
        ("a\n", " \n", "text.en is empty"),
        ("a\nb\n", b"x\n\xff\n", "text.en, line 2: .*--encoding"),
    ],
)
def test_faults_are_found_at_call_time(files, source, target, message):
    with pytest.raises(InputError, match=message):
        read_parallel(*files(source, target))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with pytest.raises(InputError, match="cannot be read twice"):
        read_parallel(pipe, pipe)
    with pytest.raises(InputError, match="cannot be read twice"):
        read_pairs(pipe)


def test_relative_paths_survive_a_change_of_folder(files, tmp_path, monkeypatch):
    files("a\n", "x\n")
    monkeypatch.chdir(tmp_path)
    pairs = read_parallel("text.de", "text.en")
    monkeypatch.chdir(tmp_path.parent)
    assert listed(pairs) == [("a", "x")]


def test_a_file_that_shrinks_later_is_named(files):
    pairs = read_parallel(*files("a\nb\n", "x\ny\n"))
    files("a\n", "x\ny\n")
    with pytest.raises(tf.errors.OpError, match="changed while in use"):
        listed(pairs)


def test_pairs_in_utf_16_can_be_read_twice(tmp_path):
    path = tmp_path / "pairs.tsv"
    path.write_text("id\ten\tde\n1\tHello\tHallo\n\n2\tRegards\tGrüße\n", encoding="utf-16")
    pairs = read_pairs(path, columns=("de", "en"))
    assert len(pairs) == 2
    assert listed(pairs) == listed(pairs) == [("Hallo", "Hello"), ("Grüße", "Regards")]
