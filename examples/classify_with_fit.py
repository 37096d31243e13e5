"""Fine-tune a pretrained encoder with `model.fit`, then save and export it.

    python examples/classify_with_fit.py TRAIN.csv OUT [ENCODER] [EPOCHS]

It needs the `pretrained` extra. The file needs a column of text and one of labels.
"""

import sys
from pathlib import Path

import keras_unidrop as ud


def main(
    path: str, out: str, encoder: str = "sentence-transformers/all-MiniLM-L6-v2", epochs: str = "4"
) -> None:
    examples, valid_examples = ud.data.stratified_split(ud.data.read_labelled(path))

    setup = ud.prepare_classifier(
        train=examples, valid=valid_examples, pretrained=encoder, epochs=int(epochs)
    )
    # With a folder for the checkpoints, running the script again resumes where it stopped.
    setup.model.fit(setup.train, **setup.fit_arguments(checkpoints=Path(out, "checkpoints")))
    classifier = setup.finish()

    print(f"Validation macro-F1: {classifier.evaluate(valid_examples)['macro_f1']:.3f}")
    classifier.save(Path(out, "run"), overwrite=True)
    print("Exported to", classifier.export(Path(out, "serving")))


if __name__ == "__main__":
    main(*sys.argv[1:])
