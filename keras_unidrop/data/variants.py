"""Variants of a corpus's pairs, which teach a translator what the corpus seldom holds.

They show it how to place numbers, names and tags, and how to read text that the splitter does not
mend: several sentences, no final stop, small letters and single words. They are plain text, and are
hidden like any other pair afterwards.
"""

import random
import re
from collections.abc import Callable, Mapping, Sequence

from keras_unidrop.data.lexicon import WORD

Pair = tuple[str, str]
Span = tuple[int, int]

_LONGEST_VARIED = 1000  # Characters.
_LONGEST_JOINED = 200
_TRIES = 3  # For each variant that is wanted, as not every pair suits every kind.
_ALSO_RESTYLED = 0.15  # The share of the variants that also lose their stop, or their capitals.

_NUMBER = re.compile(r"(?<![\w.,:$€£-])[0-9]+(?:[.,][0-9]+)*(?![.,:]?\w)")
_HAS_DIGIT = re.compile(rb"[0-9]")
_STOP = re.compile(r"(?<![\W_])[.!?。！？]$")
_ASIDES = (
    "{aside}: {text}{end}",
    "{aside} {text}{end}",
    "{text} {aside}{end}",
    "{text}: {aside}{end}",
    "{text} ({aside}){end}",
    "{text}{end} {aside}",
    "<a>{text}</a> {aside}{end}",
    "{text} <a>{aside}</a>{end}",
)


def make_variants(
    sources: Sequence[bytes], targets: Sequence[bytes], lexicon: Mapping[str, str], seed: int
) -> list[Pair]:
    """Returns about a third as many new pairs. It only looks at the tidy pairs that it draws."""
    writer = _Writer(sources, targets, lexicon, random.Random(seed))
    kinds = (
        (writer.made_up_name, 0.07),
        (writer.word_as_literal, 0.035),
        (writer.other_numbers, 0.02),
        (writer.literal_before_word, 0.035),
        (writer.tags, 0.035),
        (writer.aside, 0.01),
        (writer.small_letters, 0.04),
        (writer.no_stop, 0.035),
        (writer.joined, 0.02),
        (writer.single_word, 0.025),
    )
    return [pair for kind, share in kinds for pair in writer.several(kind, share * len(sources))]


class _Writer:
    """Each public method but `several` makes one kind of variant of a pair, or returns `None`."""

    def __init__(
        self,
        sources: Sequence[bytes],
        targets: Sequence[bytes],
        lexicon: Mapping[str, str],
        generator: random.Random,
    ) -> None:
        self._sides = sources, targets
        self._lexicon = lexicon
        self._target_words = set(lexicon.values())
        self._random = generator
        self._entries = [entry for entry in lexicon.items() if min(map(len, entry)) > 2]
        self._with_digits = [row for row, text in enumerate(sources) if _HAS_DIGIT.search(text)]
        some = " ".join(side for _ in range(100) for side in self._draw())
        self._words = [word.lower() for word in WORD.findall(some) if word.isalpha() and word[2:]]
        self._letters = sorted(set("".join(self._words)))

    def several(self, kind: Callable[[str, str], Pair | None], count: float) -> list[Pair]:
        """Returns up to `count` variants of random pairs."""
        wanted, found = int(count + self._random.random()), []
        for _ in range(_TRIES * wanted):
            pair = self._draw()
            if all(0 < len(side) <= _LONGEST_VARIED for side in pair) and (new := kind(*pair)):
                for restyle in (self.no_stop, self.small_letters):
                    new = (self._random.random() < _ALSO_RESTYLED and restyle(*new)) or new
                found.append(new)
                if len(found) == wanted:
                    break
        return found

    def _draw(self, rows: Sequence[int] = ()) -> Pair:
        row = self._random.choice(rows or range(len(self._sides[0])))
        return self._sides[0][row].decode(), self._sides[1][row].decode()

    def _aligned(self, source: str, target: str) -> list[tuple[Span, Span]]:
        """Returns the places of the words that translate each other, in the source's order."""
        places: dict[str, Span | None] = {}
        for match in WORD.finditer(target):
            places[match[0]] = None if match[0] in places else match.span()
        return [
            (match.span(), place)
            for match in WORD.finditer(source)
            if (place := places.pop(self._lexicon.get(match[0], match[0]), None))
        ]

    def _number(self) -> str:
        draw = self._random.randrange
        return str(draw(2, draw(10, 101)) if self._random.random() < 0.3 else draw(100, 10**5))

    def _literal(self, number_share: float) -> str:
        is_number = self._random.random() < number_share
        return self._number() if is_number else f"{{{self._random.randrange(1000)}}}"

    def _name(self) -> str:
        """Makes up a name of one or two words, from scraps of the corpus's words."""

        def scrap() -> str:
            if self._random.random() < 0.3:  # Rare letters are common in foreign names.
                return self._random.choice(self._letters)
            word = self._random.choice(self._words)
            start = self._random.choice((0, self._random.randrange(len(word) - 1)))
            return word[start : start + self._random.randint(2, 4)]

        def word() -> str:
            return "".join(scrap() for _ in range(self._random.randint(2, 4))).capitalize()

        return word() if self._random.random() < 0.8 else f"{word()} {word()}"

    def made_up_name(self, source: str, target: str) -> Pair | None:
        names = _shared_names(source, target) if self._words else []
        return _renamed(source, target, {name: self._name() for name in names}) if names else None

    def word_as_literal(self, source: str, target: str) -> Pair | None:
        """Replaces names if there are any, or else long words, as those are seldom grammar."""
        if (names := _shared_names(source, target)) and self._random.random() < 0.8:
            return _renamed(source, target, {name: self._literal(0) for name in names})
        words = [spans for spans in self._aligned(source, target) if _is_long(*spans)]
        chosen = self._some(words)
        return _edited(source, target, [(spans, self._literal(0.2)) for spans in chosen])

    def other_numbers(self, *_: str) -> Pair | None:
        source, target = self._draw(self._with_digits)  # Few pairs have one.
        numbers = [[_digits(n) for n in _NUMBER.findall(side)] for side in (source, target)]
        if not numbers[0] or sorted(numbers[0]) != sorted(numbers[1]):
            return None
        new = {old: self._literal(0.8) for old in numbers[0]}
        source, target = (_NUMBER.sub(lambda m: new[_digits(m[0])], s) for s in (source, target))
        return source, target

    def literal_before_word(self, source: str, target: str) -> Pair | None:
        chosen = self._some(self._aligned(source, target))
        edits = [(_starts(spans), f"{self._literal(0.6)} ") for spans in chosen]
        return _edited(source, target, edits)

    def tags(self, source: str, target: str) -> Pair | None:
        """Puts elements around words or phrases, or a tag without an end before a word."""
        words, edits = self._aligned(source, target), []
        for number, spans in enumerate(self._some(words)):
            if number == 0 and self._random.random() < 0.4:
                spans = _phrase(spans, self._random.choice(words))
                edits += [(_starts(spans), "<a>"), (_ends(spans), "</a>")]
                break
            if self._random.random() < 0.1:
                edits.append((_starts(spans), f"<t{number}/>"))
            else:
                edits += [(_starts(spans), f"<t{number}>"), (_ends(spans), f"</t{number}>")]
        pair = _edited(source, target, edits)
        if pair and self._random.random() < 0.15:
            return f"<p>{pair[0]}</p>", f"<p>{pair[1]}</p>"
        return pair

    def _some(self, items: list) -> list:
        return self._random.sample(items, min(len(items), self._random.choice((1, 1, 1, 2, 2, 3))))

    def aside(self, source: str, target: str) -> Pair:
        """Puts the same literals before both sides, or at their ends. That needs no lexicon."""
        aside = ", ".join(self._literal(0.6) for _ in range(self._random.choice((1, 1, 1, 2, 3))))
        form = self._random.choice(_ASIDES)

        def written(side: str) -> str:
            text = _STOP.sub("", side)
            return form.format(aside=aside, text=text, end=side[len(text) :])

        return written(source), written(target)

    def small_letters(self, source: str, target: str) -> Pair | None:
        # A sentence in capitals reaches the model in small letters, with "ss" for "ß".
        ways = source[0].lower() + source[1:], source.lower(), source.upper().lower()
        return (self._random.choice(ways), target) if source != source.lower() else None

    def no_stop(self, source: str, target: str) -> Pair | None:
        has_stops = _STOP.search(source[-2:]) and _STOP.search(target[-2:])
        return (source[:-1], target[:-1]) if has_stops else None

    def joined(self, *first: str) -> Pair | None:
        """Joins two or three pairs, each of which may lack its stop or its first capital."""
        pairs = [first, *(self._draw() for _ in range(self._random.choice((1, 1, 2))))]
        if not all(map(all, pairs)) or sum(len(source) for source, _ in pairs) > _LONGEST_JOINED:
            return None
        if between := self._random.choice(("", "", " ", ", ", " 🙂 ")):
            pairs = [self.no_stop(*pair) or pair for pair in pairs[:-1]] + pairs[-1:]
        sources, targets = zip(*pairs, strict=True)
        if between == ", " or self._random.random() < 0.4:
            sources = sources[0], *(source[0].lower() + source[1:] for source in sources[1:])
        if between == ", ":
            targets = targets[0], *map(self._inside_a_sentence, targets[1:])
        return (between or " ").join(sources), (between or " ").join(targets)

    def _inside_a_sentence(self, target: str) -> str:
        """Takes the first word's capital away, if the lexicon has that word without one."""
        lowered = target[0].lower() + target[1:]
        return lowered if re.split(r"\W", lowered)[0] in self._target_words else target

    def single_word(self, *_: str) -> Pair | None:
        return self._random.choice(self._entries) if self._entries else None


def _digits(number: str) -> str:
    return re.sub("[.,]", "", number)


def _is_long(*spans: Span) -> bool:
    return all(end - start > 3 for start, end in spans)


def _starts(spans: Sequence[Span]) -> list[Span]:
    return [(start, start) for start, _ in spans]


def _ends(spans: Sequence[Span]) -> list[Span]:
    return [(end, end) for _, end in spans]


def _phrase(word: Sequence[Span], other: Sequence[Span]) -> tuple[Span, Span]:
    """Returns both sides' stretch over two words, or the first word if their orders differ."""
    if (word[0] < other[0]) != (word[1] < other[1]):
        other = word
    source, target = ((min(*a, *b), max(*a, *b)) for a, b in zip(word, other, strict=True))
    return source, target


def _edited(source: str, target: str, edits: Sequence[tuple[Sequence[Span], str]]) -> Pair | None:
    """Each edit has a span for each side, and the text that replaces both."""
    sides = [source, target]
    for index in (0, 1):
        for (start, end), new in sorted(
            ((spans[index], new) for spans, new in edits), reverse=True
        ):
            sides[index] = sides[index][:start] + new + sides[index][end:]
    return (sides[0], sides[1]) if edits else None


_NAME = re.compile(r"[^\W\d_]{3,}")


def _shared_names(source: str, target: str) -> list[str]:
    """Returns the words with a capital that both sides have equally often, but for a last "s"."""
    words = _NAME.findall(target)
    if not (names := [word for word in words if word.istitle() and word in source]):
        return []
    others = _NAME.findall(source)
    return [
        name
        for name in dict.fromkeys(names)
        if others.count(name) + others.count(f"{name}s") == words.count(name)
    ]


def _renamed(source: str, target: str, new: dict[str, str]) -> Pair:
    # A placeholder takes no genitive "s".
    new = {f"{old}s": word + "s" * word[-1].isalpha() for old, word in new.items()} | new
    source, target = (_NAME.sub(lambda m: new.get(m[0], m[0]), side) for side in (source, target))
    return source, target
