"""How much of some text a pretrained vocabulary cannot spell."""

import collections
import logging
from collections.abc import Callable, Sequence

import tensorflow as tf

logger = logging.getLogger(__name__)

_MOST_TEXTS, _MOST_SHOWN = 5000, 12


def report_unspelt(
    texts: Sequence[str], tokenize: Callable, unknown_id: int | None, noun: str, effect: str
) -> None:
    """Warns of the share of a sample of texts that have an unknown id, and of its causes."""

    def unknown_in(given: Sequence[str]) -> list[int]:
        rows = tokenize(tf.constant(given, tf.string)).to_list()
        return [row.count(unknown_id) for row in rows]

    texts = texts[:: 1 + len(texts) // _MOST_TEXTS]
    affected = [text for text, count in zip(texts, unknown_in(texts), strict=True) if count]
    if not affected:
        return
    common = [c for c, _ in collections.Counter("".join(affected)).most_common() if c.isprintable()]
    causes = [c for c, count in zip(common, unknown_in(common), strict=True) if count]
    logger.warning(
        "The model's vocabulary cannot spell part of %.1f%% of the %s%s. %s",
        100 * len(affected) / len(texts),
        noun,
        f", such as {' '.join(causes[:_MOST_SHOWN])}" if causes else "",
        effect,
    )
