"""Spending episodes only on translations that a store does not know yet."""

import math
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mtgym.models import Sequences
from mtgym.search import beam_search, sample
from mtgym.training import Batch, Context, EpisodeStore

_DEEPEST = 256
_RELIABLE = 0.8  # the share of a lead that must be real before it is no longer checked
_FEWEST_IDLE_VISITS = 50


class _Candidate(NamedTuple):
    source: int
    tokens: tuple[int, ...]
    log_prob: float


def perfect_reward(store: EpisodeStore) -> float:
    """1, or for a reward on a larger scale the highest seen, less what noise may have added."""
    return max(1.0, store.highest_reward - 4 * store.noise.variance**0.5)


class Explorer:
    """Finds more translations than it needs, drops those that are known, and pays for the rest.

    Args:
        temperature: Of the sampling, which is then without replacement. 0 takes a beam instead.
        until_perfect: Spend nothing more on a source once it has a perfect translation.
    """

    def __init__(self, samples: int, temperature: float, *, until_perfect: bool) -> None:
        self._samples, self._temperature, self._until_perfect = samples, temperature, until_perfect
        self._idle_visits = 0

    def visit(self, context: Context, store: EpisodeStore, batch: Batch) -> list[int]:
        """Pay for each source's likeliest new translations. Returns the sources that got any."""
        sources = [i for i in dict.fromkeys(batch.indices.tolist()) if self._is_open(store, i)]
        queues = self._propose(context, store, sources) if sources else []
        extra, paid = _random_repeat(context, store), list[int]()
        # In turns, so that a source can drop out. The last turn takes all that are left.
        turns = [slice(place, place + 1) for place in range(self._samples - 1)]
        for turn in (*turns, slice(len(turns), None)):
            offered = (each for queue in queues for each in queue[turn])
            chosen = extra + [each for each in offered if self._is_open(store, each.source)]
            _pay(context, store, chosen)
            extra, paid = [], paid + [each.source for each in chosen]
        if store.noise.variance:
            _pay(context, store, _doubtful_leaders(store, sources))
        self._stop_if_exhausted(context, len(batch), found=any(queues))
        return [source for source in dict.fromkeys(paid) if store.episodes_of(source)]

    def state_dict(self) -> dict[str, Any]:
        return {"idle_visits": self._idle_visits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._idle_visits = state["idle_visits"]

    def _is_open(self, store: EpisodeStore, source: int) -> bool:
        if not self._until_perfect or store.noise.variance:  # a perfect score may be luck
            return True
        enough = perfect_reward(store) * (1 - 1e-6)
        return all(episode.reward < enough for episode in store.episodes_of(source))

    def _propose(
        self, context: Context, store: EpisodeStore, sources: list[int]
    ) -> list[list[_Candidate]]:
        """Each source's new translations, the likeliest first."""
        known = [{each.tokens for each in store.translations(source)} for source in sources]
        # A search has to get past what is known. Taking more from a wider one keeps down the
        # time that an episode costs.
        depth = min(sum(map(len, known)) // len(sources), _DEEPEST)
        wanted = self._samples + depth // 2
        sequences, scores = self._search(context, context.batch(sources), wanted + depth + 1)
        rows, queues = map(tuple, sequences.tolist()), []
        for source, seen, own in zip(sources, known, scores.tolist(), strict=True):
            pairs = zip(islice(rows, len(own)), own, strict=True)
            found = {y: score for y, score in pairs if score > -math.inf}
            new = [y for y in found if y not in seen]
            queues.append(
                [
                    _Candidate(source, y, found[y] if self._temperature else math.nan)
                    for y in sorted(new, key=lambda y: -found[y])[:wanted]
                ]
            )
        return queues

    def _search(self, context: Context, batch: Batch, width: int) -> tuple[Sequences, Tensor]:
        """K translations of each source, with their (B, K) log-probabilities."""
        inputs = context.decoder, batch.sources, batch.caps
        if not self._temperature:
            found = beam_search(*inputs, width)
            return found.sequences, found.scores
        drawn = sample(*inputs, samples=2 * width, temperature=self._temperature)
        return drawn.sequences, drawn.log_probs.sum(dim=1).view(len(batch), -1)

    def _stop_if_exhausted(self, context: Context, size: int, *, found: bool) -> None:
        """After a whole pass with nothing new, a budget in episodes would all go to repeats."""
        self._idle_visits = 0 if found else self._idle_visits + 1
        patience = max(_FEWEST_IDLE_VISITS, len(context.dataset) / size)
        if context.settings.episodes and self._idle_visits > patience:
            context.stopped = True


def _random_repeat(context: Context, store: EpisodeStore) -> list[_Candidate]:
    """One at each visit is enough to measure the reward's noise."""
    if not store:
        return []
    episode = store[int(context.rng.integers(len(store)))]
    return [_Candidate(episode.source, tuple(episode.tokens), episode.log_prob)]


def _doubtful_leaders(store: EpisodeStore, sources: list[int]) -> list[_Candidate]:
    """Each source's best translation, where its lead may still be luck."""
    leaders = ((i, store.ranked(i)[0][1]) for i in sources if store.episodes_of(i))
    return [
        _Candidate(source, best.tokens, best.log_prob)
        for source, best in leaders
        if store.noise.reliability(best.episodes) < _RELIABLE
    ]


def _pay(context: Context, store: EpisodeStore, candidates: list[_Candidate]) -> None:
    if candidates:
        sources, tokens, log_probs = zip(*candidates, strict=True)
        sequences = Sequences.from_lists(tokens, context.device)
        rollout = context.play(context.batch(sources), sequences, log=True)
        store.add(replace(rollout, log_probs=torch.tensor(log_probs)[:, None]))
