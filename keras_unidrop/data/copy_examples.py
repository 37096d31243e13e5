"""Training pairs that teach a translator to copy, and to read what a corpus seldom holds.

They are variants of the corpus's own pairs, so they need no dictionary. A checkpoint holds the
checksum of the result: a change here keeps unfinished runs from resuming.
"""

import collections
import random
import re
from collections.abc import Iterator

import tensorflow as tf

from keras_unidrop.data.pair_chunks import Chunk, as_tensors, chunks_of, from_chunks
from keras_unidrop.data.tokenization import placeholders
from keras_unidrop.data.tokenization.placeholders import NUMBER_PLACEHOLDERS, OTHER_PLACEHOLDERS
from keras_unidrop.data.tokenization.sentence_ends import may_split, split_sentences, tidy
from keras_unidrop.utils.machine import map_on_threads

Pair = tuple[str, str]

# The most variants of each kind, as a share of the corpus.
_SHARES = {"name": 0.08, "address": 0.02, "number": 0.03, "aside": 0.02, "lower case": 0.04}
_VARIANTS_OF_A_NUMBER = 8  # Few pairs have a number, so each is used several times.
_LONGEST_VARIED = 1000  # Characters.
_CHUNK_PAIRS = 4096

_WORD = re.compile(r"[^\W\d_]{3,}")
_FREE_NUMBER = re.compile(
    rf"(?<![0-9A-Za-z.,:])(?:[0-9]{{1,2}}|[{NUMBER_PLACEHOLDERS}])(?![.,:]?\w)"
)
_LAST_PUNCTUATION = re.compile(r"\W*$")


def with_placeholders(pairs: tf.data.Dataset, add_examples: bool) -> tf.data.Dataset:
    """Replaces the literals that both sides of a pair share, and may add variants of the pairs.

    The result depends on the text alone.
    """

    def rewrite(numbered: tuple[int, Chunk]) -> Chunk:
        index, chunk = numbered
        columns = (map(bytes.decode, side.numpy()) for side in _marked(*as_tensors(chunk)))
        writer, found = _Writer(random.Random(index)), []
        for source, target, *split in zip(*columns, strict=True):
            found.append(pair := writer.hide_literals(source, target))
            if add_examples and all(0 < len(side) <= _LONGEST_VARIED for side in pair):
                found += [*writer.single_sentences(*split), *writer.variants(*pair)]
        return [source.encode() for source, _ in found], [target.encode() for _, target in found]

    return from_chunks(lambda: map_on_threads(rewrite, enumerate(chunks_of(pairs, _CHUNK_PAIRS))))


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2, autograph=False)
def _marked(sources: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
    """Returns both sides with their literals marked, and then both with a sentence a line.

    Splitting is slow. So the last two are empty where a side has no stop before its end.
    """
    sides = tidy(sources), tidy(targets)
    rows = tf.cast(tf.where(may_split(sides[0]) & may_split(sides[1]))[:, 0], tf.int32)

    def by_sentence(text: tf.Tensor) -> tf.Tensor:
        sentences, owners = split_sentences(tf.gather(text, rows))
        marked, owners = placeholders.mark_literals(sentences), tf.gather(rows, owners)
        return tf.strings.unsorted_segment_join(marked, owners, tf.size(text), separator="\n")

    return [*map(placeholders.mark_literals, sides), *map(by_sentence, sides)]


class _Writer:
    """Rewrites one chunk of pairs, in their order."""

    def __init__(self, generator: random.Random) -> None:
        self._random = generator
        self._allowed = dict.fromkeys(_SHARES, 0.0)
        self._words: list[str] = []
        self._seen: set[str] = set()

    def hide_literals(self, source: str, target: str) -> Pair:
        """Takes marked text. A literal that the target lacks stays as it is."""
        if placeholders.CUT not in source + target:
            return source, target
        sources, targets = source.split(placeholders.CUT), target.split(placeholders.CUT)
        numbers, others = self._turns(NUMBER_PLACEHOLDERS), self._turns(OTHER_PLACEHOLDERS)
        waiting = collections.defaultdict(list)  # The places of each literal, last first.
        for place in reversed(range(1, len(targets), 2)):
            waiting[targets[place]].append(place)
        for place in range(1, len(sources), 2):
            literal = sources[place]
            if waiting[literal] and not re.fullmatch(placeholders.SMALL_NUMBER, literal):
                stand_in = next(numbers if re.fullmatch(placeholders.NUMBER, literal) else others)
                sources[place] = targets[waiting[literal].pop()] = stand_in
        return "".join(sources), "".join(targets)

    def single_sentences(self, source: str, target: str) -> list[Pair]:
        """Takes a sentence a line. Returns them in pairs, if both sides have equally many."""
        sources, targets = source.split("\n"), target.split("\n")
        if len(sources) != len(targets) or len(sources) == 1:
            return []
        return [self.hide_literals(*pair) for pair in zip(sources, targets, strict=True)]

    def variants(self, source: str, target: str) -> Iterator[Pair]:
        """Yields those variants of a pair whose kinds have not used up their shares."""
        for kind, share in _SHARES.items():
            self._allowed[kind] += share
        words = _WORD.findall(source), _WORD.findall(target)
        names = _shared_names(*words)
        for word in map(str.lower, words[0] + words[1]):
            if word not in self._seen:
                self._seen.add(word)
                self._words.append(word)
        if names and self._take("name"):
            yield _replace_words(source, target, {name: self._name() for name in names})
        elif names and set(names) <= set(words[0]) and self._take("address"):
            others = self._turns(OTHER_PLACEHOLDERS)
            chosen = self._random.sample(names, self._random.randint(1, len(names)))
            yield _replace_words(source, target, {n: next(others) for n in names if n in chosen})
        numbers = _FREE_NUMBER.findall(source)
        if numbers and sorted(numbers) == sorted(_FREE_NUMBER.findall(target)):
            for _ in range(_VARIANTS_OF_A_NUMBER):
                if self._take("number"):
                    yield self._with_other_numbers(source, target, numbers)
        elif self._take("aside"):
            yield self._with_aside(source, target)
        # By way of capitals, as a sentence in capitals reaches the model: "ß" becomes "ss".
        if source != source.lower() and self._take("lower case"):
            yield (source.upper() if self._random.random() < 0.7 else source).lower(), target

    def _take(self, kind: str) -> bool:
        # By chance, so that the kinds do not all fall on the same pairs.
        if self._allowed[kind] < 1 + (kind != "number") * 3 * self._random.random():
            return False
        self._allowed[kind] -= 1
        return True

    def _turns(self, stand_ins: str) -> Iterator[str]:
        """Yields placeholders in turn from any of them on, so that all are learnt."""
        index = self._random.randrange(len(stand_ins))
        while True:
            yield stand_ins[index % len(stand_ins)]
            index += 1

    def _name(self) -> str:
        """Makes up a name of one or two words, from scraps of the corpus's words."""

        def scrap() -> str:
            word = self._random.choice(self._words)
            start = self._random.choice((0, self._random.randrange(len(word) - 1)))
            if self._random.random() < 0.3:  # Rare letters are common in foreign names.
                return self._random.choice(
                    sorted(set("".join(self._random.choices(self._words, k=30))))
                )
            return word[start : start + self._random.randint(2, 4)]

        def word() -> str:
            return "".join(scrap() for _ in range(self._random.randint(2, 4))).capitalize()

        return word() if self._random.random() < 0.8 else f"{word()} {word()}"

    def _number(self, turns: Iterator[str]) -> str:
        if self._random.random() < 0.4:
            return str(self._random.randrange(2, self._random.choice((20, 100, 100))))
        return next(turns)

    def _with_other_numbers(self, source: str, target: str, numbers: list[str]) -> Pair:
        turns = self._turns(NUMBER_PLACEHOLDERS)
        new = {old: self._number(turns) for old in dict.fromkeys(numbers)}
        return (
            _FREE_NUMBER.sub(lambda match: new[match[0]], source),
            _FREE_NUMBER.sub(lambda match: new[match[0]], target),
        )

    def _with_aside(self, source: str, target: str) -> Pair:
        """Puts the same literals before both sides, or at their ends. Any pair can have that."""
        numbers, others = self._turns(NUMBER_PLACEHOLDERS), self._turns(OTHER_PLACEHOLDERS)
        literals = [
            self._number(numbers) if self._random.random() < 0.6 else next(others)
            for _ in range(self._random.choice((1, 1, 1, 2, 2, 3, 4)))
        ]
        aside = self._random.choice((", ", ", ", " ")).join(literals)
        form = self._random.choice(
            (
                "{aside}: {text}{end}",
                "{aside} {text}{end}",
                "{text} {aside}{end}",
                "{text} {aside}{end}",
                "{text}: {aside}{end}",
                "{text} ({aside}){end}",
                "{text}{end} {aside}",
            )
        )

        def written(side: str) -> str:
            text = _LAST_PUNCTUATION.sub("", side)
            return form.format(aside=aside, text=text, end=side[len(text) :])

        return written(source), written(target)


def _shared_names(source: list[str], target: list[str]) -> list[str]:
    """Returns the words with a capital that both sides have equally often, but for a last "s"."""
    return [
        word
        for word in dict.fromkeys(target)
        if word.istitle() and source.count(word) + source.count(f"{word}s") == target.count(word)
    ]


def _replace_words(source: str, target: str, new: dict[str, str]) -> Pair:
    new = {f"{old}s": f"{word}s" for old, word in new.items()} | new
    return (
        _WORD.sub(lambda match: new.get(match[0], match[0]), source),
        _WORD.sub(lambda match: new.get(match[0], match[0]), target),
    )
