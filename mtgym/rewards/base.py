"""What an episode is paid."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtgym.metrics import Metric, Segmentation
from mtgym.metrics.base import FloatArray
from mtgym.metrics.checked_calls import References, checked_batch


@dataclass(frozen=True)
class Feedback:
    scores: FloatArray  # (N,)
    parts: dict[str, FloatArray] = field(default_factory=dict)
    """(N,) for each name: what to log beside the scores."""


class Reward(ABC):
    """Scores a batch of translations. Only a reward with a state needs more than `score`."""

    children: Sequence["Reward"] = ()
    """The rewards that this one is built on. They are reset, settled and saved with it."""
    is_random: bool = False
    needs_references: bool = False
    """Declaring it has a split of sources alone refused before training, not at the first score."""

    @abstractmethod
    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        """(N,) one value for each hypothesis, finished or not."""

    def feedback(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Feedback:
        """The scores with their parts. Any failure is a `RewardError` that names the sentence."""
        return Feedback(checked_batch("reward", self.score, sources, hypotheses, references))

    def preview(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Feedback:
        """`feedback` that leaves the state as it was, for prefixes and for evaluation."""
        state = deepcopy(self.state_dict())
        try:
            return self.feedback(sources, hypotheses, references)
        finally:
            self.load_state_dict(state)

    def adapt_to(self, segmentation: Segmentation) -> None:
        """Cut words as the target language needs, wherever no tokenizer was given."""
        for child in self.children:
            child.adapt_to(segmentation)

    def reset(self, seed: int) -> None:
        """Forget everything, and draw from this seed."""
        seeds = np.random.SeedSequence(seed).generate_state(len(self.children))
        for child, child_seed in zip(self.children, seeds.tolist(), strict=True):
            child.reset(child_seed)

    def settle(self) -> None:
        """Let what was scored so far affect later scores. It is never called within an update."""
        for child in self.children:
            child.settle()

    def state_dict(self) -> dict[str, Any]:
        """Plain data for a checkpoint."""
        return {str(i): child.state_dict() for i, child in enumerate(self.children)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for i, child in enumerate(self.children):
            child.load_state_dict(state[str(i)])


def walk(reward: Reward) -> Iterator[Reward]:
    """This reward and all that it is built on."""
    yield reward
    for child in reward.children:
        yield from walk(child)


def draws_at_random(reward: Reward) -> bool:
    return any(each.is_random for each in walk(reward))


def needs_references(reward: Reward) -> bool:
    return any(each.needs_references for each in walk(reward))


class DerivedReward(Reward):
    """A reward that is worked out from its children's feedback."""

    @abstractmethod
    def feedback(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Feedback: ...

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return self.feedback(sources, hypotheses, references).scores


class MetricReward(Reward):
    """A metric's sentence score in [0, 1]. An error rate pays max(0, 1 − rate)."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.needs_references = metric, metric.needs_references

    def adapt_to(self, segmentation: Segmentation) -> None:
        super().adapt_to(segmentation)
        self.metric = self.metric.adapted(segmentation)

    def score(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> FloatArray:
        return self._scaled(self.metric.statistics(hypotheses, references, sources=sources))

    def _scaled(self, statistics: FloatArray) -> FloatArray:
        scores = self.metric.sentence_score(statistics) / 100
        return np.clip(scores if self.metric.higher_is_better else 1 - scores, 0.0, 1.0)


class WeightedSum(DerivedReward):
    """Each named term is reported as a part, before its weight is applied."""

    def __init__(self, terms: dict[str, tuple[float, Reward]]) -> None:
        self._terms = terms
        self.children = [reward for _, reward in terms.values()]

    def feedback(
        self, sources: Sequence[str], hypotheses: Sequence[str], references: References
    ) -> Feedback:
        total, parts = np.zeros(len(hypotheses)), {}
        for name, (weight, reward) in self._terms.items():
            term = reward.feedback(sources, hypotheses, references)
            total += weight * term.scores
            parts[name] = term.scores
            parts |= {f"{name}/{inner}": values for inner, values in term.parts.items()}
        return Feedback(total, parts)
