"""Where a training step's time goes: `taskset -c 0 python -m benchmarks.profile_step [PRESET]`.

On one core XLA's kernels do not overlap, so their times add up.
"""

import collections
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

# TensorFlow publishes no other reader for its profiles.
from tensorflow.tsl.profiler.protobuf import xplane_pb2

import keras_unidrop as ud
from benchmarks.corpus import VOCABULARY_SIZE

_STEPS = 3
_KERNEL = re.compile(r'^\s+(?:ROOT )?%?(\S+) = \S+ (fusion|dot)\(.*?(?:op_type="(\w+)"|$)', re.M)


def main(preset: str = "tiny") -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XLA_FLAGS"] = f"--xla_dump_to={folder} --xla_dump_hlo_module_re=forward_and"
        model = ud.models.Transformer.from_preset(preset, VOCABULARY_SIZE)
        model.compile()
        ids = np.random.default_rng(1).integers(4, VOCABULARY_SIZE, (32, 64), "int32")
        batch = {"source": ids, "target": ids[:, :60]}, ids[:, :60]
        model.train_on_batch(*batch)
        with tf.profiler.experimental.Profile(folder):
            for _ in range(_STEPS):
                model.train_on_batch(*batch)
        program = next(Path(folder).glob("*cpu_after_optimizations.txt")).read_text()
        space = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    products = {
        name
        for name, kind, origin in _KERNEL.findall(program)
        if kind == "dot" or (name.startswith("ynn") and "MatMul" in origin)
    }
    milliseconds: collections.Counter[str] = collections.Counter()
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name = plane.event_metadata[event.metadata_id].name
            milliseconds["products" if name in products else name] += event.duration_ps / 1e9
    step, multiplying = (milliseconds[name] / _STEPS for name in ("_train_all", "products"))
    print(f"A step takes {step:.0f} ms, of which matrix products take {multiplying / step:.0%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
