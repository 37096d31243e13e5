"""Multi30k with one vocabulary, in the form that each system reads."""

import json
import random
from pathlib import Path

import keras_unidrop as ud
from keras_unidrop.tokens import OUR_IDS

VOCABULARY_SIZE = 4000
BATCH_TOKENS = 2048
_LONGEST = 64


def prepare(work: Path, data_dir: str | None) -> Path:
    """Returns the folder with the text, the tokenizer, the subwords and length-sorted batches."""
    folder = work / "corpus"
    if (folder / "batches.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    for split, paths in ud.data.fetch_multi30k(data_dir).items():
        for language, path in zip(("de", "en"), paths, strict=True):
            write_lines(folder / f"{split}.{language}", list(ud.data.read_lines(path)))
    pairs = ud.data.read_parallel(folder / "train.de", folder / "train.en")
    tokenizer = ud.data.Tokenizer.train(pairs, VOCABULARY_SIZE)
    tokenizer.save(folder / "tokenizer.model")
    write_vocabulary(folder / "vocabulary.txt", tokenizer)
    sides = [
        write_subwords(folder / f"train.{language}", folder / f"subwords.{language}", tokenizer)
        for language in ("de", "en")
    ]
    closed = [([*s, OUR_IDS.end], [*t, OUR_IDS.end]) for s, t in zip(*sides, strict=True)]
    (folder / "batches.json").write_text(json.dumps(_sorted_batches(closed)))
    return folder


def write_lines(path: Path, lines: list[str]) -> None:
    """Writes UTF-8 lines."""
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_vocabulary(path: Path, tokenizer: ud.data.Tokenizer) -> None:
    """Writes OpenNMT-tf's vocabulary, which leaves out the unknown id and adds it as the last."""
    write_lines(path, ["<blank>", "<s>", "</s>", *tokenizer.vocabulary[OUR_IDS.end + 1 :]])


def write_subwords(text: Path, out: Path, tokenizer: ud.data.Tokenizer) -> list[list[int]]:
    """Writes a file's subwords with spaces between them, and returns their ids."""
    rows = tokenizer.tokenize(list(ud.data.read_lines(text))).to_list()
    write_lines(out, [" ".join(tokenizer.vocabulary[i] for i in row) for row in rows])
    return rows


def _sorted_batches(pairs: list[tuple[list[int], list[int]]]) -> list[list[list[list[int]]]]:
    """Returns shuffled `(source, labels)` batches of pairs with like lengths, padded."""
    groups: list[list[tuple[list[int], list[int]]]] = [[]]
    for pair in sorted(pairs, key=lambda pair: (max(map(len, pair)), len(pair[1]))):
        width = max(map(len, pair))
        if width > _LONGEST:
            break
        if (len(groups[-1]) + 1) * width > BATCH_TOKENS:
            groups.append([])
        groups[-1].append(pair)
    random.Random(1).shuffle(groups)
    return [[_padded(side) for side in zip(*group, strict=True)] for group in groups]


def _padded(rows: tuple[list[int], ...]) -> list[list[int]]:
    width = max(map(len, rows))
    return [row + [0] * (width - len(row)) for row in rows]
