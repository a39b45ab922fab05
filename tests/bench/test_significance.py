"""The crossed test on simulated results, and against closed forms. `pytest -s` prints the rates."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mtgym.bench import load_results
from mtgym.bench.results.significance import (
    Estimate,
    Scored,
    contributions,
    crossed_test,
    holm,
    over_seeds,
    scored,
)
from mtgym.metrics import Bleu

# a, b and c of a difference between two agents, in BLEU squared, as in the stored results.
TRACKS = {
    "bundled feedback": (0, 18, 348),
    "bundled polish": (0.04, 32, 170),
    "Multi30k feedback": (0.21, 24, 113),
    "Multi30k polish": (0, 21, 86),
}
BLEU = Bleu()


def simulated(rng, track, seeds, sentences, gain=0.0):
    """One system, drawn as what `scored` keeps of it, which is far quicker than S · N values."""
    a, b, c = (each / 2 for each in TRACKS[track])
    by_sentence = rng.normal(gain, (b + c / seeds) ** 0.5, sentences)
    luck, on_sentences = rng.normal(0, [[a**0.5], [(c / sentences) ** 0.5]], (2, seeds))
    scores = by_sentence.mean() + luck + on_sentences - on_sentences.mean()
    df = (seeds - 1) * (sentences - 1)
    return Scored(scores, by_sentence + luck.mean(), c * rng.chisquare(df) / df)


def rejected(track, seeds, sentences, gain, trials):
    rng, shape = np.random.default_rng(0), (track, seeds, sentences)
    found = [
        crossed_test(simulated(rng, *shape, gain), simulated(rng, *shape)) for _ in range(trials)
    ]
    share = np.mean([each.p < 0.05 for each in found])
    print(f"{track}, {seeds=}, {sentences=}, {gain=}: {share:.1%} of {trials}")
    return share, found


@pytest.mark.parametrize("track", TRACKS)
@pytest.mark.parametrize(("seeds", "sentences"), [(3, 1000), (5, 3500)])
def test_a_true_null_is_rejected_about_one_time_in_twenty(track, seeds, sentences):
    assert 0.03 <= rejected(track, seeds, sentences, 0.0, 3000)[0] <= 0.06


def tuned(rng, luck, sentences=50):
    """Five seeds, each of which keeps the best on dev of its own three tries."""
    tries = luck(rng, (5, 3))
    kept = tries[range(5), (tries + rng.normal(0, 0.3, tries.shape)).argmax(axis=1)]
    return scored(kept[:, None] + rng.normal(0, 2, (5, sentences)))


@pytest.mark.parametrize(
    "luck",
    [
        lambda rng, shape: rng.normal(0, 1, shape),
        lambda rng, shape: rng.standard_cauchy(shape),
        lambda rng, shape: rng.normal(0, 0.3, shape) - 40 * (rng.random(shape) < 0.5),
        lambda rng, shape: rng.normal(0, 0.3, shape) + 40 * (rng.random(shape) < 0.2),
    ],
    ids=["normal", "heavy tails", "a seed in eight collapses", "half the seeds take off"],
)
def test_one_agent_that_is_tuned_twice_is_seldom_called_different(luck):
    rng = np.random.default_rng(0)
    found = [crossed_test(tuned(rng, luck), tuned(rng, luck)).p < 0.05 for _ in range(2000)]
    print(f"called different in {np.mean(found):.1%}")
    assert np.mean(found) <= 0.065


def test_half_a_point_is_found_on_a_large_test_set_as_often_as_the_report_says():
    share, found = rejected("bundled feedback", 5, 3500, 0.5, 1000)
    assert share >= 0.8
    claimed = float(np.median([each.spread.detectable() for each in found]))
    assert rejected("bundled feedback", 5, 3500, claimed, 1000)[0] == pytest.approx(0.8, abs=0.05)
    spread = found[0].spread
    needed = spread.seeds_for(0.4)
    assert spread.detectable(needed) <= 0.4 < spread.detectable(needed - 1)


def test_the_interaction_is_what_seed_and_sentence_leave():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 3, (4, 1)) + rng.normal(0, 9, 5000) + rng.normal(0, 2, (4, 5000))
    assert scored(values).interaction == pytest.approx(4, rel=0.03)


def test_contributions_have_the_corpus_score_as_mean_and_the_bootstraps_variance():
    (task,) = load_results(Path(__file__).parents[1] / "fixtures/baselines-study-format-1").tasks
    rows = task.statistics(task.rows[0].runs[0], "test", "greedy", "last", "bleu")
    values, count = contributions(BLEU, rows), len(rows)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 2000)
    assert values.mean() == pytest.approx(BLEU.score(rows.sum(axis=0)))
    assert stats.sem(values) == pytest.approx(BLEU.score(draws @ rows).std(), rel=0.05)


def test_identical_systems_get_p_1():
    values = np.random.default_rng(0).uniform(10, 90, (3, 100))
    assert crossed_test(scored(values), scored(values.copy())).p == 1
    assert crossed_test(scored(values[[0, 0, 0]]), scored(values[:1], is_fixed=True)).p == 1


def test_without_sentence_noise_it_is_welchs_test():
    a, b = np.array([41.0, 42.5, 41.7]), np.array([40.2, 40.6, 41.1, 40.4])
    found = crossed_test(*(scored(np.tile(each[:, None], 500)) for each in (a, b)))
    oracle = stats.ttest_ind(a, b, equal_var=False)
    assert found.p == pytest.approx(oracle.pvalue)
    assert found.mean + found.margin == pytest.approx(oracle.confidence_interval().high)
    high = stats.ttest_1samp(a, 0).confidence_interval().high
    assert over_seeds(a).margin == pytest.approx(high - a.mean())


def test_without_seed_noise_it_is_the_paired_t_test_over_sentences():
    a, b = np.random.default_rng(1).uniform(20, 60, (2, 400))
    found = crossed_test(*(scored(np.tile(each, (3, 1))) for each in (a, b)))
    assert found.p == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_one_seed_gives_no_interval():
    values = np.random.default_rng(0).uniform(10, 90, (2, 100))
    found = crossed_test(scored(values[:1]), scored(values[1:], is_fixed=True))
    assert (found.margin, found.p) == (None, None)


@given(st.lists(st.floats(0, 1), max_size=8), st.sampled_from([0.013, 0.051, 0.31]))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    expected = set()
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] * (len(p_values) - rank) > level:
            break
        expected.add(index)
    tests = holm([Estimate(0, 0, p) for p in p_values])
    assert {i for i, test in enumerate(tests) if test.holm <= level} == expected
