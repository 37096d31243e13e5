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
    labels = ud.data.label_names(examples)

    size = {"examples": len(examples), "epochs": int(epochs)}
    rates = ud.auto_rates("classification", pretrained=True, **size)
    tokenizer = ud.data.PretrainedTokenizer.from_pretrained(encoder)
    train = ud.data.classification_dataset(examples, tokenizer, labels, unidrop=rates, seed=1)
    valid = ud.data.classification_dataset(valid_examples, tokenizer, labels, shuffle=False)

    model = ud.models.TransformerClassifier.from_pretrained(
        encoder, tokenizer, labels=labels, unidrop=rates, seed=1
    )
    if len(labels) >= 20:  # With fewer classes, a random head is the better start.
        model.fit_head(train)
    model.compile()
    checkpoint = ud.callbacks.Checkpoint(Path(out, "checkpoints"), monitor="val_accuracy", keep=1)
    model.fit(train, validation_data=valid, epochs=int(epochs), callbacks=[checkpoint])
    model.set_weights(checkpoint.best_weights())
    model.fit_head(train, validation=valid)

    classifier = ud.Classifier(model, tokenizer)
    print(f"Validation macro-F1: {classifier.evaluate(valid_examples)['macro_f1']:.3f}")
    classifier.save(Path(out, "run"), overwrite=True)
    print("Exported to", classifier.export(Path(out, "serving")))


if __name__ == "__main__":
    main(*sys.argv[1:])
