"""Writes the sample of a new format version: `python write_sample.py format_N.zip`.

Never write an existing sample again. It stands for what users have on their disks.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import support
import tiny_models

import keras_unidrop as ud

TEXTS = ["hallo", "der hund schläft", "good soup"]
LINES = ["hallo! welt", "...", "danke 48213", "-1.000,5"]  # From format 3 on.


def train(folder, steps):
    """Trains or resumes both runs."""
    source, target = folder / "train.de", folder / "train.en"
    recipe = {"steps": steps, "peak_rate": 0.02, "warmup_steps": 20, "keep": 1}
    data = {"source": source, "target": target, "vocabulary_size": 330}
    settings = {"data": data, "model": support.SMALL, "training": {**recipe, "batch_tokens": 128}}
    translator = ud.runs.train(folder / "translator", settings, verbose=False)
    size = {name: value for name, value in support.SMALL.items() if "decoder" not in name}
    data = {"train": folder / "train.csv", "vocabulary_size": 300, "max_length": 32}
    settings = {"data": data, "model": {**size, "max_positions": 32}, "training": recipe}
    return translator, ud.runs.train_classifier(folder / "classifier", settings, verbose=False)


def ablate(folder):
    """Runs an ablation of two runs, or finds that it is done."""
    size = {name: value for name, value in support.SMALL.items() if "decoder" not in name}
    data = {"train": folder / "train.csv", "vocabulary_size": 300}
    settings = {"data": data, "model": size, "training": {"steps": 2}}
    return ud.analysis.ablate(folder / "ablation", settings, seeds=[1], jobs=1)


def answers(translator, classifier):
    best = [found[0] for found in translator.n_best(TEXTS, 1)]
    return {
        "texts": [found.text for found in best] + classifier.classify(TEXTS),
        "numbers": [found.score for found in best] + classifier.predict(TEXTS).ravel().tolist(),
    }


def write_pretrained(folder):
    """From format 6 on."""
    with tempfile.TemporaryDirectory() as name:
        source, reference = tiny_models.family("mbart50", Path(name))
        translator = ud.Translator.from_pretrained(source, **reference["direction"])
    translator.save(folder / "pretrained")
    translator.export(folder / "pretrained_export")
    translator.export(folder / "pretrained_ctranslate2", format="ctranslate2")
    (folder / "pretrained.json").write_text(json.dumps(translator.score(TEXTS, TEXTS)))


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        amounts = [(f"Anna hat {n},5 Euro.", f"Anna has {n}.5 euros.") for n in range(1, 4)]
        support.write_pairs(folder, [*support.PAIRS * 3, *amounts])
        rows = [("text", "label"), *support.REVIEWS * 2]
        (folder / "train.csv").write_text("".join(f"{text},{label}\n" for text, label in rows))
        products = train(folder, 200)
        for kind, product in zip(("translator", "classifier"), products, strict=True):
            product.export(folder / f"{kind}_export")
            for record in ("loss.png", "config.yaml"):  # The second names this folder's path.
                (folder / kind / record).unlink()
        ablate(folder)
        shutil.rmtree(folder / "ablation" / "runs")
        for made_anew in ("report.html", "best.yaml"):
            (folder / "ablation" / made_anew).unlink()
        products[0].export(folder / "translator_ctranslate2", format="ctranslate2")
        lines = dict(zip(LINES, products[0].translate(LINES, beam_size=1), strict=True))
        (folder / "answers.json").write_text(json.dumps({**answers(*products), "lines": lines}))
        write_pretrained(folder)
        shutil.make_archive(archive.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    main(sys.argv[1])
