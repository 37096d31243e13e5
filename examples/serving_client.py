"""Asks TF Serving for translations or labels, over REST or gRPC. docs/serving.md starts the server.

    python examples/serving_client.py rest localhost:8501 de_en "Der Hund schläft."
    python examples/serving_client.py grpc localhost:8500 de_en "Der Hund schläft."

REST needs only Python. gRPC needs the package tensorflow-serving-api.
"""

import json
import sys
import urllib.request

TIMEOUT_SECONDS = 60


def over_rest(address: str, model: str, texts: list[str]) -> dict[str, list]:
    """Returns the outputs of `serving_default`, each with an entry for each text."""
    request = urllib.request.Request(
        f"http://{address}/v1/models/{model}:predict",
        json.dumps({"inputs": {"text": texts}}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        outputs = json.load(response)["outputs"]
    # The server leaves out the name of a lone output, which only a regression model has.
    return outputs if isinstance(outputs, dict) else {"score": outputs}


def over_grpc(address: str, model: str, texts: list[str]) -> dict[str, list]:
    """Returns the same."""
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    request = predict_pb2.PredictRequest()
    request.model_spec.name = model
    request.inputs["text"].CopyFrom(tf.make_tensor_proto(texts, tf.string))
    with grpc.insecure_channel(address) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        outputs = stub.Predict(request, timeout=TIMEOUT_SECONDS).outputs
    return tf.nest.map_structure(
        lambda value: value.decode() if isinstance(value, bytes) else value,
        {name: tf.make_ndarray(tensor).tolist() for name, tensor in outputs.items()},
    )


if __name__ == "__main__":
    if len(sys.argv) < 5 or sys.argv[1] not in ("rest", "grpc"):
        sys.exit(__doc__)
    ask = over_rest if sys.argv[1] == "rest" else over_grpc
    print(json.dumps(ask(sys.argv[2], sys.argv[3], sys.argv[4:]), ensure_ascii=False))
