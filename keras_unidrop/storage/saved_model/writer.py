"""Writing a SavedModel into a numbered version folder, with the files that TF Serving reads."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from keras_unidrop.data.tokenization.base import tensorflow_text
from keras_unidrop.errors import InputError
from keras_unidrop.storage.saved_model import verification
from keras_unidrop.storage.saved_model.verification import GRAPH_FILE
from keras_unidrop.utils.files import draft_of, write_atomically

logger = logging.getLogger(__name__)

FORMAT_VERSION = 4
HEADER = "keras_unidrop.json"
ASSETS = Path("assets.extra")
SETTINGS_FILE = ASSETS / HEADER

# The warm-up and the check send these. Any language will do, as any text can be tokenized.
SAMPLE_TEXTS = ("Hello.", "", "The 2 trains to Köln are late, so we wait.")

TAKES_IDS = (
    "TF Serving has no operation for this tokenizer, so the export takes `token_ids` rather than "
    "text. Clients tokenize with its assets.extra/tokenizer.json."
)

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


def versions(base: Path) -> list[Path]:
    """Returns the numbered folders in `base`, oldest first."""
    found = base.iterdir() if base.is_dir() else ()
    return sorted((p for p in found if p.name.isdecimal()), key=lambda path: int(path.name))


def write_header(path: Path, version: int, **header: Any) -> None:
    """Writes what `load` needs to know of an export: its `kind` and `settings`, at the least."""
    path.write_text(json.dumps({"format_version": version, **header}, indent=2) + "\n")


class Signatures:
    """A SavedModel's functions, each with a sample request."""

    def __init__(self) -> None:
        self.functions: dict[str, Callable] = {}
        self.requests: dict[str, dict[str, tf.Tensor]] = {}

    def add(self, name: str, function: Callable, **request: tf.Tensor) -> Callable:
        """Adds a signature that takes inputs like the request's, of any size, and returns it."""
        inputs = [tf.TensorSpec([None] * t.shape.rank, t.dtype, key) for key, t in request.items()]
        self.functions[name] = tf.function(function, input_signature=inputs, autograph=False)
        self.requests[name] = request
        return self.functions[name]


def write(
    base: Path,
    signatures: Signatures,
    resources: list[Any],
    header: dict[str, Any],
    check: bool,
    assets: Mapping[str, bytes] | None = None,
) -> Path:
    """Adds a version to the folder that a server watches, and returns the version's folder.

    `resources` are the variables and tokenizers that the signatures use: nothing else is saved.
    `assets` are further files for clients. With `check`, a fresh process tries the version first.
    """
    if base.is_file() or (base / GRAPH_FILE).exists() or (base / HEADER).exists():
        raise InputError(f"{base} is taken. Export to a folder that holds numbered versions.")
    tensorflow_text()
    module = tf.Module()
    module.resources = resources
    with draft_of(base / "version") as partial:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(partial), dict(signatures.functions), options)
        (partial / ASSETS).mkdir()
        write_header(partial / SETTINGS_FILE, FORMAT_VERSION, **header)
        for name, content in (assets or {}).items():
            (partial / ASSETS / name).write_bytes(content)
        _write_serving_files(partial, _model_name(base), signatures.requests)
        if check:
            logger.info("Checking the export in a new process.")
            verification.check_servable(partial)
            verification.check_answers(partial, signatures.functions, signatures.requests)
        # This copy beside the versions outlives them. One that is there may be the user's.
        if not (base / _BATCHING_FILE).exists():
            write_atomically(base / _BATCHING_FILE, _BATCHING)
        return _as_next_version(partial, base)


def _as_next_version(partial: Path, base: Path) -> Path:
    """Renames a finished folder. If another export has just taken the number, it takes the next."""
    while True:
        earlier = versions(base)
        folder = base / str(int(earlier[-1].name) + 1 if earlier else 1)
        try:
            return partial.rename(folder)
        except OSError:
            if not folder.exists():
                raise


def _model_name(base: Path) -> str:
    """The folder's name, in characters that a URL holds as they are."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", base.resolve().name) or "model"


def _write_serving_files(
    folder: Path, name: str, requests: Mapping[str, Mapping[str, tf.Tensor]]
) -> None:
    """Writes what the server reads beside the graph: warm-up requests, batching and its config."""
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
