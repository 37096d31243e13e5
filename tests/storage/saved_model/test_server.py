"""The example clients against TF Serving, where there is one, and against a stand-in for it."""

import concurrent.futures
import contextlib
import http.server
import json
import runpy
import shutil
import socket
import subprocess
import threading
import time
import urllib.request

import grpc
import pytest
import support
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import keras_unidrop as ud
from keras_unidrop.storage.saved_model.session_runner import SessionModel

CLIENT = runpy.run_path(str(support.ROOT / "examples" / "serving_client.py"))
IMAGE = "tensorflow/serving:2.20.0"
LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def stand_in(base):
    """Speaks as much of the two documented protocols as the clients use."""
    model = SessionModel(base / "1")

    class Rest(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == f"/v1/models/{base.name}:predict"
            inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"outputs": model.answer("serving_default", inputs)}).encode()
            )

    class Rpc(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            assert request.model_spec.name == base.name
            texts = [text.decode() for text in request.inputs["text"].string_val]
            outputs = model.answer("serving_default", {"text": texts})
            tensors = {name: tf.make_tensor_proto(values) for name, values in outputs.items()}
            return predict_pb2.PredictResponse(outputs=tensors)

    rpc = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Rpc(), rpc)
    rpc_port = rpc.add_insecure_port(f"{LOOPBACK}:0")
    rpc.start()
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Rest) as rest:
        threading.Thread(target=rest.serve_forever, daemon=True).start()
        try:
            yield rest.server_port, rpc_port
        finally:
            rest.shutdown()
            rpc.stop(0).wait()


@contextlib.contextmanager
def tf_serving(base):
    """Runs the server as docs/serving.md does, with batching and the warm-up."""
    with (
        socket.create_server((LOOPBACK, 0)) as first,
        socket.create_server((LOOPBACK, 0)) as second,
    ):
        rest, rpc = first.getsockname()[1], second.getsockname()[1]
    if shutil.which("tensorflow_model_server"):
        inside = base
        command = ["tensorflow_model_server", f"--port={rpc}", f"--rest_api_port={rest}"]
        command += [f"--model_name={base.name}", f"--model_base_path={base}"]
    elif (
        shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    ):
        subprocess.run(["docker", "pull", "--quiet", IMAGE], check=True)
        inside = f"/models/{base.name}"
        command = ["docker", "run", "--rm", "--init", "-v", f"{base}:{inside}:ro"]
        command += ["-p", f"{LOOPBACK}:{rpc}:8500", "-p", f"{LOOPBACK}:{rest}:8501"]
        command += ["--entrypoint", "tensorflow_model_server", IMAGE, "--rest_api_port=8501"]
        command += [f"--model_config_file={inside}/1/assets.extra/models.config"]
    else:
        pytest.skip("there is neither tensorflow_model_server nor a running Docker engine")
    batching = f"--batching_parameters_file={inside}/batching_params.pbtxt"
    with subprocess.Popen([*command, "--enable_batching", batching]) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_available(f"http://{LOOPBACK}:{rest}/v1/models/{base.name}"):
                assert server.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(0.5)
            yield rest, rpc
        finally:
            server.terminate()


def is_available(url):
    try:
        with urllib.request.urlopen(url, timeout=5) as response:
            return b"AVAILABLE" in response.read()
    except OSError:
        return False


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.setenv(name, LOOPBACK)


@pytest.fixture(scope="module", params=["translator", "multi-label classifier"])
def served(request, tokenizer, tmp_path_factory):
    """An export's base folder, and what it must answer."""
    if request.param == "translator":
        base = request.getfixturevalue("export_folder").parent
        return base, "translation", support.TARGETS
    model = support.small_classifier(tokenizer.vocabulary_size, multi_label=True)
    classifier = ud.Classifier(model, tokenizer)
    base = classifier.export(tmp_path_factory.mktemp("labels"), check=False).parent
    chosen = classifier.classify(support.SOURCES)
    return base, "labels", [[name * (name in row) for name in model.labels] for row in chosen]


@pytest.mark.parametrize("server", [stand_in, tf_serving])
def test_both_clients_get_the_models_answers(server, served):
    base, output, expected = served
    with server(base) as ports, concurrent.futures.ThreadPoolExecutor(4) as pool:
        for client, port in zip(("over_rest", "over_grpc"), ports, strict=True):
            asked = [
                pool.submit(CLIENT[client], f"{LOOPBACK}:{port}", base.name, support.SOURCES[i::4])
                for i in range(4)
            ]
            assert [one.result()[output] for one in asked] == [expected[i::4] for i in range(4)]
