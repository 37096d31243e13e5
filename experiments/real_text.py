"""Measures translators on text as people write it. Each command adds to real_text.json.

python -m experiments.real_text mechanism DATA placeholders  # a way to copy, in a short run
python -m experiments.real_text model DATA saved_models/de_en --split test
python -m experiments.real_text fine-tuning DATA saved_models/de_en WORK --split test

DATA holds tatoeba/ and multi30k/, each with train, valid and test files such as train.de.gz.
"""

import argparse
import json
import random
import re
import string
from pathlib import Path
from typing import Any

import keras_unidrop as ud
from keras_unidrop.data.copy_examples import with_placeholders
from keras_unidrop.data.in_memory import as_pairs, pairs_dataset
from keras_unidrop.data.tokenization import placeholders
from keras_unidrop.evaluation.translation import corpus_scores

RESULTS = Path(__file__).with_suffix(".json")
Pairs = list[tuple[str, str]]

_INSERTIONS = 500
_NUMBER_WORD = re.compile(r"\b(zwei|drei|vier|fünf|sechs|sieben|acht|neun|zehn|\w+zig|dreißig)\b")
# Model-written. Those that the training data holds are left out.
_NAMES = (
    "Kowalczyk,Friederike,Nguyen,Oluwaseun,Henrietta,Bartholomäus,Svetlana,Yildirim,Giuseppe,"
    "Priyanka,Thorsten,Annika,Dimitrios,Ingeborg,Mahmoud,Lennart,Xiaoming,Rosalind,Joaquim,Malte,"
    "Wiebke,Fatima,Jasper,Ottilie,Hamid Rahimi,Lena Brandt,Carlos Mendoza,Greta Lindqvist"
)


def read(data: Path, corpus: str, split: str) -> Pairs:
    """Returns a split's German-English pairs."""
    stem = {"valid": "val", "test": "test_2016_flickr"}.get(split) if corpus == "multi30k" else None
    files = (data / corpus / f"{stem or split}.{language}.gz" for language in ("de", "en"))
    return as_pairs(ud.data.read_parallel(*files))


def bleu(translations: list[str], references: Any) -> float:
    """Returns sacreBLEU's, rounded."""
    return round(corpus_scores(translations, [list(references)])["bleu"], 2)


def random_literal(generator: random.Random, kind: str) -> str:
    """Returns a number or an address that no corpus holds, unless it is a small number."""

    def word() -> str:
        return "".join(generator.choices(string.ascii_lowercase, k=generator.randint(3, 8)))

    number, ending = generator.randrange, generator.choice(("org", "com", "de", "info"))
    start = generator.choice(("https://", "www."))
    return {
        "small number": str(number(13, 100)),
        "number": str(number(10 ** number(2, 8), 10**8) // 10 ** number(0, 3) + 100),
        "decimal": f"{number(1, 1000)}{generator.choice('.,')}{number(10, 100)}",
        "URL": f"{start}{word()}.{ending}/{word()}?id={number(999)}",
        "e-mail": f"{word()}.{word()}@{word()}.{ending}",
    }[kind]


def with_literals(sources: list[str]) -> list[tuple[str, str, str]]:
    """Returns kinds, literals and sentences. A number replaces a number word where there is one.

    Any other literal goes between two random words, which no training example has taught.
    """
    generator, found = random.Random(1), []
    kinds = "small number", "number", "decimal", "URL", "e-mail"
    for index, source in enumerate([s for s in sources if " " in s][:_INSERTIONS]):
        literal = random_literal(generator, kind := kinds[index % len(kinds)])
        if kind in kinds[:3] and _NUMBER_WORD.search(source):
            source = _NUMBER_WORD.sub(literal, source, count=1)
        else:
            words = source.split()
            words.insert(generator.randrange(1, len(words)), literal)
            source = " ".join(words)
        found.append((kind, literal, source))
    return found


def _holds(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<![0-9A-Za-z]){re.escape(part)}(?![0-9])", text))


def _percent(flags: list[bool]) -> float:
    return round(100 * sum(flags) / len(flags), 1)


def copying(translator: Any, pairs: Pairs, seen: str) -> dict[str, Any]:
    """Returns how many literals and unseen names come through, and BLEU, also in capitals."""
    sources, references = map(list, zip(*pairs, strict=True))
    kinds, literals, texts = zip(*with_literals(sources), strict=True)
    translations = translator.translate(texts)
    kept = list(map(_holds, translations, literals))
    # One that the model left out is put behind the sentence's last punctuation mark.
    placed = [k and not t.endswith(x) for k, t, x in zip(kept, translations, literals, strict=True)]
    names = [name for name in _NAMES.split(",") if name not in seen]
    about_tom = [s for s, r in pairs if re.search(r"\bTom\b", s) and "Tom" in r]
    chosen = [names[index % len(names)] for index in range(len(about_tom))]
    renamed = [re.sub(r"\bTom\b", name, s) for name, s in zip(chosen, about_tom, strict=True)]
    return {
        "bleu": bleu(translator.translate(sources), references),
        "literals": _percent(kept),
        "literals_inside_the_sentence": _percent(placed),
        "literals_by_kind": {
            kind: _percent([k for k, own in zip(kept, kinds, strict=True) if own == kind])
            for kind in dict.fromkeys(kinds)
        },
        "names": _percent(list(map(_holds, translator.translate(renamed), chosen))),
        "sentences_with_names": len(renamed),
        "bleu_in_capitals": bleu(
            [text.upper() for text in translator.translate([s.upper() for s in sources])],
            [reference.upper() for reference in references],
        ),
    }


def splitting(translator: Any, pairs: Pairs) -> dict[str, Any]:
    """Returns BLEU with and without splitting, for single lines and for five to a line."""

    def by_fives(lines: Any) -> list[str]:
        return [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]

    sources, references = zip(*pairs, strict=True)
    single, joined = translator.translate(sources), by_fives(references)
    return {
        "scores": corpus_scores(single, [references]),
        "not_split": bleu(translator.translate(sources, split_sentences=False), references),
        "translated_then_joined": bleu(by_fives(single), joined),
        "joined_then_translated": bleu(translator.translate(by_fives(sources)), joined),
        "joined_and_not_split": bleu(
            translator.translate(by_fives(sources), split_sentences=False), joined
        ),
    }


def _spelt_out(pairs: Pairs) -> Pairs:
    """Returns the pairs and their variants, with random literals in the placeholders' places."""
    generator, found = random.Random(2), []
    for source, target in as_pairs(with_placeholders(pairs_dataset(pairs), add_examples=True)):
        table = {}
        for each in sorted(set(source) & set(placeholders.PLACEHOLDERS)):
            is_number = each in placeholders.NUMBER_PLACEHOLDERS
            kind = generator.choice(("number", "decimal") if is_number else ("URL", "e-mail"))
            table[ord(each)] = random_literal(generator, kind)
        found.append((source.translate(table), target.translate(table)))
    return found


def _train(folder: Path, pairs: Pairs, valid: Pairs, settings: dict[str, Any]) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for prefix, own in (("", pairs), ("valid_", valid)):
        for side, lines in zip(("source", "target"), zip(*own, strict=True), strict=True):
            files[prefix + side] = folder / f"{prefix}{side}.txt"
            files[prefix + side].write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return ud.runs.train(folder / "run", {"data": files}, settings, verbose=False)


def mechanism(data: Path, name: str) -> dict[str, Any]:
    """`mini` on Tatoeba's first 30,000 pairs for 1,500 updates, scored on validation data."""
    pairs, valid = read(data, "tatoeba", "train")[:30_000], read(data, "tatoeba", "valid")
    tokenizer, own = ud.data.Tokenizer.train(pairs, 2000, placeholders=name != "nothing"), pairs
    if name == "split-digits":
        tokenizer, own = _Unmarked(tokenizer.proto), _spelt_out(pairs)
    batches = ud.data.translation_dataset(own, tokenizer, batch_tokens=1024, max_length=64)
    rates = ud.UniDropConfig.off().replace(residual=0.0)
    model = ud.models.Transformer.from_preset("mini", 2000, unidrop=rates, seed=1)
    model.compile()
    model.fit(batches, steps_per_epoch=1500, verbose=0)
    return copying(ud.Translator(model, tokenizer), valid, str(pairs))


class _Unmarked(ud.data.Tokenizer):
    """A tokenizer with split digits, whose placeholders nothing uses."""

    has_placeholders = False


def fine_tuning(data: Path, model: Path, work: Path, split: str, steps: int) -> dict[str, Any]:
    """Returns BLEU on Multi30k: as it is, tuned on the first 500 pairs, and from those alone."""
    pairs, valid = read(data, "multi30k", "train")[:500], read(data, "multi30k", "valid")[:200]
    sources, references = zip(*read(data, "multi30k", split), strict=True)
    shipped = ud.load(model)
    tuned = {"start_from": model, "training": {"steps": steps}}
    translators = {
        "as_it_is": shipped,
        "fine_tuned": _train(work / f"tuned_{steps}", pairs, valid, tuned),
        "from_scratch": _train(work / "scratch", pairs, valid, {"training": {"steps": 1000}}),
    }
    found = {name: bleu(each.translate(sources), references) for name, each in translators.items()}
    not_split = bleu(shipped.translate(sources, split_sentences=False), references)
    return {**found, "as_it_is_not_split": not_split, "steps": steps}


def main() -> None:
    """Runs one command."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, paths in (
        ("mechanism", ["data"]),
        ("model", ["data", "model"]),
        ("fine-tuning", ["data", "model", "work"]),
    ):
        command = commands.add_parser(name)
        for path in paths:
            command.add_argument(path, type=Path)
        if "model" in paths:
            command.add_argument("--split", choices=("valid", "test"), default="valid")
            command.add_argument("--name", default="shipped", help="what the results call it")
    commands.choices["fine-tuning"].add_argument("--steps", type=int, default=200)
    commands.choices["mechanism"].add_argument(
        "name", choices=("nothing", "split-digits", "placeholders")
    )
    given = parser.parse_args()
    if given.command == "mechanism":
        key, found = f"mechanism {given.name}", mechanism(given.data, given.name)
    elif given.command == "model":
        translator, pairs = ud.load(given.model), read(given.data, "tatoeba", given.split)
        key, found = f"{given.name}, tatoeba {given.split}", splitting(translator, pairs)
        found |= copying(translator, pairs, str(read(given.data, "tatoeba", "train")))
    else:
        key = f"{given.name}, multi30k {given.split}"
        found = fine_tuning(given.data, given.model, given.work, given.split, given.steps)
    print(json.dumps(found, indent=1))
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps({**results, key: found}, indent=1) + "\n")


if __name__ == "__main__":
    main()
