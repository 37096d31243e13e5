"""What TF Serving reads beside the graph: warm-up requests, batching and the model's config."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from keras_unidrop.utils.files import write_atomically

ASSETS = Path("assets.extra")
# The server looks for the first two under these names.
_WARM_UP = ASSETS / "tf_serving_warmup_requests"
_BATCHING_FILE = "batching_params.pbtxt"
_MODEL_CONFIG = ASSETS / "models.config"

# tensorflow-serving-api lacks this file's message, BatchingParameters.
_BATCHING = """\
# A request with more entries is refused. Splitting it would fail on outputs of unequal widths.
max_batch_size { value: 256 }
batch_timeout_micros { value: 2000 }
max_enqueued_batches { value: 64 }
# One batch keeps several cores busy. Raise this on a machine with many.
num_batch_threads { value: 2 }
# The server would pad with a request's first id, which changes rows that have no end id. So
# requests of ids must all have one width. Requests of text need no padding.
pad_variable_length_inputs: false
"""


def write_shared_batching_file(base: Path) -> None:
    """Writes one beside the versions, which outlives them. One that is there may be the user's."""
    if not (base / _BATCHING_FILE).exists():
        write_atomically(base / _BATCHING_FILE, _BATCHING)


def write(folder: Path, name: str, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    """Writes the three files into a version's folder. Each signature has a request."""
    # These are not installed where tensorflow-text is not.
    from tensorflow_serving.apis import prediction_log_pb2
    from tensorflow_serving.config import model_server_config_pb2

    with tf.io.TFRecordWriter(str(folder / _WARM_UP)) as records:
        for signature, inputs in requests.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.name, request.model_spec.signature_name = name, signature
            for key, tensor in inputs.items():
                request.inputs[key].CopyFrom(tf.make_tensor_proto(tensor.numpy()))
            records.write(log.SerializeToString(deterministic=True))
    (folder / _BATCHING_FILE).write_text(_BATCHING)
    config = model_server_config_pb2.ModelServerConfig()
    config.model_config_list.config.add(
        name=name, base_path=f"/models/{name}", model_platform="tensorflow"
    )
    note = "# base_path is where the server finds the numbered folders.\n"
    (folder / _MODEL_CONFIG).write_text(note + text_format.MessageToString(config))
