"""Testing a reward, a shaping and wrappers before anything trains on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtgym.checks.check_result import Finding
from mtgym.checks.gradient import all_episodes
from mtgym.data import Dataset, Tokenizer
from mtgym.envs.episodes import replay
from mtgym.envs.problem import Problem
from mtgym.envs.user_wrappers import Watched, wrap
from mtgym.errors import MtgymError
from mtgym.metrics.base import FloatArray
from mtgym.models import Sequences
from mtgym.rewards import make_reward
from mtgym.rewards.base import draws_at_random

REFERENCE = "the reference"
FLAWED = "the reference, every fifth token wrong"

_SENTENCES = 200
_ROUNDING = 1e-6
_DRAWS = 16  # of a random reward, for each episode of `tiny`
_STANDARD_ERRORS = 3

Episode = tuple[int, list[int]]


def check_reward(
    dataset: Dataset, reward: str, shaping: str | None, wrappers: Sequence[str]
) -> Iterator[Finding]:
    """Play fixed policies on some of the dataset's sentences, and every episode of `tiny`.

    The first finding has what each policy earns, as means over the sentences: its `reward`, its
    `total` after shaping and wrappers, and the share on which that is at least the reference's.
    A finding with nothing to say has an empty message.
    """
    dataset.corpus.require_references("Checking a reward")
    indices = np.random.default_rng(0).permutation(dataset.drawable)[:_SENTENCES].tolist()
    policies = _fixed_policies(dataset, indices)
    game = _Game(dataset, reward, shaping, wrappers)
    game.warm_up(policies[FLAWED])
    played = game.play([episode for episodes in policies.values() for episode in episodes])
    scores, totals = (values.reshape(len(policies), -1) for values in played)
    earnings = [
        {
            "policy": name,
            "reward": float(score.mean()),
            "total": float(total.mean()),
            "matches_reference": float((total >= totals[0] - _ROUNDING).mean()),
            "example": dataset.tokenizer.decode(episodes[0][1]),
        }
        for (name, episodes), score, total in zip(policies.items(), scores, totals, strict=True)
    ]
    yield Finding("earnings", True, "", {"sentences": len(indices), "earnings": earnings})

    (over_cap, _), (unspellable, _) = dataset.reach(dataset.drawable)
    is_in_reach = not (over_cap or unspellable)
    message = (
        f"Out of reach: {100 * over_cap:.3g}% of the references exceed the cap, "
        f"and {100 * unspellable:.3g}% cannot be spelled."
    )
    shares = {"references_over_cap": over_cap, "references_unspellable": unspellable}
    yield Finding("reach", is_in_reach, "" if is_in_reach else message, shares)

    paid = dict(zip(policies, totals.mean(axis=1), strict=True))
    reference, flawed = paid.pop(REFERENCE), paid.pop(FLAWED)
    hacks = [name for name in paid if paid[name] >= reference - _ROUNDING]
    message = "Every degenerate policy is paid less than the reference."
    if hacks:
        message = f"Hackable. Paid at least as much as the reference: {', '.join(hacks)}."
    yield Finding("hackable", not hacks, message, {"hackable_by": hacks})
    tempting = [name for name in paid if paid[name] > flawed + _ROUNDING and name not in hacks]
    message = f"Tempting. Paid more than a flawed translation: {', '.join(tempting)}."
    yield Finding("tempting", not tempting, message if tempting else "", {"tempted_by": tempting})

    gap = float(np.abs(totals - scores).max())
    message = "The total is kept: every episode's steps add up to its reward."
    if gap > _ROUNDING:  # which fails nothing, since any bonus does it
        message = f"The total is changed: it differs from the reward by up to {gap:.3g}."
    yield Finding("total", True, message, {"keeps_total": gap <= _ROUNDING, "largest_gap": gap})

    try:
        changed, error = _changed_optima(_Game(Dataset("tiny"), reward, shaping, wrappers)), None
    except MtgymError as failure:  # a reward may well know only its own task's sentences
        changed, error = [], str(failure)
    if error:
        message = f"The optimal policy could not be checked on tiny. {error}"
    elif changed:
        message = "On tiny, the optimal policy is changed:"
    elif hacks:
        message = "The sentences of tiny are too short to show the hack: its optimum is kept."
    else:
        message = "On tiny, the optimal policy is kept: the best-paid episodes score best."
    figures = {"keeps_optimal_policy": None if error else not changed, "tiny_error": error}
    yield Finding("optimum", not changed, message, figures | {"changed_optima": changed}, not error)


class _Game:
    """The environment as a run builds it."""

    def __init__(
        self, dataset: Dataset, reward: str, shaping: str | None, wrappers: Sequence[str]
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
        """Return each episode's reward and total. The order is random, as the scale may drift."""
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
    """Return the actions that write ".", without the space that `encode` puts before it."""
    stops = ([a] for a in range(tokenizer.vocab_size) if tokenizer.decode([a]) == ".")
    return next(stops, tokenizer.encode("."))


def _changed_optima(game: _Game) -> list[dict[str, Any]]:
    """Find the sources whose best-paid translation is not one that the reward ranks first."""
    dataset, tokenizer = game.dataset, game.dataset.tokenizer
    every = all_episodes(tokenizer, int(dataset.caps.max()))
    episodes = [(index, actions) for index in range(len(dataset)) for actions in every]
    game.warm_up(episodes)
    draws = _DRAWS if draws_at_random(game.reward) else 1
    scores, totals = (v.reshape(draws, len(dataset), -1) for v in game.play(episodes * draws))
    errors = scores.std(axis=0) / np.sqrt(draws)

    changed, texts = [], list(map(tokenizer.decode, every))
    for source, score, total, error in zip(
        dataset.corpus.sources, scores.mean(axis=0), totals.mean(axis=0), errors, strict=True
    ):
        # A tie counts against the shaping: an agent may settle on any of the best-paid episodes.
        best_paid = np.flatnonzero(total >= total.max() - _ROUNDING)
        best, chosen = score.argmax(), best_paid[score[best_paid].argmin()]
        lost = float(score[best] - score[chosen])
        if lost > 2 * _ROUNDING + _STANDARD_ERRORS * np.hypot(error[best], error[chosen]):
            found = {
                "source": source,
                "best_by_reward": texts[best],
                "best_by_total": texts[chosen],
            }
            changed.append(found | {"reward_lost": lost})
    return changed
