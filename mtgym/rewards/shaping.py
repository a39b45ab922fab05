"""Paying something on the way, and not only at the end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mtgym.errors import require
from mtgym.metrics import Segmentation
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.checked_calls import RewardError, checked_batch, checked_value
from mtgym.rewards.base import draws_at_random, needs_references
from mtgym.rewards.columns import with_columns
from mtgym.rewards.reward_names import RewardLike, make_reward


@dataclass(frozen=True)
class Step:
    """One step of an episode, as it is passed to a shaping bonus."""

    source: str
    """The sentence being translated."""
    before: str
    """The text written before this action."""
    after: str
    """The text written after this action. The end token adds nothing to it."""
    references: tuple[str, ...]
    """The source's reference translations."""
    action: int
    """The id of the token that was written."""
    position: int
    """The number of earlier actions in the episode, so 0 for the first."""
    is_last: bool
    """Whether this action ended the episode."""


class Shaping:
    """The base class of reward shaping, which adds a payment to every step.

    A subclass defines `potential` (Φ), `bonus`, or both. On top of the reward, a step then pays

        γ · Φ(prefix after the step) − Φ(prefix before it) + bonus

    Either may name columns of the task as further arguments, and gets each as a list.
    """

    gamma: float = 1.0
    """The discount γ in the formula. It should equal the agent's discount."""
    needs_references: bool = False
    """Whether it reads references. If so, a split without any is refused before training."""

    def potential(self, sources: Texts, prefixes: Texts, references: References) -> FloatArray:
        """Return (N,) the potential Φ of N unfinished translations.

        The environment takes Φ as 0 before the first action and after the last.
        """
        return np.zeros(len(prefixes))

    def bonus(self, steps: Sequence[Step]) -> FloatArray:
        """Return (N,) the bonus for the step that each of N episodes has just taken."""
        return np.zeros(len(steps))

    def adapt_to(self, segmentation: Segmentation) -> None:
        """Split words as the target language needs, unless a tokenizer was chosen explicitly."""

    @property
    def has_potential(self) -> bool:
        """Whether the class defines `potential`. If not, the environment does not call it."""
        return type(self).potential is not Shaping.potential

    @property
    def has_bonus(self) -> bool:
        """Whether the class defines `bonus`. If not, the environment does not call it."""
        return type(self).bonus is not Shaping.bonus


def checked_potential(
    shaping: Shaping, sources: Texts, prefixes: Texts, references: References
) -> FloatArray:
    potential = with_columns(shaping.potential, sources)
    return checked_batch("potential", potential, sources, prefixes, references)


def checked_bonus(shaping: Shaping, steps: Sequence[Step]) -> FloatArray:
    sources, texts = [step.source for step in steps], [step.after for step in steps]
    bonus = with_columns(shaping.bonus, sources, places=1)
    return checked_batch("bonus", lambda _, __, some: bonus(some), sources, texts, steps)


class PotentialShaping(Shaping):
    """Potential-based shaping, in which Φ is a reward's score of the text written so far.

    It leaves an episode's return, discounted by `gamma`, unchanged.

    Args:
        reward: What scores the prefixes, as for `make_reward`. It must not be random.
        gamma: The agent's discount, above 0 and at most 1.

    Attributes:
        reward (Reward): The reward that scores the prefixes.
    """

    def __init__(self, reward: RewardLike, *, gamma: float = 1.0) -> None:
        require(0 < gamma <= 1, f"gamma must be above 0 and at most 1, got {gamma}.")
        self.reward, self.gamma = make_reward(reward), gamma
        self.needs_references = needs_references(self.reward)
        # The last prefix is the whole hypothesis. Its clean score would undo the noise, and
        # a noisy one would be a second opinion.
        require(
            not draws_at_random(self.reward),
            "A noisy or withheld reward cannot be a potential: its prefix scores would give "
            "away what it hides. To reveal them on purpose, name one, as in potential(bleu).",
        )

    def adapt_to(self, segmentation: Segmentation) -> None:
        self.reward.adapt_to(segmentation)

    def potential(self, sources: Texts, prefixes: Texts, references: References) -> FloatArray:
        try:
            return self.reward.preview(sources, prefixes, references).scores
        except RewardError as error:
            raise RewardError(f"{error} It was scoring a prefix, as a potential.") from error


class BonusShaping(Shaping):
    """Pays `function(step)` at every step. This can change which translation is best."""

    def __init__(self, function: Callable[[Step], float]) -> None:
        require(callable(function), f"A bonus is a function of a step, not {function!r}.")
        self.function = function
        """The function from a `Step` to its bonus."""

    def bonus(self, steps: Sequence[Step]) -> FloatArray:
        function = with_columns(self.function, [step.source for step in steps], places=1)
        return np.array(
            [checked_value("bonus", partial(function, s), s.source, s.after) for s in steps]
        )


class ShapingSum(Shaping):
    has_potential = has_bonus = False

    def __init__(self, terms: Sequence[tuple[float, Shaping]]) -> None:
        self._potentials = [(weight, each) for weight, each in terms if each.has_potential]
        self._bonuses = [(weight, each) for weight, each in terms if each.has_bonus]
        self.has_potential, self.has_bonus = bool(self._potentials), bool(self._bonuses)
        gammas = {each.gamma for _, each in self._potentials} or {1.0}
        require(len(gammas) == 1, "The potentials of a sum must have the same gamma.")
        (self.gamma,) = gammas
        self.needs_references = any(each.needs_references for _, each in terms)

    def adapt_to(self, segmentation: Segmentation) -> None:
        for _, each in (*self._potentials, *self._bonuses):
            each.adapt_to(segmentation)

    def potential(self, sources: Texts, prefixes: Texts, references: References) -> FloatArray:
        sentences, zero = (sources, prefixes, references), np.zeros(len(prefixes))
        return sum((w * checked_potential(each, *sentences) for w, each in self._potentials), zero)

    def bonus(self, steps: Sequence[Step]) -> FloatArray:
        zero = np.zeros(len(steps))
        return sum((weight * checked_bonus(each, steps) for weight, each in self._bonuses), zero)
