"""Measures translators on text as people write it. Each command adds to real_text.json.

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

import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.data.in_memory import as_pairs
from keras_unidrop.data.text.placeholders import count_faults
from keras_unidrop.evaluation.translation import corpus_scores
from keras_unidrop.inference.loading import load_trainable_translator

RESULTS = Path(__file__).with_suffix(".json")
Pairs = list[tuple[str, str]]

_INSERTIONS = 500
_KINDS = "numbers", "currencies", "fields", "tags", "foreign words", "addresses"
_TAGS = ("<b>", "</b>"), ('<a href="x.html">', "</a>"), ("<i><u>", "</u></i>"), ("<0>", "</0>")
_SCRIPTS = (
    "абвгдежзиклмнопрст",
    "αβγδεζηθλμ",
    "東京大学山川日本語",
    "ابتثجحخدرس",
    "가나다라마바",
    "कखगचजतदनप",
)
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


def _amount(generator: random.Random) -> tuple[str, str]:
    """Returns a number as German writes it, and as English does."""
    whole = generator.randrange(1, 10 ** generator.randint(1, 7))
    english = f"{whole:,}" + generator.choice(("", ".5", ".25", f".{generator.randrange(1000):03}"))
    return english.translate({44: generator.choice(". "), 46: ","}), english


def _word(generator: random.Random, letters: str = string.ascii_lowercase) -> str:
    return "".join(generator.choices(letters, k=generator.randint(3, 8)))


def random_literal(generator: random.Random, kind: str) -> tuple[str, str]:
    """Returns something that a source holds, and what the translation must hold for it."""
    word, choice = _word(generator), generator.choice
    if kind in ("numbers", "currencies"):
        forms = ("{}", "{}", "-{}", "+{}", "−{}", "{} %", "{} kg")
        if kind == "currencies":
            forms = ("{} €", "{}€", "${}", "£{}", "-{} €", "{} ¥", "₹{}", "{} CHF")
        source, target = map(choice(forms).format, _amount(generator))
        return source, target
    same = {
        "fields": (f"{{{word}}}", "{0}", "%s", "%d", f"%({word})s", f"{{{{{word}}}}}", "%1$s"),
        "addresses": (f"https://{word}.org/{word}?id=7", f"www.{word}.de", f"{word}@{word}.com"),
        "foreign words": [_word(generator, letters) for letters in _SCRIPTS],
    }[kind]
    return (choice(same),) * 2


def with_literals(sources: list[str], kind: str) -> list[tuple[str, list[str]]]:
    """Returns sentences with something put inside, and what each translation must hold, in order.

    Tags go around random words. A number replaces a number word, and anything else "Tom", if a
    word follows. Otherwise it goes between two random words.
    """
    generator, found = random.Random(1), []
    for words in [source.split() for source in sources if source.count(" ") > 2][:_INSERTIONS]:
        if kind == "tags":
            start, end = sorted(generator.choices(range(len(words) - 1), k=2))
            expected = generator.choice(_TAGS)
            words[start] = expected[0] + words[start]
            words[end] += expected[1]
        else:
            literal, *expected = random_literal(generator, kind)
            replaced = _NUMBER_WORD if kind in ("numbers", "currencies") else re.compile("Tom")
            places = [i for i, word in enumerate(words[:-1]) if replaced.fullmatch(word)]
            place = places[0] if places else generator.randrange(1, len(words))
            words[place : place + bool(places)] = [literal]
        found.append((" ".join(words), list(expected)))
    return found


def literals(translator: Any, live: Any, sources: list[str], kind: str) -> dict[str, float]:
    """Returns the shares that come through, that a word follows, and that the model placed."""
    texts, expected = zip(*with_literals(sources, kind), strict=True)
    kept, inside = [], []
    for text, parts in zip(translator.translate(texts), expected, strict=True):
        pattern = ".*".join(map(re.escape, parts))
        match = re.search(rf"(?<![0-9+−-])(?<![0-9][.,]){pattern}(?![.,]?[0-9])", text)
        kept.append(bool(match) and all(text.count(p) == 1 for p in parts if not p.isdigit()))
        inside.append(kept[-1] and any(map(str.isalpha, text[match.end() :])))
    # What the first search misses is placed by a second one, or by its position in the source.
    sentences = live._line_handling(False).prepare(tf.constant(texts)).for_model
    found = live._search_sentences(sentences, live.beam_size, live.length_penalty)["translations"]
    faults = tf.stack([count_faults(sentences, beam) for beam in tf.unstack(found, axis=1)])
    placed = (tf.reduce_min(faults, 0) == 0).numpy().tolist()
    return {"kept": _percent(kept), "inside": _percent(inside), "by_the_model": _percent(placed)}


def _holds(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<![0-9A-Za-z]){re.escape(part)}(?![0-9])", text))


def _percent(flags: list[bool]) -> float:
    return round(100 * sum(flags) / len(flags), 1)


def copying(translator: Any, live: Any, pairs: Pairs, seen: str) -> dict[str, Any]:
    """Returns how many literals and unseen names come through, and BLEU in capitals."""
    sources, references = map(list, zip(*pairs, strict=True))
    names = [name for name in _NAMES.split(",") if name not in seen]
    about_tom = [s for s, r in pairs if re.search(r"\bTom\b", s) and "Tom" in r]
    chosen = [names[index % len(names)] for index in range(len(about_tom))]
    renamed = [re.sub(r"\bTom\b", name, s) for name, s in zip(chosen, about_tom, strict=True)]
    return {
        **{kind: literals(translator, live, sources, kind) for kind in _KINDS},
        "names": _percent(list(map(_holds, translator.translate(renamed), chosen))),
        "sentences_with_names": len(renamed),
        "bleu_in_capitals": bleu(
            [text.upper() for text in translator.translate([s.upper() for s in sources])],
            [reference.upper() for reference in references],
        ),
    }


def splitting(translator: Any, pairs: Pairs) -> dict[str, Any]:
    """Returns BLEU of sentences written in some way, and of the same translated one by one.

    The emoji, quotation marks and final stops that a way adds or removes are left out of both.
    """
    sources, references = zip(*pairs, strict=True)
    single = translator.translate(sources)

    def threes(lines: Any, between: str = " ", form: str = "{}") -> list[str]:
        starts = range(0, len(lines), 3)
        return [form.format(between.join(lines[start : start + 3])) for start in starts]

    def without(pattern: str, lines: Any) -> list[str]:
        return [re.sub(pattern, "", line) for line in lines]

    def both(texts: list[str], ignored: str = "😀", join: Any = threes, **options: Any) -> Any:
        expected = without(ignored, join(references))
        found = translator.translate(texts, **options), join(single)
        scores = (bleu(without(ignored, each), expected) for each in found)
        return dict(zip(("so_written", "one_by_one"), scores, strict=True))

    return {
        "scores": corpus_scores(single, [references]),
        "in_threes": both(threes(sources)),
        "in_threes_not_split": both(threes(sources), split_sentences=False),
        "joined_by_emoji": both(threes(sources, " 😀 ")),
        "emoji_for_stops": both(threes(without("[.!?]$", sources), " 😀 "), "[😀.!?]"),
        "small_first_letters": both(threes([s[0].lower() + s[1:] for s in sources])),
        "all_small_letters": both(threes([s.lower() for s in sources])),
        "inside_quotes": both(threes(sources, form="„{}“"), '[„“”"]'),
        "no_final_stop": both(without("[.!?]$", sources), "[.!?]$", list),
    }


def _train(folder: Path, pairs: Pairs, valid: Pairs, settings: dict[str, Any]) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for prefix, own in (("", pairs), ("valid_", valid)):
        for side, lines in zip(("source", "target"), zip(*own, strict=True), strict=True):
            files[prefix + side] = folder / f"{prefix}{side}.txt"
            files[prefix + side].write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return ud.runs.train(folder / "run", {"data": files}, settings, verbose=False)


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
    return {**found, "steps": steps}


def main() -> None:
    """Runs one command."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, paths in (
        ("model", ["data", "model"]),
        ("fine-tuning", ["data", "model", "work"]),
    ):
        command = commands.add_parser(name)
        for path in paths:
            command.add_argument(path, type=Path)
        command.add_argument("--split", choices=("valid", "test"), default="valid")
        command.add_argument("--name", default="shipped", help="what the results call it")
    commands.choices["fine-tuning"].add_argument("--steps", type=int, default=200)
    given = parser.parse_args()
    if given.command == "model":
        translator, pairs = ud.load(given.model), read(given.data, "tatoeba", given.split)
        key, found = f"{given.name}, tatoeba {given.split}", splitting(translator, pairs)
        live, seen = load_trainable_translator(given.model), read(given.data, "tatoeba", "train")
        found |= copying(translator, live, pairs, str(seen))
    else:
        key = f"{given.name}, multi30k {given.split}"
        found = fine_tuning(given.data, given.model, given.work, given.split, given.steps)
    print(json.dumps(found, indent=1))
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps({**results, key: found}, indent=1) + "\n")


if __name__ == "__main__":
    main()
