"""The step on two logical CPU devices: `python -m benchmarks.replicas [OTHER_CHECKOUT]`.

It counts the operations that run outside XLA, and times `tiny`. Given another checkout of this
package, it does the same there, and the two take turns.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

_ROUNDS, _STEPS = 15, 5


def operations_outside_xla(model: Any, batch: tuple) -> int:
    """Returns how many one step runs over all replicas. A branch counts as its longer side."""
    from keras_unidrop.training.tf_backend.steps import steps_of

    steps, batch = steps_of(model), tf.nest.map_structure(tf.constant, batch)
    steps.build(batch)
    steps.build_optimizer()
    graph = steps._train.get_concrete_function([batch]).graph.as_graph_def()
    functions = {function.signature.name: function for function in graph.library.function}

    def count(nodes: Any) -> int:
        total = 0
        for node in nodes:
            called = [functions[a.func.name] for a in node.attr.values() if a.func.name]
            inside = [count(f.node_def) for f in called if not f.attr["_XlaMustCompile"].b]
            total += (node.op not in ("Placeholder", "Const")) + max(inside, default=0)
        return total

    return count(graph.node)


def _take_turns() -> None:
    import keras_unidrop as ud

    strategy = ud.training.find_strategy(2)
    ids = np.random.default_rng(0).integers(4, 4000, (32, 32), "int32")
    batch, counts = ({"source": ids, "target": ids}, ids), {}
    for preset in ("base", "tiny"):
        with strategy.scope():
            model = ud.models.Transformer.from_preset(preset, 4000)
            model.compile()
        counts[preset] = operations_outside_xla(model, batch)
    model.train_on_batch(*batch)
    print(json.dumps(counts), flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(_STEPS):
            model.train_on_batch(*batch)
        print((time.perf_counter() - start) / _STEPS, flush=True)


def _start(checkout: Path) -> Any:
    return subprocess.Popen(
        [sys.executable, "-P", __file__, "--take-turns"],
        env={**os.environ, "PYTHONPATH": str(checkout), "TF_CPP_MIN_LOG_LEVEL": "3"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def main() -> None:
    """Prints the counts and the median step, of this checkout first."""
    processes = [_start(Path(each)) for each in (Path(__file__).parent.parent, *sys.argv[1:])]
    print("Operations outside XLA:", *(process.stdout.readline().strip() for process in processes))
    seconds = np.zeros((_ROUNDS, len(processes)))
    for row in seconds:
        for index, process in enumerate(processes):
            print(file=process.stdin, flush=True)
            row[index] = float(process.stdout.readline())
    for process in processes:
        process.communicate()
    print("Seconds a step:", *np.median(seconds, axis=0).round(4))
    print("This checkout's over each one's:", *np.median(seconds[:, :1] / seconds, axis=0).round(3))


if __name__ == "__main__":
    _take_turns() if sys.argv[1:] == ["--take-turns"] else main()
