"""What an episode is paid."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtgym.metrics import Metric, Segmentation
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.checked_calls import checked_batch
from mtgym.rewards.columns import with_columns


@dataclass(frozen=True)
class Feedback:
    """A reward's scores for N hypotheses, with named components for logging."""

    scores: FloatArray
    """(N,) the reward of each hypothesis."""
    parts: dict[str, FloatArray] = field(default_factory=dict)
    """(N,) for each named component, such as a term of a weighted sum before its weight."""

    def select(self, places: ArrayLike) -> "Feedback":
        """Return the feedback of the hypotheses at these places."""
        chosen = np.asarray(places, np.int64)
        return Feedback(self.scores[chosen], {name: x[chosen] for name, x in self.parts.items()})


class Reward(ABC):
    """The base class of rewards, which score a batch of translations.

    A subclass defines `score`. One that keeps a state, such as a random generator or a running
    average, also overrides `reset`, `settle`, `state_dict` and `load_state_dict` as needed.

    A run scores a whole rollout in one call, so `score` may compare the hypotheses that share a
    source. It may also name columns of the task as further arguments, and gets each as a list.
    """

    children: Sequence["Reward"] = ()
    """The rewards that this one is built on. They are reset, settled and saved with it."""
    is_random: bool = False
    """Whether scores are drawn at random. Such a reward cannot be a shaping potential."""
    needs_references: bool = False
    """Whether it reads references. If so, a split without any is refused before training."""
    needs_groups: bool = False
    """Whether it compares a source's hypotheses. A run that pays each on its own is refused."""
    trained_on: tuple[Any, ...] = ()
    """What its model was trained on, as in `Checkpoint.history`. That must not be scored."""

    @abstractmethod
    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        """Return (N,) rewards, one for each hypothesis.

        Args:
            sources: The N source sentences.
            hypotheses: The translation of each. Under potential shaping it may be unfinished.
            references: The references of each source, which are empty if the split has none.
        """

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        """Return the scores with their named components. The environment calls this.

        By default it calls `score`, and turns any failure into a `RewardError`.
        """
        score = with_columns(self.score, sources)
        return Feedback(checked_batch("reward", score, sources, hypotheses, references))

    def preview(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        """Call `feedback` without changing the reward's state, for prefixes and evaluation."""
        state = deepcopy(self.state_dict())
        try:
            return self.feedback(sources, hypotheses, references)
        finally:
            self.load_state_dict(state)

    def adapt_to(self, segmentation: Segmentation) -> None:
        """Split words as the target language needs, unless a tokenizer was chosen explicitly."""
        for child in self.children:
            child.adapt_to(segmentation)

    def reset(self, seed: int) -> None:
        """Clear the reward's state, and seed its random draws."""
        seeds = np.random.SeedSequence(seed).generate_state(len(self.children))
        for child, child_seed in zip(self.children, seeds.tolist(), strict=True):
            child.reset(child_seed)

    def settle(self) -> None:
        """Let the hypotheses scored so far affect later scores, as in a running average.

        An environment calls this when an episode starts. The trainer calls it when it draws new
        sources, so that all samples of a batch are scored against the same history.
        """
        for child in self.children:
            child.settle()

    def state_dict(self) -> dict[str, Any]:
        """Return the reward's state as plain data, for a checkpoint."""
        return {str(i): child.state_dict() for i, child in enumerate(self.children)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` returned."""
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


def history_of(reward: Reward) -> tuple[Any, ...]:
    return tuple(entry for each in walk(reward) for entry in each.trained_on)


def pay_together(
    reward: Reward,
    sources: Texts,
    hypotheses: Texts,
    references: References,
    ending: NDArray[np.int64],
) -> Feedback:
    """Score whole groups of episodes in one call.

    Args:
        ending: The episodes' places, in the order in which they end. A random reward draws in this
            order, so it pays the same as if each were scored at its end.
    """
    if not draws_at_random(reward):
        return reward.feedback(sources, hypotheses, references)
    ordered: list[Any] = [[each[i] for i in ending] for each in (sources, hypotheses, references)]
    return reward.feedback(*ordered).select(ending.argsort())


class DerivedReward(Reward):
    """The base of rewards that change another's feedback. By default it passes that on."""

    def __init__(self, reward: Reward) -> None:
        self.children = (reward,)

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        return self.children[0].feedback(sources, hypotheses, references)

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return self.feedback(sources, hypotheses, references).scores


class MetricReward(Reward):
    """Pays a metric's sentence score, divided by 100 and clipped to `[0, 1]`.

    An error rate such as TER pays `max(0, 1 − score / 100)`.

    Attributes:
        metric (Metric): The metric that scores each sentence.
    """

    def __init__(self, metric: Metric) -> None:
        self.metric, self.needs_references = metric, metric.needs_references

    def adapt_to(self, segmentation: Segmentation) -> None:
        super().adapt_to(segmentation)
        self.metric = self.metric.adapted(segmentation)

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        return self._scaled(self.metric.statistics(hypotheses, references, sources=sources))

    def _scaled(self, statistics: FloatArray) -> FloatArray:
        scores = self.metric.sentence_score(statistics) / 100
        return np.clip(scores if self.metric.higher_is_better else 1 - scores, 0.0, 1.0)


class WeightedSum(DerivedReward):
    """A weighted sum of rewards. Each term is reported as a part, before its weight."""

    def __init__(self, terms: dict[str, tuple[float, Reward]]) -> None:
        self._terms = terms
        self.children = [reward for _, reward in terms.values()]

    def feedback(self, sources: Texts, hypotheses: Texts, references: References) -> Feedback:
        total, parts = np.zeros(len(hypotheses)), {}
        for name, (weight, reward) in self._terms.items():
            term = reward.feedback(sources, hypotheses, references)
            total += weight * term.scores
            parts[name] = term.scores
            parts |= {f"{name}/{inner}": values for inner, values in term.parts.items()}
        return Feedback(total, parts)
