"""Keras's ONNX and LiteRT files of both models run in their own runtimes."""

import numpy as np
import onnxruntime
import pytest
import support
from ai_edge_litert.interpreter import Interpreter

import keras_unidrop as ud


def onnx(model, folder):
    model.export(str(folder / "model.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda inputs: session.run(None, {f"inputs_{n}": x for n, x in inputs.items()})[0]


def litert(model, folder):
    path = folder / "model.tflite"
    model.export(str(path), format="litert", verbose=False)
    assert b"Flex" not in path.read_bytes()
    runner = Interpreter(str(path)).get_signature_runner()
    return lambda x: runner(**dict(zip(("inputs", "inputs_1"), x.values(), strict=True)))[
        "output_0"
    ]


@pytest.mark.parametrize("runtime", [onnx, litert])
@pytest.mark.parametrize(
    "options", [None, {}, {"pooling": "smooth_max", "ngram_buckets": 8}], ids=str
)
def test_it_gives_keras_logits_at_two_lengths(runtime, options, tmp_path):
    make = support.small_model if options is None else support.small_classifier
    model = make(rates=ud.UniDropConfig(), **options or {})
    run = runtime(model, tmp_path)
    for rows, length in ((2, 5), (3, 9)):
        ids = np.random.default_rng(length).integers(4, 20, (rows, length), "int32")
        ids[1, 3:] = 0
        inputs = {"token_ids": ids, "type_ids": ids % 2}
        if options is None:
            inputs = {"source": ids, "target": ids[:, :-1].copy()}
        support.assert_all_close(run(inputs), model(inputs), 1e-4)
