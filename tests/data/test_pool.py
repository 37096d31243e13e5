import random

from hypothesis import given
from hypothesis import strategies as st

from keras_unidrop.data.holdout import text_key
from keras_unidrop.data.pool import sample_pool

FILLERS = [(f"text {number}",) for number in range(12)]


@given(st.lists(st.text("aAb ", max_size=4)), st.integers(1, 30), st.integers(0, 9))
def test_a_sample_is_distinct_bounded_and_the_same_in_any_order(texts, most, seed):
    rows = FILLERS + [(text.strip(),) for text in texts]
    sample = sample_pool(iter(rows), most, "pool", set())
    distinct = {text_key(text) for (text,) in rows} - {""}
    assert len({text_key(text) for (text,) in sample}) == len(sample) == min(most, len(distinct))
    assert sample == sample_pool(random.Random(seed).sample(rows, len(rows)), most, "pool", set())
    assert sample == sample_pool(rows, most + 5, "pool", set())[:most]


def test_long_texts_make_the_sample_smaller(monkeypatch):
    monkeypatch.setattr("keras_unidrop.data.pool._MOST_CHARACTERS", 100)
    rows = [(f"text {number:02}",) for number in range(50)]
    sample = sample_pool(rows, 40, "pool", set())
    assert len(sample) == 100 // 7 and sample == sample_pool(rows[::-1], 40, "pool", set())
