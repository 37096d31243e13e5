import numpy as np
import pytest
import support
import tensorflow as tf

import keras_unidrop as ud
from keras_unidrop.decoding.search import Sampling, draw

PROBABILITIES = np.array([0.1, 0.4, 0.0, 0.2, 0.3])


@pytest.mark.parametrize(
    ("how", "weights"),
    [
        (Sampling(1.0, 99, 1.0), PROBABILITIES),
        (Sampling(0.5, 99, 1.0), PROBABILITIES**2),
        (Sampling(1.0, 3, 1.0), [0, 4, 0, 2, 3]),
        (Sampling(1.0, 99, 0.6), [0, 4, 0, 0, 3]),
        (Sampling(1.0, 2, 0.5), [0, 1, 0, 0, 0]),
        (Sampling(1e-30, 99, 1.0), [0, 1, 0, 0, 0]),
        (Sampling(1e30, 99, 1.0), [1, 1, 0, 1, 1]),
    ],
)
def test_each_token_gets_its_share_of_evenly_spread_numbers(how, weights):
    logits = tf.math.log(tf.constant([PROBABILITIES] * 1000, tf.float32))
    tokens = draw(logits, tf.range(1000.0) / 1000, how)
    shares = np.bincount(tokens, minlength=5) / 1000
    np.testing.assert_allclose(shares, np.divide(weights, np.sum(weights)), atol=0.002)


def test_the_narrowest_choice_is_greedy_search(overfitted):
    texts = [*support.SOURCES, "", "unbekannte wörter"]
    for how in ({"top_k": 1}, {"top_p": 1e-9}, {"temperature": 1e-300}):
        assert overfitted.sample(texts, **how) == overfitted.translate(texts, beam_size=1)


def test_a_draw_depends_on_the_seed_and_the_lines_place_alone(overfitted, run_folder):
    texts, hot = ["der hund schläft"] * 6, {"temperature": 3.0}
    found = overfitted.sample(texts, seed=1, **hot)
    assert len(set(found)) == 6 and all(found)
    assert overfitted.sample(["", "ja " * 40, *texts[2:4]], seed=1, **hot)[2:] == found[2:4]
    assert overfitted.sample(texts, seed=2, **hot) != found
    assert overfitted.sample(texts, **hot) != overfitted.sample(texts, **hot)
    in_parts = overfitted._sampler(seed=1, **hot)  # As lines come in on the command line.
    assert in_parts(texts[:1]) + in_parts(texts[1:]) == found
    flags = "--sample", "--seed", 1, "--temperature", 3
    out = support.command("translate", run_folder, *flags, stdin="\n".join(texts).encode())[1]
    assert out.split("\n")[:-1] == found


@pytest.mark.parametrize("name", ["temperature", "top_k", "top_p"])
def test_zero_is_refused(overfitted, name):
    with pytest.raises(ud.errors.InputError, match=f"`{name}` must be"):
        overfitted.sample(["welt"], **{name: 0})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed", 0], "--seed needs --sample"),
        (["--sample", "--n-best", 2], "--n-best is for beam search"),
        (["--n-best", 1000000], "`--n-best` must be an integer of at most 256"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(flags, message):
    status, _, err = support.command("translate", "model", *flags)
    assert status and message in err
