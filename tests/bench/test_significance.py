"""The paired test on simulated results, and against closed forms. `pytest -s` prints the rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mtgym.bench.significance import Scored, holm, over_seeds, paired_test, scored
from mtgym.metrics import Bleu

SENTENCES = 100
TRIALS = 1000
BLEU = Bleu()


def statistics(precisions, lengths):
    """With one precision at every order and the right length, BLEU is that precision."""
    rows = np.zeros((*precisions.shape, Bleu.width))
    rows[..., [Bleu.HYPOTHESIS_LENGTH, Bleu.REFERENCE_LENGTH]] = lengths[:, None]
    rows[..., Bleu.TOTALS] = lengths[:, None]
    rows[..., Bleu.MATCHES] = (precisions * lengths)[..., None]
    return rows


def rejected(seed_deviation, *, gain=0.0, control_seeds=3, trials=TRIALS):
    """Each system has its own luck with each sentence, and each of its seeds has some more."""
    rng, count = np.random.default_rng(0), 0
    for _ in range(trials):
        lengths, ease = rng.integers(5, 30, SENTENCES), rng.uniform(0.25, 0.55, SENTENCES)
        systems = []
        for seeds, shift in ((3, gain), (control_seeds, 0)):
            own = ease + rng.normal(0, 0.025, SENTENCES) + shift / 100
            spread = seed_deviation / 100 * (seeds > 1)  # a warm start has no luck of seeds
            by_seed = rng.normal(0, spread, (seeds, 1)) + rng.normal(0, spread, (seeds, SENTENCES))
            systems.append(scored(BLEU, statistics(own + by_seed, lengths)))
        count += paired_test(*systems).p < 0.05
    print(f"{seed_deviation=} {gain=} {control_seeds=}: {count / trials:.1%} of {trials}")
    return count / trials


@pytest.mark.parametrize(("deviation", "control_seeds"), [(0, 3), (0.5, 3), (1, 3), (1, 1)])
def test_a_true_null_is_rejected_at_most_about_one_time_in_twenty(deviation, control_seeds):
    two_standard_errors = 2 * (0.05 * 0.95 / TRIALS) ** 0.5
    assert rejected(deviation, control_seeds=control_seeds) <= 0.05 + two_standard_errors


@pytest.mark.parametrize(("deviation", "gain"), [(0, 1.5), (0.5, 3), (1, 6)])
def test_a_planted_gain_is_found(deviation, gain):
    assert rejected(deviation, gain=gain, trials=200) > 0.8


def test_identical_systems_get_p_1():
    rng = np.random.default_rng(0)
    rows = statistics(rng.uniform(0.1, 0.9, (3, SENTENCES)), rng.integers(5, 30, SENTENCES))
    assert paired_test(scored(BLEU, rows), scored(BLEU, rows.copy())).p == 1
    assert paired_test(scored(BLEU, rows[[0, 0, 0]]), scored(BLEU, rows[:1])).p == 1


def test_without_sentence_noise_it_is_the_paired_t_test():
    a, b = np.array([41.0, 42.5, 41.7]), np.array([40.2, 40.6, 41.1])
    found = paired_test(*(Scored(each, np.full(1000, each.mean()), 500) for each in (a, b)))
    oracle = stats.ttest_rel(a, b)
    assert found.p == pytest.approx(oracle.pvalue)
    assert found.mean + found.margin == pytest.approx(oracle.confidence_interval().high)
    high = stats.ttest_1samp(a, 0).confidence_interval().high
    assert over_seeds(a).margin == pytest.approx(high - a.mean())


def test_without_seed_noise_it_is_the_t_test_over_sentences():
    rng, lengths = np.random.default_rng(1), np.full(400, 10)
    a, b = rng.uniform(0.2, 0.6, (2, 400))
    found = paired_test(*(scored(BLEU, statistics(np.tile(p, (3, 1)), lengths)) for p in (a, b)))
    low, high = stats.ttest_rel(100 * a, 100 * b).confidence_interval()
    assert found.margin == pytest.approx((high - low) / 2, rel=0.07)


def test_one_seed_gives_no_interval():
    rng = np.random.default_rng(0)
    rows = statistics(rng.uniform(0.1, 0.9, (2, SENTENCES)), np.full(SENTENCES, 9))
    found = paired_test(scored(BLEU, rows[:1]), scored(BLEU, rows[1:]))
    assert (found.margin, found.p) == (None, None)


@given(st.lists(st.floats(0, 1), max_size=8), st.sampled_from([0.013, 0.051, 0.31]))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    expected = set()
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] * (len(p_values) - rank) > level:
            break
        expected.add(index)
    assert {i for i, p in enumerate(holm(p_values)) if p <= level} == expected
