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
from mtgym.models import Predictions, Sequences
from mtgym.training.reward_noise import RewardNoise
from mtgym.training.rollout import Batch, Rollout

_FORMAT = 1
_COMPARED = 64  # how far back a new episode looks for a repeat of itself
_CACHED_FROM = 64  # episodes of one source, from which merging them again would be slow


class Episode(NamedTuple):
    """One rewarded translation in an `EpisodeStore`."""

    source: int
    """The source's index in the run's dataset."""
    packed_tokens: bytes
    """Internal: the actions as bytes, to save memory. Read `tokens`."""
    reward: float
    """The sum of the episode's rewards."""
    log_prob: float
    """The whole sequence's log-probability under the policy that sampled it, or NaN."""
    packed_steps: bytes
    """Internal: the rewards as bytes, empty if only the last step paid. Read `step_rewards`."""

    @property
    def tokens(self) -> list[int]:
        """The episode's actions."""
        return array("i", self.packed_tokens).tolist()

    @property
    def step_rewards(self) -> list[float]:
        """The reward of each step."""
        if self.packed_steps:
            return array("f", self.packed_steps).tolist()
        return [0.0] * (len(self.tokens) - 1) + [self.reward]


class Translation(NamedTuple):
    """A summary of all stored episodes that have the same source and the same tokens."""

    tokens: tuple[int, ...]
    """The actions that these episodes share."""
    mean_reward: float
    """The mean of their total rewards."""
    episodes: int
    """The number of these episodes."""
    log_prob: float
    """The log-probability under the policy that sampled them, or NaN if it is unknown.

    If the policies differed, `exp(−log_prob)` is the mean of their importance weights 1 / p.
    """


@dataclass(frozen=True, eq=False)
class Groups:
    """Up to K distinct translations of each of B sources from an `EpisodeStore`, best first.

    A source with fewer than K is padded with repeats of its best, which have a count of 0. Mask
    them out with `keep`.
    """

    batch: Batch
    """The B sources."""
    sequences: Sequences
    """B · K rows, of which row b · K + k is the k-th translation of source b."""
    rewards: Tensor
    """(B, K) each translation's mean reward over its episodes."""
    estimates: Tensor
    """(B, K) `rewards` shrunk towards the mean to correct for noise. Rank and weight by these.

    They equal `rewards` as long as no noise has been observed.
    """
    counts: Tensor
    """(B, K) the number of episodes of each translation, as floats."""
    log_probs: Tensor
    """(B, K) each translation's log-probability under the policy that sampled it, or NaN."""

    @property
    def keep(self) -> Tensor:
        """(B, K) True for distinct translations, and False for the repeats that pad a row."""
        return self.counts > 0


class EpisodeStore(Sequence[Episode]):
    """A replay buffer of the latest `capacity` rewarded episodes, grouped by source.

    It is a sequence of `Episode`, the oldest first. Sources are identified by their index in the
    run's dataset. As an attribute of a method it is saved with the run. An episode takes about 250
    bytes, and 4 more for each token.
    """

    def __init__(self, capacity: int = 1_000_000) -> None:
        require(capacity >= 1, f"A store's capacity must be at least 1, got {capacity}.")
        self.capacity = capacity
        """The most episodes that it keeps. Beyond that, each new one replaces the oldest."""
        self._clear()

    def _clear(self) -> None:
        self.noise = RewardNoise()
        """An estimate of the reward's noise, from repeats of the same translation."""
        self.highest_reward = -math.inf
        """The highest total reward of any episode ever added, or -inf before the first."""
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
        """The mean total reward of all episodes ever added, including those since dropped."""
        return self.noise.mean_reward

    def add(self, rollout: Rollout) -> None:
        """Store every episode of a rollout."""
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
        """Store one episode.

        Args:
            source: The source's index in the run's dataset.
            tokens: The episode's actions.
            reward: Its total reward, or a list with the reward of each step.
            log_prob: The sequence's log-probability under the policy that sampled it, if known.
        """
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

    def log_probs(self, groups: Groups, predictions: Predictions) -> Tensor:
        """Return (B, K, T) the log-probabilities of the groups' tokens, given their predictions."""
        return predictions.log_probs.view(*groups.rewards.shape, -1)

    def episodes_of(self, source: int) -> Sequence[Episode]:
        """Return a source's stored episodes, the oldest first."""
        return self._by_source.get(source, ())

    def translations(self, source: int) -> list[Translation]:
        """Return a source's distinct translations, each with its mean reward and count."""
        if source in self._merged:
            return self._merged[source]
        episodes = self.episodes_of(source)
        merged = _merge(episodes)
        if len(episodes) >= _CACHED_FROM:
            self._merged[source] = merged
        return merged

    def ranked(self, source: int) -> list[tuple[float, Translation]]:
        """Return a source's `(estimate, translation)` pairs, the highest estimate first.

        The estimate is the mean reward corrected for noise, as in `Groups.estimates`.
        """
        return self._rank(self.translations(source))

    def best(self, batch: Batch, most: int) -> Groups:
        """Return each source's `most` best translations. Each source must have an episode here."""
        return _groups(batch, [self.ranked(source)[:most] for source in batch.indices.tolist()])

    def contrast(self, batch: Batch, most: int, rng: np.random.Generator) -> Groups:
        """Return each source's best translation, and up to `most` − 1 others drawn uniformly."""

        def drawn(ranked: list[tuple[float, Translation]]) -> list[tuple[float, Translation]]:
            if len(ranked) <= most:
                return ranked
            others = 1 + np.sort(rng.choice(len(ranked) - 1, most - 1, replace=False))
            return [ranked[0], *(ranked[i] for i in others)]

        return _groups(batch, [drawn(self.ranked(source)) for source in batch.indices.tolist()])

    def sample(self, batch: Batch, most: int, rng: np.random.Generator) -> Groups:
        """Draw up to `most` episodes of each source, and return their distinct translations.

        Episodes are drawn without replacement. Rewards and counts cover only those drawn.
        """
        drawn = (self.draw(source, most, rng) for source in batch.indices.tolist())
        return _groups(batch, [self._rank(_merge(episodes)) for episodes in drawn])

    def draw(self, source: int, most: int, rng: np.random.Generator) -> Sequence[Episode]:
        """Return up to `most` of one source's episodes, drawn without replacement."""
        episodes = self.episodes_of(source)
        if len(episodes) <= most:
            return episodes
        return [episodes[i] for i in rng.choice(len(episodes), most, replace=False)]

    def state_dict(self) -> dict[str, Any]:
        """Return the episodes and statistics as plain data, for a checkpoint."""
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
        """Replace the contents with those that `state_dict` returned."""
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
