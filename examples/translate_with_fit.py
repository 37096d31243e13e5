"""Train a translator with `model.fit`, then evaluate, save and export it.

    python examples/translate_with_fit.py OUT [EPOCHS]

It uses the package's generated toy corpus. For your own, change the paths given to `prepare`.
"""

import sys
from pathlib import Path

import keras_unidrop as ud


def main(out: str, epochs: str = "8") -> None:
    folder = Path(out)
    files = ud.data.write_toy_corpus(folder / "data")

    source, target = files["train"]
    setup = ud.prepare(source=source, target=target, epochs=int(epochs))
    setup.compile(metrics=["accuracy"])
    # With a folder for the checkpoints, running the script again resumes where it stopped.
    setup.model.fit(setup.train, **setup.fit_arguments(checkpoints=folder / "checkpoints"))
    translator = setup.finish()

    sources, references = (list(ud.data.read_lines(path)) for path in files["test"])
    print(f"{sources[0]} -> {translator.translate(sources[0])}")
    print(f"BLEU {translator.evaluate(sources, references)['bleu']:.1f}")
    translator.save(folder / "run", overwrite=True)
    print("Exported to", translator.export(folder / "serving"))


if __name__ == "__main__":
    main(*sys.argv[1:])
