"""A generated German-English corpus, for demos and tests that must run offline.

The sentences come from the small grammar below, which a language model wrote. They are not
natural text, so a score on them shows that a pipeline works and nothing about real translation.
"""

import os
import random
from pathlib import Path
from typing import NamedTuple

from keras_unidrop.errors import InputError
from keras_unidrop.utils import checks

_HELD_OUT = 200  # Pairs for validation, and as many for testing.
_MOST_PAIRS = 100_000
_README = """\
A generated German-English toy corpus

keras_unidrop.data.toy_corpus generated these sentences, with seed {seed}, from a small
model-written grammar: a language model wrote its words and rules, and no person wrote or
translated the sentences. A score on them shows that a pipeline works. It says nothing about the
translation of real text.

Line n of a .de file translates line n of its .en file. No sentence occurs twice.
Pairs: {train} in train, {valid} in valid, {test} in test.
"""


class _Text(NamedTuple):
    german: str
    english: str


class _Noun(NamedTuple):
    gender: str
    german: str
    english: str


class _Verb(NamedTuple):
    infinitive: str
    third_person: str
    participle: str
    english: str
    english_past: str
    case: str
    objects: str


class _Clause(NamedTuple):
    subject: _Text
    plural: bool
    verb: _Verb
    perfect: bool
    rest: _Text  # The object, and perhaps a place.


def _rows(table: str) -> list[list[str]]:
    return [entry.split() for entry in table.split(",")]


def _texts(table: str) -> list[_Text]:
    return [_Text(*entry.strip().split("=")) for entry in table.split(",")]


# No weak nouns such as "Junge", so only articles and adjectives show the case.
_NOUN_TABLES = {
    "people": """m Mann man, f Frau woman, n Kind child, m Lehrer teacher, m Arzt doctor,
        n Mädchen girl, m Bruder brother, f Schwester sister, m Bäcker baker, f Tante aunt""",
    "animals": "m Hund dog, f Katze cat, n Pferd horse, m Vogel bird, f Ziege goat",
    "things": """m Tisch table, f Lampe lamp, n Auto car, m Stuhl chair, f Tasche bag,
        n Fahrrad bicycle, m Schlüssel key, f Flasche bottle""",
    "food": "m Apfel apple, f Suppe soup, n Ei egg, m Kuchen cake, f Banane banana",
    "writings": "m Brief letter, f Zeitung newspaper, n Buch book, n Gedicht poem",
}
_ADJECTIVE_TABLES = {
    "people": "jung=young, müd=tired, freundlich=friendly, klug=clever, glücklich=happy",
    "animals": "klein=small, groß=big, alt=old, schwarz=black, weiß=white, hungrig=hungry",
    "things": "klein=small, groß=big, alt=old, neu=new, rot=red, blau=blue, grün=green",
    "food": "frisch=fresh, kalt=cold, warm=warm, lecker=tasty",
    "writings": "alt=old, neu=new, schön=beautiful, interessant=interesting",
}
_VERB_TABLE = """
    sehen sieht gesehen see saw accusative people/animals/things,
    kaufen kauft gekauft buy bought accusative things/food/writings,
    verkaufen verkauft verkauft sell sold accusative things/food/animals,
    finden findet gefunden find found accusative things/writings/animals,
    malen malt gemalt paint painted accusative people/animals/things,
    essen isst gegessen eat ate accusative food,
    lesen liest gelesen read read accusative writings,
    füttern füttert gefüttert feed fed accusative animals,
    reparieren repariert repariert repair repaired accusative things,
    besuchen besucht besucht visit visited accusative people,
    hören hört gehört hear heard accusative people/animals,
    helfen hilft geholfen help helped dative people/animals,
    danken dankt gedankt thank thanked dative people,
    antworten antwortet geantwortet answer answered dative people"""

_NOUNS = {kind: [_Noun(*row) for row in _rows(table)] for kind, table in _NOUN_TABLES.items()}
_ADJECTIVES = {kind: _texts(table) for kind, table in _ADJECTIVE_TABLES.items()}
_VERBS = [_Verb(*row) for row in _rows(_VERB_TABLE)]
_PRONOUNS = _texts("er=he, sie=she, wir=we")
_ARTICLES = _texts("der=the, der=the, der=the, ein=a, ein=a, mein=my, unser=our")
_PLACES = _texts(
    """im Garten=in the garden, im Park=in the park, in der Stadt=in the city,
    auf dem Markt=at the market, vor dem Haus=in front of the house, am Fluss=by the river"""
)
_PRESENT_ADVERBS = _texts("manchmal=sometimes, vielleicht=perhaps, normalerweise=usually")
_PAST_ADVERBS = _texts("gestern=yesterday, dann=then, am Montag=on Monday, leider=unfortunately")
_QUESTION_WORDS = _texts("=, warum=why, wann=when")  # The empty one asks for yes or no.

# (case, gender): the definite article and the adjective's ending after it, then the ending of
# "ein", "mein" or "unser" and the adjective's ending after that.
_DECLENSION = {
    ("nominative", "m"): ("der", "e", "", "er"),
    ("nominative", "f"): ("die", "e", "e", "e"),
    ("nominative", "n"): ("das", "e", "", "es"),
    ("accusative", "m"): ("den", "en", "en", "en"),
    ("accusative", "f"): ("die", "e", "e", "e"),
    ("accusative", "n"): ("das", "e", "", "es"),
    ("dative", "m"): ("dem", "en", "em", "en"),
    ("dative", "f"): ("der", "en", "er", "en"),
    ("dative", "n"): ("dem", "en", "em", "en"),
}


def write_toy_corpus(
    folder: str | os.PathLike[str], seed: int = 0, train_size: int = 8000
) -> dict[str, tuple[Path, Path]]:
    """Writes a corpus generated by a model-written grammar, and a README.txt that says so.

    Beside the training pairs there are 200 for validation and 200 for testing, and no sentence
    occurs twice. The grammar has three genders and cases, adjectives, the verb second after an
    adverb, the perfect tense, weil-clauses and questions.

    Args:
        folder: Made if need be. Its train, valid and test `.de` and `.en` files and its
            README.txt are replaced.
        seed: The same seed gives the same files.
        train_size: The number of training pairs, at most 100,000.

    Returns:
        The German and the English file for each of "train", "valid" and "test".

    Raises:
        InputError: If the folder cannot be written.
    """
    folder = Path(folder)
    train_size = checks.check_integer("train_size", train_size, maximum=_MOST_PAIRS)
    sizes = {"train": train_size, "valid": _HELD_OUT, "test": _HELD_OUT}
    pairs = _distinct_sentences(random.Random(seed), sum(sizes.values()))
    files = {split: (folder / f"{split}.de", folder / f"{split}.en") for split in sizes}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "README.txt").write_text(_README.format(seed=seed, **sizes), encoding="utf-8")
        for split, size in sizes.items():
            part, pairs = pairs[:size], pairs[size:]
            for path, lines in zip(files[split], zip(*part, strict=True), strict=True):
                path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(
            f"Cannot write the toy corpus to {folder}: {error.strerror}. Choose another folder."
        ) from error
    return files


def _distinct_sentences(rng: random.Random, count: int) -> list[_Text]:
    # Keyed by the English, since "we read" stands for two German tenses and never the reverse.
    sentences: dict[str, _Text] = {}
    while len(sentences) < count:
        (form,) = rng.choices([_statement, _adverb_first, _question, _because], [3, 3, 2, 2])
        sentence = _Text(*(text[0].upper() + text[1:] for text in form(rng)))
        sentences.setdefault(sentence.english, sentence)
    pairs = list(sentences.values())
    rng.shuffle(pairs)  # Short sentences run out first, and the splits should be alike.
    return pairs


def _statement(rng: random.Random) -> _Text:
    clause = _clause(rng)
    return _Text(f"{_verb_second(clause)}.", f"{_english(clause)}.")


def _adverb_first(rng: random.Random) -> _Text:
    clause = _clause(rng)
    adverb = rng.choice(_PAST_ADVERBS if clause.perfect else _PRESENT_ADVERBS)
    return _Text(f"{adverb.german} {_verb_first(clause)}.", f"{adverb.english} {_english(clause)}.")


def _question(rng: random.Random) -> _Text:
    clause, word = _clause(rng), rng.choice(_QUESTION_WORDS)
    auxiliary = "did" if clause.perfect else "do" if clause.plural else "does"
    english = _join(auxiliary, clause.subject.english, clause.verb.english, clause.rest.english)
    return _Text(_join(word.german, _verb_first(clause)) + "?", _join(word.english, english) + "?")


def _because(rng: random.Random) -> _Text:
    main, reason = _clause(rng, short=True), _clause(rng, short=True)
    reason = reason._replace(perfect=reason.perfect or main.perfect)  # The cause comes first.
    return _Text(
        f"{_verb_second(main)}, weil {_verb_last(reason)}.",
        f"{_english(main)} because {_english(reason)}.",
    )


def _clause(rng: random.Random, short: bool = False) -> _Clause:
    adjective_rate = 0.15 if short else 0.45
    verb = rng.choice(_VERBS)
    if rng.random() < 0.25:
        subject = rng.choice(_PRONOUNS)
    else:
        subject = _noun_phrase(rng, "people", "nominative", adjective_rate)
    rest = _noun_phrase(rng, rng.choice(verb.objects.split("/")), verb.case, adjective_rate)
    if not short and rng.random() < 0.3:
        place = rng.choice(_PLACES)
        # German puts an indefinite object after the place.
        order = (place, rest) if rest.german.startswith("ein") else (rest, place)
        rest = _Text(_join(*(part.german for part in order)), _join(rest.english, place.english))
    return _Clause(subject, subject.german == "wir", verb, rng.random() < 0.4, rest)


def _noun_phrase(rng: random.Random, kind: str, case: str, adjective_rate: float) -> _Text:
    noun, article = rng.choice(_NOUNS[kind]), rng.choice(_ARTICLES)
    definite, weak_ending, ein_ending, mixed_ending = _DECLENSION[case, noun.gender]
    is_definite = article.german == "der"
    german, english = noun.german, noun.english
    if rng.random() < adjective_rate:
        adjective = rng.choice(_ADJECTIVES[kind])
        german = _join(adjective.german + (weak_ending if is_definite else mixed_ending), german)
        english = _join(adjective.english, english)
    needs_an = article.english == "a" and english[0] in "aeiou"
    return _Text(
        _join(definite if is_definite else article.german + ein_ending, german),
        _join("an" if needs_an else article.english, english),
    )


def _german_verb(clause: _Clause) -> tuple[str, str]:
    """Returns the finite verb and the participle, which is empty in the present tense."""
    if clause.perfect:
        return "haben" if clause.plural else "hat", clause.verb.participle
    return clause.verb.infinitive if clause.plural else clause.verb.third_person, ""


def _verb_first(clause: _Clause) -> str:
    finite, participle = _german_verb(clause)
    return _join(finite, clause.subject.german, clause.rest.german, participle)


def _verb_second(clause: _Clause) -> str:
    finite, participle = _german_verb(clause)
    return _join(clause.subject.german, finite, clause.rest.german, participle)


def _verb_last(clause: _Clause) -> str:
    finite, participle = _german_verb(clause)
    return _join(clause.subject.german, clause.rest.german, participle, finite)


def _english(clause: _Clause) -> str:
    present = clause.verb.english + ("" if clause.plural else "s")
    verb = clause.verb.english_past if clause.perfect else present
    return _join(clause.subject.english, verb, clause.rest.english)


def _join(*words: str) -> str:
    return " ".join(word for word in words if word)
