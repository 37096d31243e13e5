"""The token ids that the tokenizer, the pipeline, the models and the search agree on."""

from typing import NamedTuple

PAD_ID = 0
UNKNOWN_ID = 1
START_ID = 2
END_ID = 3

# Word dropout leaves these alone.
PROTECTED_IDS = (PAD_ID, START_ID, END_ID)


class Framing(NamedTuple):
    """The special ids around a classifier's text. A pretrained tokenizer has its own."""

    padding: int = PAD_ID
    start: int = START_ID
    end: int = END_ID
    ends_between: int = 1  # How many end ids stand between the sentences of a pair.
    second_type: int = 1  # The type id of a pair's second sentence.

    @property
    def protected_ids(self) -> tuple[int, ...]:
        """The ids that word dropout leaves alone."""
        return self.padding, self.start, self.end


FEWEST_BATCH_TOKENS = 8  # No row of a batch is narrower.
