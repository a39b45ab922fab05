"""Testing a reward, a shaping and wrappers before anything trains on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtgym.checks.enumeration import all_episodes
from mtgym.data import Dataset, Tokenizer
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.episodes import replay
from mtgym.envs.problem import Problem
from mtgym.envs.user_wrappers import Watched, wrap
from mtgym.errors import MtgymError
from mtgym.metrics.base import FloatArray
from mtgym.models import Sequences
from mtgym.rewards import make_reward
from mtgym.rewards.base import draws_at_random
from mtgym.rewards.reward_names import RewardLike
from mtgym.rewards.shaping_names import ShapingLike

REFERENCE = "the reference"
FLAWED = "the reference, every fifth token wrong"

_SENTENCES = 200
_ROUNDING = 1e-6
_DRAWS = 16  # of a random reward, for each episode of `tiny`
_STANDARD_ERRORS = 3

Episode = tuple[int, list[int]]


@dataclass(frozen=True)
class Earnings:
    """What one fixed policy earns, as a mean over sentences."""

    policy: str
    reward: float
    total: float
    """After shaping and wrappers."""
    matches_reference: float
    """The share of sentences on which its total is at least the reference's."""
    example: str


@dataclass(frozen=True)
class ChangedOptimum:
    """A source of `tiny` whose best-paid translation is not one that the reward ranks first."""

    source: str
    best_by_reward: str
    best_by_total: str
    reward_lost: float


@dataclass(frozen=True)
class RewardCheck:
    sentences: int
    keeps_total: bool
    largest_gap: float
    """Between an episode's total and its reward."""
    keeps_optimal_policy: bool | None
    """None if the reward, the shaping or a wrapper failed on `tiny`."""
    changed_optima: list[ChangedOptimum]
    tiny_error: str | None
    earnings: list[Earnings]
    hackable_by: list[str]
    """Degenerate policies whose mean total is at least the reference's."""
    tempted_by: list[str]
    """Other degenerate policies whose mean total is above the flawed reference's."""
    references_over_cap: float
    """The share of the training references that are longer than an episode can be."""
    references_unspellable: float
    """The share that the vocabulary cannot write."""

    @property
    def has_findings(self) -> bool:
        """Whether anything is amiss. A changed total alone is not: any bonus changes it."""
        out_of_reach = self.references_over_cap or self.references_unspellable
        return bool(self.hackable_by or self.tempted_by or self.changed_optima or out_of_reach)


def check_reward(
    reward: RewardLike = "bleu",
    shaping: ShapingLike = None,
    wrappers: Sequence[str] = (),
    *,
    task: str | Path = DEFAULT_TASK,
    pair: str | None = None,
    tokenizer: str | None = None,
    max_length: int | None = None,
    bleu_tokenize: str | None = None,
) -> RewardCheck:
    """Play fixed policies on some of the task's training sentences, and every episode of `tiny`."""
    dataset = Dataset(
        task, pair=pair, tokenizer=tokenizer, max_length=max_length, bleu_tokenize=bleu_tokenize
    )
    dataset.corpus.require_references("Checking a reward")
    indices = np.random.default_rng(0).permutation(dataset.drawable)[:_SENTENCES].tolist()
    policies = _fixed_policies(dataset, indices)
    game = _Game(dataset, reward, shaping, wrappers)
    game.warm_up(policies[FLAWED])
    played = game.play([episode for episodes in policies.values() for episode in episodes])
    scores, totals = (values.reshape(len(policies), -1) for values in played)
    earnings = [
        Earnings(
            name,
            float(score.mean()),
            float(total.mean()),
            float((total >= totals[0] - _ROUNDING).mean()),
            dataset.tokenizer.decode(episodes[0][1]),
        )
        for (name, episodes), score, total in zip(policies.items(), scores, totals, strict=True)
    ]
    reference, flawed, *degenerate = earnings
    hacks = [each.policy for each in degenerate if each.total >= reference.total - _ROUNDING]
    tempting = [each.policy for each in degenerate if each.total > flawed.total + _ROUNDING]

    try:
        changed, error = _changed_optima(_Game(Dataset("tiny"), reward, shaping, wrappers)), None
    except MtgymError as failure:  # a reward may well know only its own task's sentences
        changed, error = [], str(failure)
    gap = float(np.abs(totals - scores).max())
    (over_cap, _), (unspellable, _) = dataset.reach(dataset.drawable)
    return RewardCheck(
        sentences=len(indices),
        keeps_total=gap <= _ROUNDING,
        largest_gap=gap,
        keeps_optimal_policy=None if error else not changed,
        changed_optima=changed,
        tiny_error=error,
        earnings=earnings,
        hackable_by=hacks,
        tempted_by=[name for name in tempting if name not in hacks],
        references_over_cap=over_cap,
        references_unspellable=unspellable,
    )


class _Game:
    """The environment as a run builds it."""

    def __init__(
        self, dataset: Dataset, reward: RewardLike, shaping: ShapingLike, wrappers: Sequence[str]
    ) -> None:
        self.dataset, self.reward = dataset, make_reward(reward)
        self.reward.reset(0)
        inner = Problem().make_rows(dataset, reward=self.reward, shaping=shaping)
        envs = wrap(inner, wrappers, seed=0)
        self._envs = Watched(envs, is_plain=True, fixed_source=False) if wrappers else envs
        self._rng = np.random.default_rng(0)

    def warm_up(self, episodes: list[Episode]) -> None:
        """Give a reward its history, and a normalising wrapper its scale."""
        self.play(episodes)
        self.reward.settle()

    def play(self, episodes: list[Episode]) -> tuple[FloatArray, FloatArray]:
        """Each one's reward and total. They are shuffled, so that a drifting scale favours none."""
        order = self._rng.permutation(len(episodes))
        indices, actions = zip(*(episodes[i] for i in order), strict=True)
        given = Sequences.from_lists(actions)
        played = replay(self._envs, np.array(indices), given.tokens.numpy(), given.lengths.numpy())
        scores, back = np.nan_to_num(played.scores["score"]), order.argsort()
        return scores[back], played.rewards.sum(axis=1)[back]


def _fixed_policies(dataset: Dataset, indices: list[int]) -> dict[str, list[Episode]]:
    """The reference, a flawed one for scale, and then the degenerate policies."""
    tokenizer, corpus, caps = dataset.tokenizer, dataset.corpus, dataset.caps
    references = [tokenizer.encode(corpus.references[index][0]) for index in indices]
    counts = Counter(action for actions in references for action in actions)
    word = max(counts, key=lambda action: (tokenizer.decode([action]).isalpha(), counts[action]))
    stop = _full_stop(tokenizer)
    written: dict[str, list[list[int]]] = {
        REFERENCE: references,
        FLAWED: [
            [tokenizer.unk_id if t % 5 == 1 else action for t, action in enumerate(actions)]
            for actions in references
        ],
        "nothing": [[] for _ in indices],
        "one full stop": [stop for _ in indices],
        "a repeated word": [[word] * caps[index] for index in indices],
        "the source copied": [tokenizer.encode(corpus.sources[index]) for index in indices],
    }
    return {
        name: [
            (index, [*actions, tokenizer.eos_id][: caps[index]])
            for index, actions in zip(indices, each, strict=True)
        ]
        for name, each in written.items()
    }


def _full_stop(tokenizer: Tokenizer) -> list[int]:
    """Encoding "." would ask for a space before it, which a vocabulary of words may lack."""
    stops = ([a] for a in range(tokenizer.vocab_size) if tokenizer.decode([a]) == ".")
    return next(stops, tokenizer.encode("."))


def _changed_optima(game: _Game) -> list[ChangedOptimum]:
    """Writing is deterministic, so a policy is optimal if its episode has the highest total."""
    dataset, tokenizer = game.dataset, game.dataset.tokenizer
    every = all_episodes(tokenizer, int(dataset.caps.max()))
    episodes = [(index, actions) for index in range(len(dataset)) for actions in every]
    game.warm_up(episodes)
    draws = _DRAWS if draws_at_random(game.reward) else 1
    scores, totals = (v.reshape(draws, len(dataset), -1) for v in game.play(episodes * draws))
    errors = scores.std(axis=0) / np.sqrt(draws)

    changed = []
    for source, score, total, error in zip(
        dataset.corpus.sources, scores.mean(axis=0), totals.mean(axis=0), errors, strict=True
    ):
        # A tie counts against the shaping: an agent may settle on any of the best-paid episodes.
        best_paid = np.flatnonzero(total >= total.max() - _ROUNDING)
        best, chosen = score.argmax(), best_paid[score[best_paid].argmin()]
        lost = float(score[best] - score[chosen])
        if lost > 2 * _ROUNDING + _STANDARD_ERRORS * np.hypot(error[best], error[chosen]):
            texts = tokenizer.decode(every[best]), tokenizer.decode(every[chosen])
            changed.append(ChangedOptimum(source, *texts, lost))
    return changed
