"""A bounded memory of rewarded episodes, grouped by source."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgym.errors import require
from mtgym.models import Sequences
from mtgym.training.reward_noise import RewardNoise
from mtgym.training.rollout import Batch, Rollout

_FORMAT = 1
_COMPARED = 64  # how far back a new episode looks for a repeat of itself
_CACHED_FROM = 64  # episodes of one source, from which merging them again would be slow


class Episode(NamedTuple):
    """One rewarded translation. Its sequences are packed, so that a million of them fit."""

    source: int
    """The source's index in the run's dataset."""
    packed_tokens: bytes
    reward: float
    """The episode's total."""
    log_prob: float
    """Under the policy that sampled it, or NaN if that is unknown."""
    packed_steps: bytes
    """Empty if the last step was paid the whole total."""

    @property
    def tokens(self) -> list[int]:
        return array("i", self.packed_tokens).tolist()

    @property
    def step_rewards(self) -> list[float]:
        if self.packed_steps:
            return array("f", self.packed_steps).tolist()
        return [0.0] * (len(self.tokens) - 1) + [self.reward]


class Translation(NamedTuple):
    """All the episodes in which one source got the same tokens."""

    tokens: tuple[int, ...]
    mean_reward: float
    episodes: int
    log_prob: float
    """If the samplers differed, exp(−log_prob) is the mean of their importance weights 1 / p."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Up to K distinct translations of each of B sources, the best first.

    A source with fewer repeats its best, with a count of 0. Scoring a repeat costs next to nothing.
    """

    batch: Batch
    sequences: Sequences
    """Row b · K + k is the k-th translation of source b."""
    rewards: Tensor
    """(B, K) the mean of what each was paid."""
    estimates: Tensor
    """(B, K) the same, less the share that is probably luck. Rank and weight by these."""
    counts: Tensor
    """(B, K) episodes behind each."""
    log_probs: Tensor
    """(B, K) under the sampler, or NaN."""

    @property
    def keep(self) -> Tensor:
        """(B, K) False for the repeats that fill a row."""
        return self.counts > 0


class EpisodeStore(Sequence[Episode]):
    """The latest `capacity` rewarded episodes, the oldest first.

    As an attribute of a method it is saved with the run. An episode takes about 250 bytes, and
    4 more for each token.
    """

    def __init__(self, capacity: int = 1_000_000) -> None:
        require(capacity >= 1, f"A store's capacity must be at least 1, got {capacity}.")
        self.capacity = capacity
        self._clear()

    def _clear(self) -> None:
        self.noise = RewardNoise()
        """How much the rewards of one translation vary."""
        self.highest_reward = -math.inf
        self._ring: list[Episode] = []
        self._oldest = 0
        self._by_source: dict[int, list[Episode]] = {}
        self._merged: dict[int, list[Translation]] = {}
        self._sources: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self._ring)

    def __getitem__(self, place: Any) -> Any:
        places = range(self._oldest - len(self), self._oldest)[place]
        return self._ring[places] if isinstance(places, int) else [self._ring[i] for i in places]

    @property
    def sources(self) -> NDArray[np.int64]:
        """The indices of the sources that have an episode here, in rising order."""
        if self._sources is None:
            self._sources = np.sort(np.fromiter(self._by_source, np.int64))
        return self._sources

    @property
    def mean_reward(self) -> float:
        """Of every episode that was ever added."""
        return self.noise.mean_reward

    def add(self, rollout: Rollout) -> None:
        """Remember each of its episodes."""
        rewards, sequences = rollout.rewards.detach().cpu(), rollout.sequences.tolist()
        sources = rollout.batch.indices.repeat(len(sequences) // len(rollout.batch)).tolist()
        sampled = rollout.log_probs
        log_probs = [math.nan] * len(sources) if sampled is None else sampled.sum(dim=1).tolist()
        rows = zip(sources, sequences, rewards.tolist(), log_probs, strict=True)
        for source, tokens, paid, log_prob in rows:
            self.add_episode(source, tokens, paid[: len(tokens)], log_prob)

    def add_episode(
        self,
        source: int,
        tokens: Sequence[int],
        reward: float | list[float],
        log_prob: float = math.nan,
    ) -> None:
        """Remember one episode, given its total or what each step was paid."""
        steps = reward if isinstance(reward, list) else [float(reward)]
        packed_steps = array("f", steps).tobytes() if any(steps[:-1]) else b""
        new = Episode(source, array("i", tokens).tobytes(), sum(steps), log_prob, packed_steps)
        earlier = self.episodes_of(source)
        recent = islice(reversed(earlier), _COMPARED)
        same = next((each for each in recent if each.packed_tokens == new.packed_tokens), None)
        self.noise.observe(
            new.reward,
            same=same.reward if same else None,
            sibling=earlier[-1].reward if earlier else None,
        )
        self.highest_reward = max(self.highest_reward, new.reward)
        self._keep(new)

    def episodes_of(self, source: int) -> Sequence[Episode]:
        """The oldest first."""
        return self._by_source.get(source, ())

    def translations(self, source: int) -> list[Translation]:
        """A source's distinct translations."""
        if source in self._merged:
            return self._merged[source]
        episodes = self.episodes_of(source)
        merged = _merge(episodes)
        if len(episodes) >= _CACHED_FROM:
            self._merged[source] = merged
        return merged

    def ranked(self, source: int) -> list[tuple[float, Translation]]:
        """A source's translations after their estimated rewards, the best first."""
        return self._rank(self.translations(source))

    def best(self, batch: Batch, most: int) -> Groups:
        """Each source's best translations. Every source must have an episode here."""
        return _groups(batch, [self.ranked(source)[:most] for source in batch.indices.tolist()])

    def contrast(self, batch: Batch, most: int, rng: np.random.Generator) -> Groups:
        """Each source's best translation, and a uniform draw from its others, good and bad."""

        def drawn(ranked: list[tuple[float, Translation]]) -> list[tuple[float, Translation]]:
            if len(ranked) <= most:
                return ranked
            others = 1 + np.sort(rng.choice(len(ranked) - 1, most - 1, replace=False))
            return [ranked[0], *(ranked[i] for i in others)]

        return _groups(batch, [drawn(self.ranked(source)) for source in batch.indices.tolist()])

    def sample(self, batch: Batch, most: int, rng: np.random.Generator) -> Groups:
        """The translations among `most` episodes of each source, drawn without replacement."""
        drawn = (self.draw(source, most, rng) for source in batch.indices.tolist())
        return _groups(batch, [self._rank(_merge(episodes)) for episodes in drawn])

    def draw(self, source: int, most: int, rng: np.random.Generator) -> Sequence[Episode]:
        """All of a source's episodes, or `most` of them, drawn without replacement."""
        episodes = self.episodes_of(source)
        if len(episodes) <= most:
            return episodes
        return [episodes[i] for i in rng.choice(len(episodes), most, replace=False)]

    def state_dict(self) -> dict[str, Any]:
        sources, tokens, rewards, log_probs, steps = list(zip(*self[:], strict=True)) or [()] * 5
        return {
            "format": _FORMAT,
            "sources": np.array(sources, np.int64),
            "tokens": _join(tokens),
            "rewards": np.array(rewards, np.float64),
            "log_probs": np.array(log_probs, np.float64),
            "steps": _join(steps),
            "highest_reward": self.highest_reward,
            "noise": self.noise.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        require(state["format"] <= _FORMAT, "The saved store is from a newer mtgym. Upgrade mtgym.")
        self._clear()
        self.noise.load_state_dict(state["noise"])
        self.highest_reward = state["highest_reward"]
        for row in zip(
            state["sources"].tolist(),
            _split(*state["tokens"]),
            state["rewards"].tolist(),
            state["log_probs"].tolist(),
            _split(*state["steps"]),
            strict=True,
        ):
            self._keep(Episode(*row))

    def _keep(self, episode: Episode) -> None:
        if len(self) < self.capacity:
            self._ring.append(episode)
        else:
            self._forget(self._ring[self._oldest].source)
            self._ring[self._oldest] = episode
            self._oldest = (self._oldest + 1) % self.capacity
        if episode.source not in self._by_source:
            self._by_source[episode.source], self._sources = [], None
        self._by_source[episode.source].append(episode)
        self._merged.pop(episode.source, None)

    def _forget(self, source: int) -> None:
        del self._by_source[source][0]
        self._merged.pop(source, None)
        if not self._by_source[source]:
            del self._by_source[source]
            self._sources = None

    def _rank(self, translations: list[Translation]) -> list[tuple[float, Translation]]:
        estimates = self.noise.shrink([(each.mean_reward, each.episodes) for each in translations])
        return sorted(zip(estimates, translations, strict=True), key=lambda pair: -pair[0])


def _merge(episodes: Sequence[Episode]) -> list[Translation]:
    alike: dict[bytes, list[Episode]] = {}
    for episode in episodes:
        alike.setdefault(episode.packed_tokens, []).append(episode)
    return [
        Translation(
            tuple(same[0].tokens),
            sum(each.reward for each in same) / len(same),
            len(same),
            _harmonic_log_prob([each.log_prob for each in same]),
        )
        for same in alike.values()
    ]


def _harmonic_log_prob(log_probs: list[float]) -> float:
    lowest = min(log_probs)
    return lowest - math.log(sum(math.exp(lowest - each) for each in log_probs) / len(log_probs))


def _groups(batch: Batch, ranked: list[list[tuple[float, Translation]]]) -> Groups:
    require(all(ranked), "The store has no episode of one of these sources.")
    width, device = max(map(len, ranked)), batch.caps.device
    for row in ranked:
        estimate, best = row[0]
        row += [(estimate, best._replace(episodes=0))] * (width - len(row))
    columns = torch.tensor(
        [[(y.mean_reward, value, y.episodes, y.log_prob) for value, y in row] for row in ranked],
        device=device,
    )
    sequences = Sequences.from_lists([y.tokens for row in ranked for _, y in row], device)
    return Groups(batch, sequences, *columns.unbind(dim=-1))


def _join(pieces: Sequence[bytes]) -> tuple[bytes, NDArray[np.int64]]:
    return b"".join(pieces), np.cumsum([0, *map(len, pieces)], dtype=np.int64)


def _split(joined: bytes, bounds: NDArray[np.int64]) -> list[bytes]:
    return [joined[start:stop] for start, stop in pairwise(bounds.tolist())]
