"""Back-translation: get more out of few pairs, given text in the target language.

    python examples/back_translation.py OUT [STEPS]

A model for the opposite direction samples a source for each line of that text (Sennrich et al.,
2016; Edunov et al., 2018). The final model trains on those pairs and the real ones.

It uses the package's generated toy corpus, and pretends that most of it has no German side. For
your own data, change the first lines of `main`.
"""

import sys
from pathlib import Path

import keras_unidrop as ud

Pairs = list[tuple[str, str]]


def read(files: tuple[Path, Path]) -> Pairs:
    return list(zip(*map(ud.data.read_lines, files), strict=True))


def swapped(pairs: Pairs) -> Pairs:
    return [(target, source) for source, target in pairs]


def train(folder: Path, pairs: Pairs, valid: Pairs, steps: int) -> ud.Translator:
    folder.mkdir(exist_ok=True)
    data = {}
    for prefix, own in (("", pairs), ("valid_", valid)):
        for side, lines in zip(("source", "target"), zip(*own, strict=True), strict=True):
            data[prefix + side] = path = folder / f"{prefix}{side}.txt"
            path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return ud.runs.train(folder / "run", {"data": data, "training": {"steps": steps}})


def main(out: str, steps: str = "1000") -> None:
    folder = Path(out)
    files = ud.data.write_toy_corpus(folder / "data")
    everything, valid, test = (read(files[split]) for split in ("train", "valid", "test"))
    few = len(everything) // 8
    pairs, english = everything[:few], [target for _, target in everything[few:]]

    backward = train(folder / "backward", swapped(pairs), swapped(valid), int(steps))
    german = backward.sample(english, top_k=10, seed=1)
    # The real pairs are repeated, so that the sampled ones do not drown them out.
    mixed = pairs * max(1, len(english) // len(pairs) // 2) + list(
        zip(german, english, strict=True)
    )
    forward = train(folder / "forward", mixed, valid, int(steps))

    print(f"BLEU {forward.evaluate(*zip(*test, strict=True))['bleu']:.1f}")
    print("The model is in", folder / "forward" / "run")


if __name__ == "__main__":
    main(*sys.argv[1:])
