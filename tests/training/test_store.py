import math
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym.models.storage import copy_to_cpu
from mtgym.training import EpisodeStore, Method
from oracles import exact_log_probs, exact_rewards, table_context

ROWS = st.tuples(
    st.integers(0, 2),
    st.lists(st.integers(4, 5), min_size=1, max_size=2).map(tuple),
    st.sampled_from([0.0, 0.25, 1.0]),
    st.sampled_from([-0.5, -3.0]),
)


@settings(max_examples=40)
@given(st.lists(ROWS, max_size=200), st.sampled_from([1, 7, 150]), st.integers(0, 200))
def test_it_holds_what_a_list_of_the_latest_rows_holds(rows, capacity, saved_at):
    store = EpisodeStore(capacity)
    for number, row in enumerate(rows):
        if number == saved_at:
            state, store = copy_to_cpu(store.state_dict()), EpisodeStore(capacity)
            store.load_state_dict(state)
        store.add_episode(*row)
        store.translations(row[0])  # fills the cache that later rows must clear
    latest = rows[-capacity:]
    assert [(e.source, tuple(e.tokens), e.reward, e.log_prob) for e in store] == latest
    assert store.sources.tolist() == sorted({row[0] for row in latest})
    for source in range(3):
        alike = defaultdict(list)
        for _, tokens, reward, log_prob in (row for row in latest if row[0] == source):
            alike[tokens].append((reward, math.exp(-log_prob)))
        found = {y.tokens: y for y in store.translations(source)}
        assert found.keys() == alike.keys()
        for tokens, y in found.items():
            assert y.episodes == len(alike[tokens])
            means = np.mean(alike[tokens], axis=0).tolist()
            assert [y.mean_reward, math.exp(-y.log_prob)] == pytest.approx(means)


def test_groups_hold_each_translation_once_with_its_reward_and_log_probability():
    context, store = table_context(Method(), scale=3.0, shaping="potential"), EpisodeStore()
    batch = context.batch([0, 1, 2])
    rollout = context.rollout(batch, samples=12, temperature=0.7)
    store.add(rollout)
    for episode, paid in zip(store, rollout.rewards.tolist(), strict=True):
        assert episode.step_rewards == paid[: len(episode.tokens)]

    groups = store.best(batch, 12)
    assert groups.counts.sum(dim=1).tolist() == [12] * 3
    width = groups.counts.shape[1]
    for source, keep in enumerate(groups.keep):
        kept = groups.sequences.tolist()[source * width :][: keep.sum()]
        assert len(set(map(tuple, kept))) == len(kept)
        rewards = exact_rewards(context.dataset, source, kept).tolist()
        assert groups.estimates[source, keep].tolist() == pytest.approx(rewards, abs=1e-6)
        assert rewards == pytest.approx(sorted(rewards, reverse=True))
        exact = exact_log_probs(context.decoder, source, kept, 0.7).float()
        torch.testing.assert_close(groups.log_probs[source, keep], exact, atol=1e-4, rtol=0)


def test_under_noise_it_ranks_by_the_posterior_and_not_by_lucky_draws():
    """Each source has a translation that was paid 8 times, and six that were paid once."""
    rng, store, truth = np.random.default_rng(0), EpisodeStore(), {}
    for source in range(400):
        level = rng.normal(0.5, 0.15)
        for word, times in enumerate([8, 1, 1, 1, 1, 1, 1]):
            truth[source, (word,)] = rng.normal(level, 0.1)
            for _ in range(times):
                store.add_episode(source, [word], rng.normal(truth[source, (word,)], 0.3))
    assert store.noise.variance == pytest.approx(0.3**2, rel=0.1)

    leaders = [(source, *store.ranked(source)[0]) for source in range(400)]
    luckiest = [(i, max(store.translations(i), key=lambda y: y.mean_reward)) for i in range(400)]
    assert np.mean([y.mean_reward - truth[i, y.tokens] for i, y in luckiest]) > 0.3
    assert abs(np.mean([value - truth[i, y.tokens] for i, value, y in leaders])) < 0.03
    chosen = np.mean([truth[i, y.tokens] for i, _, y in leaders])
    assert chosen > np.mean([truth[i, y.tokens] for i, y in luckiest])


def test_one_disagreement_does_not_erase_the_other_rewards():
    """As in a log of people's ratings, where hardly any translation is rated twice."""
    store = EpisodeStore()
    for source, reward in enumerate(np.linspace(0, 1, 101)):
        store.add_episode(source, [4], reward)
    store.add_episode(0, [4], 1.0)
    poor, good = (store.ranked(source)[0][0] for source in (10, 90))
    assert good - poor > 0.35
