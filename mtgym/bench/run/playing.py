"""Scoring a policy by letting it play, where the environment decides what it sees."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium.wrappers import RecordEpisodeStatistics

from mtgym.bench.plan.jobs import Job
from mtgym.bench.results import RETURN
from mtgym.data import Dataset, Task
from mtgym.envs import Meter
from mtgym.envs.episodes import Episodes, mean_statistics, play
from mtgym.envs.policy_evaluation import action_function
from mtgym.envs.user_envs import Copies, Counted
from mtgym.envs.user_wrappers import wrap
from mtgym.errors import require
from mtgym.models import Checkpoint
from mtgym.rewards import Reward, make_reward
from mtgym.training import RunSettings
from mtgym.training.played_split import SplitPlayer


@dataclass(frozen=True)
class Outcome:
    """What a policy made of a split."""

    hypotheses: list[str]
    statistics: dict[str, float] = field(default_factory=dict)
    """The mean of each of the environment's statistics."""
    returns: list[float] | None = None
    """Each episode's total reward before any wrapper, if it was played."""

    @property
    def reward(self) -> float | None:
        """The mean of the returns."""
        return None if self.returns is None else float(np.mean(self.returns))

    @classmethod
    def of(cls, played: Episodes) -> "Outcome":
        require(None not in played.hypotheses, "An episode was cut short before it had a text.")
        means = mean_statistics(played.statistics)
        return cls(played.hypotheses, means, played.returns.tolist())


def stored(last: Outcome, best: Outcome) -> dict[str, Any]:
    """The content of a job's file of translations."""
    means = last.statistics | ({} if last.reward is None else {RETURN: last.reward})
    returns = last.returns and {"last": last.returns, "best": best.returns}
    return {"last": last.hypotheses, "best": best.hypotheses, "means": means, "returns": returns}


def reward_for(settings: RunSettings) -> Reward | None:
    """The run's reward, or None for an environment that brings its own."""
    if not settings.passes_reward:
        return None
    return make_reward(settings.reward, {"device": settings.device})


def play_model(job: Job, model: Checkpoint, task: Task, split: str) -> Outcome:
    """Play each sentence greedily, in the job's environment and inside its wrappers."""
    player = SplitPlayer(job.settings.problem, model, task, split, reward_for(job.settings))
    return Outcome.of(player.play(model.decoder))


def play_policy(
    job: Job, policy: Any, task: Task, split: str, wrapper: Callable[[Any], Any] | None = None
) -> Outcome:
    """Play each sentence in the job's `env`, inside `wrapper` or else the job's wrappers.

    Only `predict` is given batches. Any other policy may keep a state, so it plays one at a time.
    """
    settings, act = job.settings, action_function(policy)
    problem, indices = settings.problem, np.arange(len(task.split(split)))
    given: dict[str, Any] = {"reward": reward_for(settings), "show_references": False}
    takes_batches = hasattr(policy, "predict") and not hasattr(policy, "reset")
    if batched := takes_batches and problem.is_ours and not wrapper:
        dataset = Dataset(task, split=split, bleu_tokenize=settings.bleu_tokenize)
        envs = problem.make_rows(dataset, **given)
    else:
        env = problem.make(
            task=task, pair=task.pair, split=split, bleu_tokenize=settings.bleu_tokenize, **given
        )
        # A script's own wrapper may change the reward, which must not change its score.
        env = paid = RecordEpisodeStatistics(env, len(indices), stats_key="unwrapped_episode")
        env = wrapper(env) if wrapper else env
        envs = Copies([Counted(env, str(problem.env), Meter())])

    def choose(_: Any, step: int, observations: Any) -> Any:
        if batched:
            return act(observations)
        if step == 0 and hasattr(policy, "reset"):
            policy.reset()
        return [int(act(observations[0])) - env.action_space.start]  # type: ignore[attr-defined]

    envs = wrap(envs, () if wrapper else problem.wrapper)
    envs.reset(seed=0)
    outcome = Outcome.of(play(envs, indices, choose))
    return outcome if batched else replace(outcome, returns=list(map(float, paid.return_queue)))


def play_untrained(job: Job, task: Task, split: str) -> Outcome:
    """Always take the first action, as the methods' policy does before its first update."""
    dataset = Dataset(task, split=split, bleu_tokenize=job.settings.bleu_tokenize)
    envs = job.settings.problem.make_rows(dataset, reward=reward_for(job.settings))
    envs.reset(seed=0)
    return Outcome.of(play(envs, np.arange(len(dataset)), lambda rows, *_: np.zeros_like(rows)))
