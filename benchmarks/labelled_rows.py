"""Times a million labelled rows from a CSV file to the first batch, in a process of its own.

python -m benchmarks.labelled_rows write banking77/train.csv rows.csv
python -m benchmarks.labelled_rows time rows.csv
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

from benchmarks.stages import Stages


def write(source: Path, out: Path, rows: int) -> None:
    """Writes rows of the source's length and labels, each with two words changed at random."""
    with source.open(newline="", encoding="utf-8") as file:
        _, *examples = ((text.split(), label) for text, label in csv.reader(file))
    words, draw = [word for text, _ in examples for word in text], random.Random(1)
    with out.open("x", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        for text, label in draw.choices(examples, k=rows):
            text = list(text)
            for _ in range(2):
                text[draw.randrange(len(text))] = draw.choice(words)
            table.writerow([" ".join(text), label])


def measure(path: Path) -> None:
    """Does what `train-classifier` does before its first update, imports included."""
    report = Stages().report
    from keras_unidrop.runs.api import open_task
    from keras_unidrop.settings.parse import parse

    report("imports")
    task, _ = open_task(parse("classifier", {"data.train": path}))
    report("read")
    task.input_digests()
    task.seen_texts()
    report("split")
    tokenizer = task.new_tokenizer()
    report("tokenizer")
    with tempfile.TemporaryDirectory() as cache:
        next(iter(task.batches(tokenizer, Path(cache))[0]))
        report("batches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("write", "time"))
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.action == "write":
        write(*arguments.files, arguments.rows)
    else:
        measure(*arguments.files)


if __name__ == "__main__":
    main()
