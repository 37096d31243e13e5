"""What every SavedModel must do, a translator's and a classifier's."""

import concurrent.futures
import json
import random
import shutil
from typing import Any, NamedTuple

import numpy as np
import pytest
import support
import tensorflow as tf
import tiny_models
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.wrappers_pb2 import DESCRIPTOR as WRAPPERS
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import keras_unidrop as ud
from keras_unidrop.storage.saved_model import verification
from keras_unidrop.storage.saved_model.session_runner import SessionModel

TEXTS = [*support.SOURCES, "", "  ", "good bed", "Ünïcode 😀 中文"]
BAD_TEXTS = ["\udcff\udcfe", "a " * 2000, "", "\0\n\r"]
KINDS = ["translator", "classifier", "bert_pairs"]


class Export(NamedTuple):
    product: Any
    folder: Any
    session: SessionModel

    def request(self, texts, signature="serving_default"):
        return dict.fromkeys(self.session.signatures[signature].inputs, texts)

    def ask(self, texts, signature="serving_default"):
        return self.session.answer(signature, self.request(texts, signature))


@pytest.fixture(scope="module")
def exports(overfitted, tokenizer, tmp_path_factory):
    """Each was exported by the command line, and moved. Its run is gone."""
    bert = tiny_models.bert(tmp_path_factory.mktemp("bert"))
    pieces = ud.data.PretrainedTokenizer.from_pretrained(bert)
    tuned = ud.models.TransformerClassifier.from_pretrained(bert, pieces, 3, seed=1)
    own = support.small_classifier(tokenizer.vocabulary_size, rates=support.EVERY_DROPOUT)
    for model in (own, tuned):  # Optimizer slots to leave out, and answers that differ by text.
        model.compile()
        model.optimizer.build(model.trainable_weights)
        model.get_layer("head").kernel.assign(model.get_layer("head").kernel * 50)
    products = overfitted, ud.Classifier(own, tokenizer), ud.Classifier(tuned, pieces, pairs=True)
    found = {}
    for kind, product in zip(KINDS, products, strict=True):
        folder = tmp_path_factory.mktemp(kind)
        product.save(folder / "run")
        flags = "export", folder / "run", "--out", folder / 'de "en"'
        status, out, err = support.command(*flags, *["--no-check"] * (kind == "classifier"))
        assert (status, out) == (0, f"{flags[-1] / '1'}\n"), err
        assert ("Checking the export" in err) == (kind != "classifier")
        shutil.rmtree(folder / "run")
        moved = (flags[-1] / "1").rename(folder / "elsewhere")
        found[kind] = Export(product, moved, SessionModel(moved))
    shutil.rmtree(bert)
    return found


@pytest.fixture(params=KINDS)
def export(request, exports):
    return exports[request.param]


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if np.array(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, atol=1e-4)
        else:
            assert found[name] == values


def warm_up_requests(folder):
    records = tf.data.TFRecordDataset(str(folder / "assets.extra" / "tf_serving_warmup_requests"))
    for record in records.as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        inputs = {
            name: [text.decode() for text in tensor.string_val] or tf.make_ndarray(tensor).tolist()
            for name, tensor in request.inputs.items()
        }
        yield request.model_spec.signature_name, inputs


@pytest.mark.filterwarnings("ignore:.*were cut")
def test_a_session_gives_the_answers_of_the_model(export):
    found = export.ask(TEXTS)
    if isinstance(export.product, ud.Translator):
        assert found["translation"] == export.product.translate(TEXTS)
        assert found["translation"][:18] == [*support.TARGETS, "", ""]
    else:
        texts = [(text, text) for text in TEXTS] if export.product.pairs else TEXTS
        support.assert_all_close(found["probabilities"], export.product.predict(texts))
        assert found["label"] == export.product.classify(texts)
        assert np.ptp(found["probabilities"], axis=0).max() > 1e-3


@pytest.mark.skipif(not support.SERVING_PYTHON.exists(), reason="`make test` makes .venv-serving")
def test_the_servers_tensorflow_runs_every_signature_without_this_package(exports, tmp_path):
    listing = [
        path.name for path in support.SERVING_PYTHON.parents[1].glob("lib/*/site-packages/*")
    ]
    assert {"tensorflow-2.20.0.dist-info", "tensorflow_text-2.20.1.dist-info"} <= set(listing)
    assert not [name for name in listing if "unidrop" in name]
    shipped = support.ROOT / "saved_models" / "de_en" / "1"
    every = [*exports.values(), Export(None, shipped, SessionModel(shipped))]
    jobs = [
        (e.folder, [("serving_default", e.request(TEXTS)), *warm_up_requests(e.folder)])
        for e in every[:-1]
    ] + [(shipped, [("serving_default", {"text": TEXTS})])]
    answers = verification.run_in_sessions(jobs, support.SERVING_PYTHON)
    for export, (_, requests), found in zip(every, jobs, answers, strict=True):
        for request, answer in zip(requests, found, strict=True):
            assert_same(answer, export.session.answer(*request))


def test_it_holds_the_weights_and_nothing_of_training(export):
    verification.check_servable(export.folder)
    operations = " ".join(verification.operations(export.folder))
    assert "SentencepieceTokenizeOp" in operations or "WordpieceTokenize" in operations
    assert not any(word in operations for word in ("PyFunc", "Random", "Xla", "Bitwise"))
    variables = tf.train.list_variables(str(export.folder / "variables" / "variables"))
    stored = sum(tf.TensorShape(shape).num_elements() for _, shape in variables if shape)
    assert stored == export.product.model.count_params()


def test_the_signatures(exports):
    def described(kind):
        def names(tensors):
            return " ".join(sorted(tensors))

        signatures = exports[kind].session.signatures
        return {
            k: f"{names(s.inputs)} > {names(s.outputs)}"
            for k, s in signatures.items()
            if k[0] != "_"
        }

    assert described("translator") == {
        "serving_default": "text > score translation",
        "n_best": "text > scores translations truncated",
        "score": "text translation > length log_probability score truncated",
        "ids": "token_ids > score translation_ids truncated",
        "tokenize": "text > token_ids truncated",
        "detokenize": "token_ids > text",
    }
    assert described("bert_pairs") == {
        "serving_default": "text text_pair > label probabilities",
        "detailed": "text text_pair > label probabilities truncated",
        "ids": "token_ids > label probabilities",
        "tokenize": "text text_pair > token_ids truncated",
    }


def test_every_tensor_leads_with_the_batch_which_may_be_empty(export):
    loaded = tf.saved_model.load(str(export.folder))
    for name, inputs in warm_up_requests(export.folder):
        signature = export.session.signatures[name]
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.tensor_shape.dim[0].size == -1
        assert {len(values) for values in export.session.answer(name, inputs).values()} == {3}
        empty = {key: tf.constant(values)[:0] for key, values in inputs.items()}
        assert {value.shape[0] for value in loaded.signatures[name](**empty).values()} == {0}


def test_bad_texts_do_not_disturb_the_others(export):
    for name in {"serving_default", "n_best", "score", "detailed"} & set(export.session.signatures):
        found = export.ask(["hallo", *BAD_TEXTS, "welt"], name)
        assert_same(
            {k: [v[0], v[-1]] for k, v in found.items()}, export.ask(["hallo", "welt"], name)
        )
        json.dumps(found, allow_nan=False, ensure_ascii=False).encode()  # Finite, and UTF-8.
        assert found.get("truncated", [0, 0, True])[2] == (name != "n_best")


def test_ids_give_the_texts_answers_however_a_batch_is_padded(export):
    expected = export.ask(TEXTS)
    rows = export.ask(TEXTS, "tokenize")["token_ids"]
    width = len(rows[0]) + 3
    as_the_server_pads = [[*row, *[row[0]] * 3] for row in rows]
    bad = [[-1] * width, [10**9] * width, [0] * width]
    found = export.session.answer("ids", {"token_ids": [*as_the_server_pads, *bad]})
    found.pop("truncated", None)
    if "translation_ids" in found:
        assert found["translation_ids"][-1][:2] == [3, 0]
        spelt = export.session.answer("detokenize", {"token_ids": found.pop("translation_ids")})
        found["translation"] = spelt["text"]
    assert_same({name: values[: len(TEXTS)] for name, values in found.items()}, expected)
    for rows in ([[]], [[5] * 100_000]):
        found = export.session.answer("ids", {"token_ids": rows})
        assert np.isfinite(found.get("score", found.get("probabilities"))).all()
        assert found.get("truncated", [bool(rows[0])]) == [bool(rows[0])]


def test_threads_get_the_answers_that_one_gets(export):
    generator = random.Random(1)
    texts = [*TEXTS, BAD_TEXTS[0], BAD_TEXTS[-1]]
    requests = [generator.sample(texts, generator.randint(0, 4)) for _ in range(48)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(export.ask, requests)) == list(map(export.ask, requests))


def test_the_servers_files_parse(export):
    names = [name for name, _ in warm_up_requests(export.folder)]
    assert sorted(names) == sorted(n for n in export.session.signatures if n[0] != "_")

    text = (export.folder / "assets.extra" / "models.config").read_text()
    (model,) = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (model.name, model.base_path) == ("de__en_", "/models/de__en_")
    assert model.model_platform == "tensorflow"

    text = (export.folder / "batching_params.pbtxt").read_text()
    batching = text_format.Parse(text, batching_parameters())
    assert batching.max_batch_size.value == 256 and not batching.pad_variable_length_inputs
    assert (export.folder.parent / 'de "en"' / "batching_params.pbtxt").read_text() == text


def batching_parameters():
    """The server's documented fields, as tensorflow-serving-api lacks their message."""
    file = descriptor_pb2.FileDescriptorProto(name="batching.proto", dependency=[WRAPPERS.name])
    fields = file.message_type.add(name="BatchingParameters").field
    counts = "max_batch_size", "batch_timeout_micros", "max_enqueued_batches", "num_batch_threads"
    for number, name in enumerate(counts, 1):
        fields.add(name=name, number=number, type_name=".google.protobuf.Int64Value")
    fields.add(name="pad_variable_length_inputs", number=7, type="TYPE_BOOL")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(WRAPPERS.serialized_pb)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("BatchingParameters"))()


def test_n_best_of_a_blank_line_is_strict_json(exports):
    answer = exports["translator"].ask(["", "..."], "n_best")
    assert json.loads(json.dumps(answer, allow_nan=False))["scores"] == [[0, *[-1e9] * 4]] * 2
    assert ud.load(exports["translator"].folder).n_best([""], 5) == [[("", 0)]]


def test_scoring_agrees_with_the_search_and_wants_aligned_sides(exports):
    export = exports["translator"]
    best = export.ask(support.SOURCES * 3)
    pairs = {"text": support.SOURCES * 3, "translation": best["translation"]}
    support.assert_all_close(export.session.answer("score", pairs)["score"], best["score"], 1e-4)
    wrong = support.SOURCES, support.TARGETS[::-1], 0.5
    support.assert_all_close(ud.load(export.folder).score(*wrong), export.product.score(*wrong))
    with pytest.raises(tf.errors.InvalidArgumentError, match="equally many"):
        export.session.answer("score", {"text": ["a", "b"], "translation": ["c"]})
