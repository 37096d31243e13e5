"""The special token ids. A tokenizer has them, and the pipeline and the search take its."""

from typing import NamedTuple


class SpecialIds(NamedTuple):
    """A vocabulary's special ids. The start id may be the padding id, as in Marian and T5."""

    padding: int
    start: int
    end: int
    unknown: int


OUR_IDS = SpecialIds(padding=0, start=2, end=3, unknown=1)  # Those of a tokenizer that we train.

# The defaults of what is given no tokenizer: its padding, and what word dropout leaves alone.
PAD_ID = OUR_IDS.padding
PROTECTED_IDS = OUR_IDS[:3]


class Framing(NamedTuple):
    """How a classifier's text, or a pair, is laid out between special ids."""

    padding: int
    start: int
    end: int
    ends_between: int = 1  # How many end ids stand between the sentences of a pair.
    second_type: int = 1  # The type id of a pair's second sentence.
    other_protected: tuple[int, ...] = ()  # A translator's prompt.

    @property
    def protected_ids(self) -> tuple[int, ...]:
        """The ids that word dropout leaves alone."""
        return self.padding, self.start, self.end, *self.other_protected


class Prompt(NamedTuple):
    """What a pretrained translator wants around a sentence, beside its start and its end id.

    Attributes:
        source: The ids before each source: a language's, or words that name the task.
        target: An id that each translation starts with, which the model does not choose.
        language_is_last: Whether the first id of `source` stands behind the end id instead.
        banned: The ids that no translation may have.
    """

    source: tuple[int, ...] = ()
    target: int | None = None
    language_is_last: bool = False
    banned: tuple[int, ...] = ()


FEWEST_BATCH_TOKENS = 8  # No row of a batch is narrower.
