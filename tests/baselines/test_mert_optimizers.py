"""The inner loops of the log-linear methods, on pools small enough to check by other means."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
import sacrebleu
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import kendalltau

from mtgym.rewards import make_reward
from mtgym_baselines.mert.line_search import directions, maximize
from mtgym_baselines.mert.objective import Objective, expected_error
from mtgym_baselines.mert.pool import Pool
from mtgym_baselines.mert.sweep import sweep
from mtgym_baselines.mira import Mira, hope_fear_loss, mira_epoch
from mtgym_baselines.mrt_linear import LinearMinimumRisk
from mtgym_baselines.pro import PairwiseRanking, ranking_loss, sample_pairs

REFERENCE = "the cat sat on the mat"
TEXTS = [REFERENCE, "the cat sat on a mat", "a cat sat on the big mat", "the the", "on the mat", ""]
BLEU, MEAN = Objective(make_reward("bleu")), Objective(make_reward(lambda s, h, r: float(h)))
CORPUS_SCORES = {
    "bleu": lambda texts, references: sacrebleu.corpus_bleu(texts, references).score / 100,
    "chrf": lambda texts, references: sacrebleu.corpus_chrf(texts, references).score / 100,
    "ter": lambda texts, references: 1 - sacrebleu.corpus_ter(texts, references).score / 100,
}


def pool_of(lists, objective=BLEU):
    """From lists of (features, text)."""
    numbers = np.array([number for number, entries in enumerate(lists) for _ in entries])
    features, texts = zip(*(entry for entries in lists for entry in entries), strict=True)
    statistics = objective.statistics(texts, texts, [[REFERENCE]] * len(texts))
    return Pool.pack(numbers, np.arange(len(texts)), np.array(features, float), statistics)


def corpus_score(texts, metric="bleu"):
    return CORPUS_SCORES[metric](texts, [[REFERENCE] * len(texts)])


def lists_of(features):
    small = st.tuples(*[st.integers(-2, 2)] * features)  # so that ties of every kind are common
    entries = st.lists(st.tuples(small, st.sampled_from(TEXTS)), min_size=1, max_size=6)
    return st.lists(entries, min_size=1, max_size=4)


PARALLEL = [[((0, 1), TEXTS[0]), ((1, 1), TEXTS[3]), ((0, 0), TEXTS[1])]]
DUPLICATES = [[((0, 1), TEXTS[3]), ((0, 1), TEXTS[0]), ((0, 0), TEXTS[1])]]
THROUGH_ONE_POINT = [[((1, -1), TEXTS[3]), ((0, 0), TEXTS[0]), ((-1, 1), TEXTS[4])]]
# One list gains at a = 1/3 and the other loses: no step gets both references.
COINCIDENT = [[((0, -1), TEXTS[3]), ((-1, 2), TEXTS[0])], [((2, -2), TEXTS[0]), ((1, 1), TEXTS[3])]]


@settings(max_examples=150)
@given(lists_of(2), st.sampled_from(sorted(CORPUS_SCORES)), st.sampled_from([1, 0.1, 1 / 3]))
@example(PARALLEL, "bleu", 0.1)
@example(DUPLICATES, "bleu", 1)
@example(THROUGH_ONE_POINT, "bleu", 0.1)
@example(COINCIDENT, "bleu", 0.1)
def test_the_sweep_equals_brute_force_over_all_intervals(lists, metric, unit):
    """Features are an intercept and a slope. A unit that floats cannot hold adds rounding."""

    def chosen(a):
        return [max(entries, key=lambda e: e[0][0] + a * e[0][1]) for entries in lists]

    crossings = sorted(
        {
            Fraction(b - c, n - m)
            for entries in lists
            for ((b, m), _), ((c, n), _) in combinations(entries, 2)
            if m != n
        }
    )
    probes = [(low + high) / 2 for low, high in pairwise([-9, *crossings, 9])]
    choices = [chosen(a) for a in probes]
    changes = [a for a, (x, y) in zip(crossings, pairwise(choices), strict=True) if x != y]
    exact = [corpus_score([text for _, text in each], metric) for each in choices]

    objective = Objective(make_reward(metric))
    line = sweep(pool_of(lists, objective), objective, np.array([unit, 0.0]), np.array([0.0, unit]))
    assert line.breakpoints.tolist() == pytest.approx([float(a) for a in changes])
    assert line.values[line.breakpoints.searchsorted(np.array(probes, float))] == pytest.approx(
        exact
    )
    reached = [text for _, text in chosen(Fraction(line.best_step()))]
    assert corpus_score(reached, metric) == pytest.approx(max(exact))


def test_slopes_that_differ_by_rounding_are_parallel():
    pool = pool_of([[((1, 0, 0, 1), TEXTS[3]), ((0, 1, 1, 0), TEXTS[0])]])
    line = sweep(pool, BLEU, np.array([1.0, 0, 0, 0]), np.array([0, 0.1, 0.2, 0.3]))
    assert not len(line.breakpoints)


@settings(max_examples=40)
@given(lists_of(3), st.integers(0, 99))
def test_reranking_with_the_returned_weights_gives_the_returned_score(lists, seed):
    pool, start = pool_of(lists), np.array([1.0, 0, 0])
    best = maximize(pool, BLEU, start, np.random.default_rng(seed), restarts=1)

    def reranked(weights):
        tops = [max(entries, key=lambda e: sum(e[0] * weights)) for entries in lists]
        return corpus_score([text for _, text in tops])

    assert reranked(best.weights) == pytest.approx(best.value)
    assert best.value >= reranked(start) - 1e-9
    assert np.abs(best.weights).sum() == pytest.approx(1)


def planted(seed, lists=60, size=12):
    """A pool whose rewards are a linear function of features in very different units."""
    rng, units = np.random.default_rng(seed), np.array([10, 1, 0.1, 1])
    truth = np.array([-0.1, 0.2, 0.1, 0.0]) / units
    features = rng.standard_normal((lists, size, 4)) * units
    return pool_of([[(f, str(f @ truth)) for f in each] for each in features], MEAN), truth


def test_directions_are_the_risks_gradient_then_one_hot_then_random():
    (pool, _), weights = planted(0), np.array([1.0, 0, 0, 0])
    errors = MEAN.errors(pool, weights)
    first, second = (
        np.array(list(directions(pool, MEAN, weights, np.random.default_rng(s)))) for s in (0, 1)
    )
    risks = [expected_error(weights + a * first[0], pool, errors, 0.3)[0] for a in (0, 1e-3)]
    assert risks[1] < risks[0]
    np.testing.assert_array_equal(first[3:7], np.eye(4))
    assert first.shape == (11, 4) and (first[7:] != second[7:]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "method", [PairwiseRanking(), Mira(), LinearMinimumRisk()], ids=lambda m: type(m).__name__
)
def test_a_planted_ranking_is_recovered_from_a_wrong_start(method, seed):
    (pool, truth), rng = planted(seed), np.random.default_rng(seed)
    weights = np.array([1.0, 0, 0, 0])
    assert kendalltau(pool.features @ weights, pool.features @ truth).statistic < 0
    for round_ in range(8):
        weights, before, after = method.fit(pool, MEAN, weights, rng)
        assert round_ or after < before
    assert kendalltau(pool.features @ weights, pool.features @ truth).statistic > 0.9


@pytest.mark.parametrize("temperature", [2.0, 0.1])
def test_the_risk_is_its_formula_and_its_gradient_equals_finite_differences(temperature):
    (pool, _), weights = planted(0, 5, 4), np.array([0.1, -1, 3, 0.5])
    errors, features = MEAN.errors(pool, weights), pool.features.reshape(5, 4, 4)

    def formula(w):
        spread = np.sqrt(features.var(axis=1).mean(axis=0))
        q = softmax(features @ w / np.linalg.norm(w * spread) / temperature, axis=1)
        return (q.ravel() * errors).sum() / 5

    risk, gradient = expected_error(weights, pool, errors, temperature)
    assert risk == pytest.approx(formula(weights))
    assert gradient == pytest.approx(approx_fprime(weights, formula), abs=1e-5)
    assert expected_error(50 * weights, pool, errors, temperature)[0] == pytest.approx(risk)
    coldest, _ = expected_error(weights, pool, errors, 1e-6)
    assert coldest == pytest.approx(
        errors.reshape(5, 4)[range(5), (features @ weights).argmax(1)].mean()
    )


def test_an_error_is_what_an_entry_costs_the_corpus_score():
    lists = [[((-k,), text) for k, text in enumerate(each)] for each in (TEXTS[1:4], TEXTS[2::-1])]
    one = np.array([corpus_score([text, TEXTS[2]]) for text in TEXTS[1:4]])
    two = np.array([corpus_score([TEXTS[1], text]) for text in TEXTS[2::-1]])
    expected = 2 * np.r_[one.max() - one, two.max() - two]
    assert BLEU.errors(pool_of(lists), np.ones(1)) == pytest.approx(expected)


def test_pairs_come_from_one_list_better_first_and_the_loss_has_the_right_gradient():
    (pool, _), weights = planted(0, 5, 4), np.array([0.1, -1, 3, 0.5])
    errors = MEAN.errors(pool, weights)
    better, worse = sample_pairs(pool, errors, 3, np.random.default_rng(0))
    assert pool.lists[better].tolist() == pool.lists[worse].tolist() == sorted([*range(5)] * 3)
    assert (errors[better] < errors[worse]).all()
    differences = pool.features[better] - pool.features[worse]
    numeric = approx_fprime(weights, lambda w: ranking_loss(w, differences)[0])
    assert ranking_loss(weights, differences)[1] == pytest.approx(numeric, abs=1e-5)


@pytest.mark.parametrize(("cap", "step"), [(1.0, 0.6 / 1.01), (0.01, 0.01)])
def test_a_mira_update_closes_the_margin_unless_it_is_capped(cap, step):
    """S − error is 1, 0.6, −1 and S + error is 1, 1.6, 1: hope is row 0 and fear row 1."""
    pool = pool_of([[((1, 1), "0"), ((1.1, 0), "-0.5"), ((0, 5), "-1")]], MEAN)
    weights, errors = np.array([1.0, 0.0]), np.array([0, 0.5, 1])
    assert hope_fear_loss(weights, pool, errors) == pytest.approx(1.6 - 1.0)
    mira_epoch(weights, pool.features, errors, pool.bounds, np.array([0]), cap)
    assert weights == pytest.approx([1 - 0.1 * step, step])


def test_merging_drops_known_entries_and_keeps_each_lists_order():
    def pool(lists, keys):
        column = np.array(keys, float)[:, None]
        return Pool.pack(np.array(lists), np.array(keys), column, column)

    merged = Pool.merge([pool([4, 0, 4], [9, 5, 1]), pool([0, 4, 0, 0], [7, 9, 2, 7])])
    assert merged.features[:, 0].tolist() == merged.keys.tolist() == [5, 7, 2, 9, 1]
    assert merged.bounds.tolist() == [0, 3, 5]
