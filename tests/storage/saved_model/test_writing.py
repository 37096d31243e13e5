"""Versions, settings, and the checks that stand between an export and its readers."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import support
import tensorflow as tf
import tensorflow_text

import keras_unidrop as ud
from keras_unidrop.storage.saved_model import verification, writer


def test_each_export_is_a_new_version_with_its_own_settings(overfitted, export_folder, tmp_path):
    shutil.copytree(export_folder, tmp_path / "9")
    settings = {"beam_size": 2, "max_source_length": 6, "max_output_length": 4}
    assert overfitted.export(tmp_path, check=False, **settings) == tmp_path / "10"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9", "batching_params.pbtxt"]
    newest, live = (
        ud.load(tmp_path),
        ud.Translator(overfitted.model, overfitted.tokenizer, **settings),
    )
    with pytest.warns(UserWarning, match="may have 6 subwords"):
        newest.score(support.SOURCES, support.SOURCES)
    found, expected = (each.n_best(support.SOURCES, 2) for each in (newest, live))
    assert found == [[(t, pytest.approx(s, abs=1e-5)) for t, s in ranked] for ranked in expected]
    # A longer source is translated in parts, each of which may have 4 subwords.
    tokenize = overfitted.tokenizer.tokenize
    lengths = tokenize([ranked[0].text for ranked in found]).row_lengths()
    assert max(lengths[tokenize(support.SOURCES).row_lengths() <= 6]) <= 4 < max(lengths)
    with pytest.raises(ValueError, match="exported with a beam size of 2"):
        newest.translate(["welt"], beam_size=3)


def write(base, function, resources=()):
    signatures = writer.Signatures()
    signatures.add("serving_default", lambda text: {"out": function(text)}, text=tf.constant(["a"]))
    return writer.write(base, signatures, [*resources], {"kind": "translator"}, check=True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda text: tf.numpy_function(len, [text], tf.int64), "PyFunc"),
        (lambda text: tf.random.uniform(tf.shape(text)), "RandomUniform"),
        (lambda text: tf.function(tf.abs, jit_compile=True)(tf.size(text)), "needs XLA"),
        (lambda text: tensorflow_text.case_fold_utf8(text), "CaseFoldUTF8"),
    ],
)
def test_a_graph_that_is_not_for_the_server_is_not_kept(function, cause, tmp_path):
    with pytest.raises(ud.errors.ExportError, match=cause):
        write(tmp_path, function)
    assert not list(tmp_path.iterdir())


def test_no_version_shows_before_its_check_or_after_a_wrong_answer(tmp_path, monkeypatch):
    def answer(jobs):
        assert not writer.versions(tmp_path) and (jobs[0][0] / "saved_model.pb").exists()
        return [[{"out": [1.1]}]]

    monkeypatch.setattr(verification, "run_in_sessions", answer)
    with pytest.raises(ud.errors.ExportError, match=r"`out`.* is \[1.1\].* gives \[1.0\]"):
        write(tmp_path, lambda text: tf.cast(tf.strings.length(text), tf.float32))
    assert not list(tmp_path.iterdir())


def test_two_exports_at_once_get_two_versions_and_leave_the_users_batching_file(
    tmp_path, monkeypatch
):
    (tmp_path / "batching_params.pbtxt").write_text("mine")
    both, listing = threading.Barrier(2, timeout=60), writer.versions

    def versions(base):  # Both see no version at first.
        found = listing(base)
        if not found:
            both.wait()
        return found

    monkeypatch.setattr(writer, "versions", versions)
    monkeypatch.setattr(verification, "check_answers", lambda *_: None)
    with ThreadPoolExecutor(2) as pool:
        folders = pool.map(write, [tmp_path] * 2, [tf.strings.length, tf.strings.upper])
    assert sorted(folder.name for folder in folders) == ["1", "2"]
    assert (tmp_path / "batching_params.pbtxt").read_text() == "mine"


def test_operations_are_held_against_the_servers_list(monkeypatch, tmp_path):
    python = support.SERVING_PYTHON
    known = verification.server_operations()
    monkeypatch.setattr(verification, "server_operations", lambda: known - {"StringLength"})
    with pytest.raises(ud.errors.ExportError, match="StringLength"):
        write(tmp_path, tf.strings.length)
    if not python.exists():
        pytest.skip("`make test` installs the server's TensorFlow.")
    code = "import tensorflow as tf; print(*(n for n in dir(tf.raw_ops) if n[0].isupper()))"
    assert known == set(subprocess.check_output([python, "-c", code], text=True).split())


def test_an_export_without_its_variables_fails_in_the_new_process(export_folder, tmp_path):
    broken = shutil.copytree(export_folder, tmp_path / "1")
    for path in broken.glob("variables/*.data*"):
        path.unlink()
    with pytest.raises(ud.errors.ExportError, match="does not run in a new process"):
        verification.run_in_sessions([(broken, [("serving_default", {"text": ["hallo"]})])])


def test_a_graph_that_writes_files_is_not_loaded(export_folder, tmp_path):
    @tf.function(input_signature=[])
    def run():
        tf.io.write_file(str(tmp_path / "written"), "")

    module = tf.Module()
    module.run = run
    tf.saved_model.save(module, str(tmp_path / "model"))
    shutil.copytree(export_folder / "assets.extra", tmp_path / "model" / "assets.extra")
    with pytest.raises(ValueError, match="WriteFile"):
        ud.load(tmp_path / "model")


def test_mistakes_are_explained_and_write_nothing(run_folder, tokenizer, tmp_path):
    classifier = tmp_path / "classifier"
    ud.Classifier(support.small_classifier(tokenizer.vocabulary_size), tokenizer).save(classifier)
    for run, flags, message in [
        (run_folder, ("--quantization", "int8"), "Only the format ctranslate2"),
        (run_folder, ("--max-output-length", 0), "max_output_length=0"),
        (run_folder, ("--max-length", 9), "takes no --max-length"),
        (run_folder, ("--decoder-layers", 1), "from 0 to 0"),
        (classifier, ("--format", "ctranslate2"), "is for translators"),
        (classifier, ("--decoder-layers", 0), "takes no --decoder-layers"),
        (classifier, ("--max-length", 1), "max_length=1"),
    ]:
        status, _, err = support.command("export", run, "--out", tmp_path / "out", *flags)
        assert status == 1 and message in err, err
    assert not (tmp_path / "out").exists()


def test_unidrop_adds_nothing_to_the_inference_graph():
    def operations(rates):
        model = support.small_model(rates=rates)
        inputs = support.batch_of(support.random_pairs(2))[0]
        graph = tf.function(lambda: model(inputs)).get_concrete_function().graph
        return [operation.type for operation in graph.get_operations()]

    everything = support.EVERY_DROPOUT.replace(data_mode="blank", data_side="both")
    assert "MatMul" in operations(everything)
    assert operations(everything) == operations(support.NO_DROPOUT)


def test_the_shipped_model_is_small_and_translates():
    base = support.ROOT / "saved_models" / "de_en"
    assert sum(path.stat().st_size for path in base.rglob("*") if path.is_file()) <= 10_000_000
    verification.check_servable(base / "1")
    lines = "Gute Nacht.\nDer Hund schläft.\n".encode()
    assert (
        support.command("translate", base, stdin=lines)[1] == "Good night.\nThe dog is sleeping.\n"
    )
