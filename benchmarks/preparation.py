"""Times 1.6 million sentence pairs from two files to the first batch, in a process of its own.

python -m benchmarks.preparation write tatoeba/train.de.gz tatoeba/train.en.gz big.de big.en
python -m benchmarks.preparation time big.de big.en
"""

import argparse
import random
import tempfile
from pathlib import Path

from benchmarks.stages import Stages


def write(sources: list[Path], outs: list[Path], pairs: int) -> None:
    """Draws pairs from a corpus, and changes one word of each side at random."""
    from keras_unidrop.data import read_lines

    for source, out in zip(sources, outs, strict=True):
        lines = [line.split() or [""] for line in read_lines(source)]
        words, draw = [word for line in lines for word in line], random.Random(2)
        with out.open("x", encoding="utf-8") as file:
            for line in map(list, random.Random(1).choices(lines, k=pairs)):
                line[draw.randrange(len(line))] = draw.choice(words)
                print(*line, file=file)


def measure(source: Path, target: Path, copy: bool | None) -> None:
    """Does what `train` does before its first update, imports included."""
    stages = Stages()
    from keras_unidrop.runs.api import open_task
    from keras_unidrop.settings.parse import parse

    stages.report("imports")
    data = {"source": source, "target": target, "copy": copy}
    task, _ = open_task(parse("translator", {"data": data}))
    stages.report("read")
    task.input_digests()
    task.seen_texts()
    stages.report("digest")
    tokenizer = task.new_tokenizer()
    stages.report("tokenizer")
    with tempfile.TemporaryDirectory() as cache:
        for stage in ("batches", "reopened"):
            next(iter(task.batches(tokenizer, Path(cache))[0]))
            stages.report(stage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("write", "time"))
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--pairs", type=int, default=1_600_000)
    parser.add_argument("--no-copy", dest="copy", action="store_false", default=None)
    arguments = parser.parse_args()
    if arguments.action == "write":
        write(arguments.files[:2], arguments.files[2:], arguments.pairs)
    else:
        measure(*arguments.files, arguments.copy)


if __name__ == "__main__":
    main()
