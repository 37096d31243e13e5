import json
import shutil

import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.export import inspection

# TF Serving loads a graph into a session. tf.saved_model.load would hide a missing variable.
SESSION = """
import json, sys
sys.modules["keras_unidrop"] = None
import tensorflow as tf, tensorflow_text

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])
    signature = graph.signature_def["serving_default"]
    feed = {signature.inputs["text"].name: json.loads(sys.argv[2])}
    found = session.run(signature.outputs["translation"].name, feed)
print(json.dumps([text.decode() for text in found]))
"""


@pytest.fixture(scope="module")
def served(export_folder):
    return tf.saved_model.load(str(export_folder))


def test_a_moved_export_runs_in_a_session_without_its_run_or_this_package(run_folder, tmp_path):
    run = shutil.copytree(run_folder, tmp_path / "run")
    status, printed, _ = support.command("export", run, "--out", tmp_path / "serving")
    assert (status, printed) == (0, f"{tmp_path / 'serving' / '1'}\n")
    shutil.rmtree(run)
    moved = (tmp_path / "serving" / "1").rename(tmp_path / "elsewhere")
    texts = json.dumps([*support.SOURCES, "", "  "])
    found = json.loads(support.run_python("-c", SESSION, moved, texts, cwd=tmp_path))
    assert found == [*support.TARGETS, "", ""]


def test_the_signature(served):
    signature = served.signatures["serving_default"]
    assert signature.structured_input_signature[1] == {
        "text": tf.TensorSpec([None], tf.string, "text")
    }
    outputs = {k: (v.dtype, v.shape.as_list()) for k, v in signature.structured_outputs.items()}
    assert outputs == {"translation": (tf.string, [None]), "score": (tf.float32, [None])}


def test_bad_entries_do_not_disturb_the_others(served):
    serve = served.signatures["serving_default"]
    answer = serve(text=tf.constant([b"hallo", b"\xff\xfe", b"a " * 5_000_000, b"", b"welt"]))
    texts = [text.decode() for text in answer["translation"].numpy()]
    assert (texts[0], texts[3], texts[4]) == ("HELLO", "", "WORLD")
    assert tf.reduce_all(tf.math.is_finite(answer["score"]))
    assert serve(text=tf.constant([], tf.string))["translation"].shape == (0,)


def test_it_holds_the_weights_and_nothing_of_training(overfitted, export_folder):
    operations = " ".join(inspection.operations(export_folder))
    assert "SentencepieceTokenizeOp" in operations
    assert not any(word in operations for word in ("PyFunc", "Random", "Xla", "Bitwise"))
    assert b"_XlaMustCompile" not in (export_folder / "saved_model.pb").read_bytes()
    variables = tf.train.list_variables(str(export_folder / "variables" / "variables"))
    stored = sum(tf.TensorShape(shape).num_elements() for _, shape in variables if shape)
    assert stored == overfitted.model.count_params()


def test_each_export_is_a_new_version_with_its_own_beam(overfitted, export_folder, tmp_path):
    shutil.copytree(export_folder, tmp_path / "9")
    assert overfitted.export(tmp_path, beam_size=2) == tmp_path / "10"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9"]
    newest = ud.load(tmp_path)
    assert newest.n_best(["welt"], 2) == [
        [(text, pytest.approx(s, abs=1e-5)) for text, s in overfitted.n_best(["welt"], 2, 2)[0]]
    ]
    with pytest.raises(ValueError, match="exported with a beam size of 2"):
        newest.translate(["welt"], beam_size=3)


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


def test_unidrop_adds_nothing_to_the_inference_graph():
    def operations(rates):
        model = support.small_model(rates=rates)
        inputs = support.batch_of(support.random_pairs(2))[0]
        graph = tf.function(lambda: model(inputs)).get_concrete_function().graph
        return [operation.type for operation in graph.get_operations()]

    everything = support.EVERY_DROPOUT.replace(data_mode="blank", data_side="both")
    assert "MatMul" in operations(everything)
    assert operations(everything) == operations(support.NO_DROPOUT)
