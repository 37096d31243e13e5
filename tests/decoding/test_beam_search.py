"""The search, on toy models whose right answers are known."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_unidrop.decoding.search import _top_k, beam_search

END, A, B, C, SIZE = 3, 4, 5, 6, 7


def search(model, max_lengths, beam_size, alpha=1.0, **options):
    """`model(sentence, prefix)` gives the next log-probabilities. Returns [(ids, score)] lists."""

    def step(ids, position, prefixes, sentences):
        prefixes = tf.concat([prefixes, tf.reshape(ids, [-1, 1, 1])], 1)
        owners = np.repeat(sentences, beam_size)
        rows = zip(owners, prefixes.numpy()[:, 1:, 0].tolist(), strict=True)
        logits = np.array([model(owner, tuple(prefix)) for owner, prefix in rows], "float32")
        return tf.reshape(logits, [-1, beam_size, SIZE]), prefixes

    count = len(max_lengths)
    state = tf.zeros([count, 0, 1], tf.int32)
    beams = beam_search(step, state, tf.range(count), max_lengths, beam_size, alpha, **options)
    return [
        [(tuple(i for i in ids if i), s) for ids, s in zip(*row, strict=True) if np.isfinite(s)]
        for row in zip(beams.ids.numpy().tolist(), beams.scores.numpy(), strict=True)
    ]


def choices(**probabilities):
    """Log-probabilities. What is left over goes to the unknown id, which the search never takes."""
    row = np.zeros(SIZE)
    for name, probability in probabilities.items():
        row[globals()[name]] = probability
    row[1] = max(0, 1 - row.sum())
    with np.errstate(divide="ignore"):
        return np.log(row)


def random_model(seed):
    def model(sentence, prefix):
        logits = 2 * np.random.default_rng([seed, sentence, len(prefix), *prefix]).normal(size=SIZE)
        return logits - np.log(np.exp(logits).sum())

    return model


def test_the_length_penalty_decides_between_a_short_and_a_long_hypothesis():
    def model(sentence, prefix):
        if not prefix:
            return choices(A=np.exp(-1.0), B=np.exp(-1.6))
        return choices(END=1) if prefix in [(A,), (B, B, B)] else choices(B=1)

    short, long = (A, END), (B, B, B, END)
    assert search(model, [9], 2, alpha=0.0)[0] == [
        (short, pytest.approx(-1)),
        (long, pytest.approx(-1.6)),
    ]
    assert search(model, [9], 2, alpha=1.0)[0] == [
        (long, pytest.approx(-0.4)),
        (short, pytest.approx(-0.5)),
    ]


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_a_beam_of_one_is_greedy(seed):
    model, greedy = random_model(seed), ()
    while END not in greedy:
        allowed = [END] if len(greedy) == 6 else [A, B, C, END] if greedy else [A, B, C]
        greedy += (max(allowed, key=model(0, greedy).__getitem__),)
    assert search(model, [6], 1)[0][0][0] == greedy


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([0.0, 0.6, 1.0]))
def test_a_wide_beam_is_exhaustive(seed, alpha):
    model = random_model(seed)
    for sentence, (found, limit) in enumerate(
        zip(search(model, [3, 2], 39, alpha), [3, 2], strict=True)
    ):
        every = [
            (*ids, END) for n in range(limit) for ids in itertools.product([A, B, C], repeat=n + 1)
        ]
        scores = {
            ids: sum(model(sentence, ids[:i])[t] for i, t in enumerate(ids)) / len(ids) ** alpha
            for ids in every
        }
        assert dict(found) == pytest.approx(scores, abs=1e-4)
        assert found[0][0] == max(scores, key=scores.get)
        assert len(found) == len(every)


def test_sentences_that_retire_at_different_times_get_their_own_results():
    model, limits = random_model(1), [1, 7, 3, 5]
    together = search(model, limits, 3)
    for sentence, limit in enumerate(limits):
        (alone,) = search(lambda _, p, s=sentence: model(s, p), [limit], 3)
        assert dict(alone) == pytest.approx(dict(together[sentence]), abs=1e-5)


def test_a_model_that_favours_the_end_still_emits_a_visible_token():
    def model(sentence, prefix):
        return choices(END=0.9, A=0.06, B=0.04)

    assert search(model, [5], 1)[0][0][0] == (A, END)
    assert all(B in ids for ids, _ in search(model, [5], 4, blank_ids=[A])[0][:1])


def test_a_model_that_never_ends_gives_its_best_text_at_each_sentences_own_cap():
    found = search(lambda sentence, prefix: choices(A=0.3, B=0.7), [2, 5], 3)
    assert [ranked[0][0] for ranked in found] == [(B, B, END), (B, B, B, B, B, END)]
    assert all(len({ids for ids, _ in ranked}) == 3 for ranked in found)


@settings(max_examples=30)
@given(st.integers(250, 700), st.integers(1, 40), st.sampled_from([0, 0.5, 0.99]), st.integers(0))
def test_the_best_tokens_of_a_large_vocabulary_are_found(size, count, impossible, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(2, 3, size)).round(1).astype("float32")  # With ties.
    values[generator.random(values.shape) < impossible] = -np.inf
    best, tokens = (each.numpy() for each in _top_k(tf.constant(values), tf.constant(count)))
    np.testing.assert_array_equal(best, -np.sort(-values)[..., :count])
    possible = np.isfinite(best)
    np.testing.assert_array_equal(np.take_along_axis(values, tokens, -1)[possible], best[possible])
    assert len(set(tokens[0, 0][possible[0, 0]])) == possible[0, 0].sum()
