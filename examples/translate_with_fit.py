"""Train a translator with `model.fit`, then evaluate, save and export it.

    python examples/translate_with_fit.py OUT [EPOCHS]

It uses the package's generated toy corpus. For your own, change the paths given to
`read_parallel`.
"""

import sys
from pathlib import Path

import keras_unidrop as ud


def main(out: str, epochs: str = "8") -> None:
    folder = Path(out)
    files = ud.data.write_toy_corpus(folder / "data")
    pairs, valid_pairs = (ud.data.read_parallel(*files[split]) for split in ("train", "valid"))

    # Some dropouts act in the pipeline and the others in the model, so both get the same rates.
    rates = ud.auto_rates("translation", examples=len(pairs), epochs=int(epochs))
    tokenizer = ud.data.Tokenizer.train(pairs, placeholders=True)  # For numbers and addresses.
    train = ud.data.translation_dataset(pairs, tokenizer, unidrop=rates, batch_tokens=1024, seed=1)
    valid = ud.data.translation_dataset(valid_pairs, tokenizer, shuffle=False)

    model = ud.models.Transformer.from_preset(
        "mini", vocabulary_size=tokenizer.vocabulary_size, unidrop=rates, seed=1
    )
    model.compile(metrics=["accuracy"])
    # With this callback, running the script again resumes where it stopped.
    checkpoint = ud.callbacks.Checkpoint(folder / "checkpoints", monitor="val_loss", keep=1)
    model.fit(train, validation_data=valid, epochs=int(epochs), callbacks=[checkpoint])
    model.set_weights(checkpoint.best_weights())

    translator = ud.Translator(model, tokenizer)
    sources, references = (list(ud.data.read_lines(path)) for path in files["test"])
    print(f"{sources[0]} -> {translator.translate(sources[0])}")
    print(f"BLEU {translator.evaluate(sources, references)['bleu']:.1f}")
    translator.save(folder / "run", overwrite=True)
    print("Exported to", translator.export(folder / "serving"))


if __name__ == "__main__":
    main(*sys.argv[1:])
