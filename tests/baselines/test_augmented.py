"""RAML's and SwitchOut's draws against their exact distributions."""

import math
from collections import Counter
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Transformer, TransformerConfig
from mtgym.training import RunSettings, train
from mtgym.training.run_state import RunState
from mtgym_baselines.edits import edit_draw, log_edit_counts, switch_out
from mtgym_baselines.mle import MaximumLikelihood
from mtgym_baselines.raml import RewardAugmented
from mtgym_baselines.switchout import SwitchOut
from oracles import exact_log_probs, exact_rewards, table_context

SMALL = TransformerConfig(16, 2, 32, 1, 1)
END, ACTIONS = 2, range(3, 8)  # on `tiny`: the unknown token and four words


def assert_drawn_from(draws, weights):
    counts, total = Counter(draws), sum(weights.values())
    assert set(counts) <= set(weights)
    expected = [len(draws) * weight / total for weight in weights.values()]
    assert chisquare([counts[each] for each in weights], expected).pvalue > 1e-3


def hamming(first, second):
    return sum(a != b for a, b in zip(first, second, strict=True))


def edit_scripts(tokens, words):
    """Every (edits, substitutions, result): substitute or delete some, then insert in the gaps."""
    length = len(tokens)
    for s in range(length + 1):
        for places, insertions in product(
            combinations(range(length), s), range(2 * length - s + 1)
        ):
            gaps = [place for place in range(length + 1) if place not in places]
            options = [[(w,) for w in words if w != tokens[place]] + [()] for place in places]
            for spread, inserted, replaced in product(
                combinations_with_replacement(gaps, insertions),
                product(words, repeat=insertions),
                product(*options),
            ):
                pieces = dict(enumerate(zip(tokens))) | dict(zip(places, replaced, strict=True))
                result = ()
                for place in range(length + 1):
                    result += tuple(
                        w for gap, w in zip(spread, inserted, strict=True) if gap == place
                    )
                    result += pieces.get(place, ())
                yield s + insertions, s, result


def transformer_context(method):
    dataset = Dataset("tiny")
    checkpoint = Checkpoint(Transformer(dataset.tokenizer, SMALL), "tiny", "es-en", 4)
    return RunState(method, checkpoint, dataset, RunSettings()).context


@pytest.mark.parametrize("reward_weight", [0.0, 2.0])
def test_hamming_draws_match_the_exact_distribution(reward_weight):
    samples = 6000
    method = RewardAugmented(temperature=0.8, samples=samples, reward_weight=reward_weight)
    context = table_context(method)
    reference = (*context.tokenizer.encode("black cat"), END)
    everything = [(*y, END) for y in product(ACTIONS, repeat=2)]
    rewards = exact_rewards(context.dataset, 1, everything).tolist()
    weights = {
        y: math.exp(-hamming(y, reference) / 0.8 + reward_weight * reward)
        for y, reward in zip(everything, rewards, strict=True)
    }
    _, targets = method.pairs(context, context.batch([1]))
    # Resampled draws share one pool, so only a small part of them is nearly independent.
    assert_drawn_from(list(map(tuple, targets.tolist()))[: 800 if reward_weight else None], weights)
    assert context.spent.episodes == samples
    assert context.spent.reward_calls == (samples if reward_weight else 0)


def test_the_default_temperature_changes_one_token_in_fifty():
    method = RewardAugmented(samples=10_000, batch_size=1)
    context = table_context(method)
    reference = [*context.tokenizer.encode("a cat sleeps"), END]
    _, targets = method.pairs(context, context.batch([2]))
    changes = sum(hamming(y, reference) for y in targets.tolist())
    assert changes == pytest.approx(3 * 10_000 / 50, rel=0.12)


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_the_edit_counts_are_the_number_of_edit_scripts(length):
    listed = np.zeros((2 * length + 1, length + 1))
    for edits, substitutions, _ in edit_scripts((4, 5, 4)[:length], [4, 5]):
        listed[edits, substitutions] += 1
    np.testing.assert_allclose(np.exp(log_edit_counts(length, 2)), listed)


def test_edit_draws_weight_every_script_by_its_edits():
    weights, rng = Counter(), np.random.default_rng(0)
    for edits, _, result in edit_scripts((4, 5), [4, 5]):
        weights[result] += math.exp(-edits / 1.5)
    assert_drawn_from([tuple(edit_draw([4, 5], [4, 5], 1.5, rng)) for _ in range(6000)], weights)


def test_edited_targets_are_episodes_and_the_loss_is_their_likelihood():
    method = RewardAugmented(
        distance="edit", temperature=0.4, samples=50, reward_weight=1.0, label_smoothing=0.0
    )
    context = table_context(method)
    drawn = method.pairs(context, context.batch([0, 1]))[1].tolist()
    assert all(END not in y[:-1] and (y[-1] == END or len(y) == 4) for y in drawn)
    assert len({len(y) for y in drawn}) > 1
    context = table_context(method)  # the same seed, so the same draws
    log_p = [exact_log_probs(context.decoder, b, drawn[50 * b : 50 * b + 50]) for b in (0, 1)]
    expected = -torch.cat(log_p).mean().item()
    assert method.loss(context, context.batch([0, 1])).item() == pytest.approx(expected)


def test_near_temperature_zero_a_run_equals_mle(tmp_path):
    settings = RunSettings(task="tiny", model=SMALL, steps=4, evaluations=1)
    shared = {"lr": 1e-2, "batch_size": 6}
    methods = [
        MaximumLikelihood(**shared),
        RewardAugmented(temperature=1e-3, **shared),
        RewardAugmented(temperature=1e-3, distance="edit", **shared),
        SwitchOut(source_temperature=1e-3, target_temperature=0.0, **shared),
        RewardAugmented(temperature=1.0, **shared),
    ]
    runs = [train(method, tmp_path / str(i), settings) for i, method in enumerate(methods)]
    mle, *cold, warm = (
        [(record["loss"], record["episodes"]) for record in run.metrics()[1:]] for run in runs
    )
    assert cold == [mle] * 3
    assert warm != mle


def test_switchout_draws_the_count_then_the_places_then_the_words():
    rng, tokens, words = np.random.default_rng(0), (4, 3, 5, 6, END), [4, 5, 6]
    weights = {}
    for a, b, c in product(words, repeat=3):
        n = hamming((a, 3, b, c, END), tokens)
        weights[a, 3, b, c, END] = math.exp(-n / 1.5) / (math.comb(3, n) * 2**n)
    assert_drawn_from([tuple(switch_out(tokens, words, 1.5, rng)) for _ in range(5000)], weights)


@given(st.lists(st.integers(0, 8)), st.floats(0, 100), st.integers(0, 100))
def test_special_tokens_are_neither_replaced_nor_written(tokens, temperature, seed):
    switched = switch_out(tokens, [4, 5, 7, 8], temperature, np.random.default_rng(seed))
    for old, new in zip(tokens, switched, strict=True):
        assert old == new or {old, new} <= {4, 5, 7, 8}


@pytest.mark.parametrize(
    ("method", "target_counts"),
    [
        (SwitchOut(source_temperature=2.0, target_temperature=1.0), [1, 1, 1, 1]),
        (RewardAugmented(source_temperature=2.0, temperature=1.0), [1, 3 * 4, 3 * 4**2, 4**3]),
    ],
    ids=["alone", "with-raml"],
)
def test_the_counts_match_on_source_and_target(method, target_counts):
    context = transformer_context(method)
    batch, targets = method.pairs(context, context.batch([2] * 2000))
    source, reference = context.dataset.source_ids[2], context.tokenizer.encode("a cat sleeps")
    assert_drawn_from(
        [hamming(x, source) for x in batch.sources.tolist()],
        {n: math.exp(-n / 2) for n in range(4)},
    )
    assert_drawn_from(
        [hamming(y, [*reference, END]) for y in targets.tolist()],
        {n: count * math.exp(-n) for n, count in enumerate(target_counts)},
    )
    assert batch.sources.tokens.min() > context.tokenizer.unk_id
    assert (targets.tokens[:, -1] == END).all()
    assert context.spent.episodes == 2000


def test_a_table_keeps_its_sources():
    method = SwitchOut(source_temperature=10.0, target_temperature=0.0, label_smoothing=0.0)
    context = table_context(method)
    log_p = exact_log_probs(context.decoder, 1, [[*context.tokenizer.encode("black cat"), END]])
    assert method.loss(context, context.batch([1] * 20)).item() == pytest.approx(-log_p.item())


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        (RewardAugmented, {"temperature": 0.0}),
        (RewardAugmented, {"reward_weight": 1.0}),
        (RewardAugmented, {"distance": "bleu"}),
        (SwitchOut, {"source_temperature": -1.0}),
        (SwitchOut, {"target_temperature": math.inf}),
    ],
)
def test_bad_settings_are_refused(kind, bad):
    with pytest.raises(MtgymError):
        kind(**bad)
