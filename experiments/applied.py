"""Trains examples/apply_to_classifier.py's model with `ud.apply` and without.

python -m experiments.applied DATA sst2
"""

import argparse
import json
import runpy
from pathlib import Path

import keras

import keras_unidrop as ud

HERE = Path(__file__).parent
RESULTS = HERE / "applied_results"
EXAMPLE = runpy.run_path(str(HERE.parent / "examples" / "apply_to_classifier.py"))

EPOCHS = {"sst2": 5, "banking77": 12}
SEEDS = 1, 2, 3


def _splits(name: str, data: Path) -> list:
    read = ud.data.read_labelled
    if name == "sst2":
        return [read(data / f"sst2/stsa.binary.{split}") for split in ("train", "dev", "test")]
    train, test = (read(data / f"banking77/{split}.csv") for split in ("train", "test"))
    return [*ud.data.stratified_split(train), test]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.applied", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the data sets' folders")
    parser.add_argument("name", choices=EPOCHS)
    parser.add_argument("--results", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    (train, valid, test), *size = EXAMPLE["as_arrays"](*_splits(arguments.name, arguments.data))
    epochs, rows = EPOCHS[arguments.name], []
    arguments.results.mkdir(exist_ok=True)
    for seed in SEEDS:
        for arm in ("plain", "applied"):
            keras.utils.set_random_seed(seed)
            model = EXAMPLE["build"](*size)
            if arm == "applied":
                ud.apply(model, ud.UniDropConfig(data_mode="blank"), seed=seed)
            best = keras.callbacks.EarlyStopping(
                "val_accuracy", patience=epochs, restore_best_weights=True
            )
            options = {"validation_data": valid, "callbacks": [best], "verbose": 0}
            history = model.fit(*train, epochs=epochs, **options).history
            accuracy = model.evaluate(*test, verbose=0)[1]
            curves = {name: [round(value, 4) for value in own] for name, own in history.items()}
            rows.append({"arm": arm, "seed": seed, "test": round(100 * accuracy, 2), **curves})
            text = "".join(json.dumps(row) + "\n" for row in rows)
            (arguments.results / f"{arguments.name}.jsonl").write_text(text)


if __name__ == "__main__":
    main()
