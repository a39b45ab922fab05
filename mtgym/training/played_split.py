"""Scoring a model by letting it play a split, for a run whose environment decides what it sees."""

import re
import shlex
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from mtgym.data import Dataset, Task
from mtgym.envs.episodes import Episodes
from mtgym.envs.problem import PLAIN, Problem, spell_options
from mtgym.envs.user_wrappers import Watched, wrap
from mtgym.errors import require
from mtgym.models import Checkpoint, Decoder
from mtgym.models.observation_policy import ObservationPolicy
from mtgym.plugins import is_file_reference, load_object
from mtgym.rewards import Reward, make_reward
from mtgym.training.interaction import Actor
from mtgym.training.settings import RunSettings

_FILE = re.compile(r"[^\s(),*+=]*\.py:\w*")  # within the text of a reward


def dataset_of(checkpoint: Checkpoint, task: str | Task, split: str, **changes: Any) -> Dataset:
    """Return a split with the model's tokenizer, length cap and BLEU tokenizer, unless changed."""
    own = {key: getattr(checkpoint, key) for key in ("max_length", "length_ratio", "bleu_tokenize")}
    return Dataset(task, split=split, tokenizer=checkpoint.decoder.tokenizer, **own | changes)


class SplitPlayer:
    """Plays each sentence of a split once, always taking the policy's best action.

    Args:
        reward: In place of the environment's default. Playing leaves its state as it was.
    """

    def __init__(
        self,
        problem: Problem,
        checkpoint: Checkpoint,
        task: Task,
        split: str,
        reward: Reward | None = None,
    ) -> None:
        dataset = dataset_of(checkpoint, task, split)
        self._problem, self._reward, self._indices = problem, reward, np.arange(len(dataset))
        self._envs = problem.make_rows(dataset, reward=reward, show_references=False)
        self._load = cache(load_object)  # so that editing a wrapper's file does not reach the run

    def play(self, decoder: Decoder) -> Episodes:
        """Return an episode for each sentence. The wrappers are new, and seeded, at each call."""
        problem, state = self._problem, deepcopy(self._reward.state_dict()) if self._reward else {}
        envs = wrap(self._envs, problem.wrapper, seed=0, load=self._load)
        require_fit(decoder, problem, envs)
        if problem.wrapper:
            envs = Watched(envs, is_plain=problem.env is None, fixed_source=False)
        try:
            episodes, *_ = Actor(decoder, decoder, temperature=0).play(envs, self._indices)
        finally:
            if self._reward:
                self._reward.load_state_dict(state)
        require(
            None not in episodes.hypotheses,
            "A wrapper ended an episode before the environment did, so it has no text to score.",
        )
        return episodes


def require_fit(decoder: Decoder, problem: Problem, envs: VectorEnv) -> None:
    """Raise `MtgymError` unless the decoder is a policy for this environment of the problem."""
    if problem.env is None:
        return
    observations: Any = envs.single_observation_space
    actions: Any = envs.single_action_space
    require(
        isinstance(decoder, ObservationPolicy),
        f"The model translates text, and {problem.env} needs a policy on its observations. "
        "A frozen model for the environment goes in --env-option init=RUN.",
    )
    problem.require_playable(observations, actions)
    shape = decoder.describe()
    require(
        (shape["features"], shape["actions"]) == (observations.shape[0], actions.n),
        f"The policy has {shape['features']} inputs and {shape['actions']} actions, but "
        f"{problem.env} has {observations.shape[0]} and {actions.n}.",
    )


def record_problem(settings: RunSettings) -> dict[str, Any]:
    """Return what a checkpoint keeps of its problem, with paths that hold in any folder."""
    problem = settings.problem
    # What a user's environment shows or reports may depend on the reward. Ours only pay it.
    reward = None if problem.is_ours or settings.reward == "bleu" else settings.reward
    if isinstance(init := (options := problem.options).get("init"), str) and Path(init).exists():
        options["init"] = str(Path(init).resolve())
    env, *wrapper = (_resolved(name) for name in (problem.env, *problem.wrapper))
    code = filter(None, (env, *wrapper, *_FILE.findall(reward or "")))
    return {
        "env": env,
        "env_option": spell_options(options),
        "wrapper": wrapper,
        "reward": reward,
        "stamps": {name: _stamp(name) for name in code if ":" in name},
    }


def require_same_code(before: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to resume from a folder in which the run's relative paths name other code."""
    for names in zip(before["stamps"], now["stamps"], strict=False):
        old, new = (Path(name.rpartition(":")[0]) for name in names)
        require(
            not (old.is_file() and new.is_file()) or old.read_bytes() == new.read_bytes(),
            f"The run began with {old}, and from here would go on with {new}. "
            "Resume it from the folder in which it was started.",
        )


def problem_of(
    checkpoint: Checkpoint,
    env: str | None = None,
    env_option: Sequence[str] = (),
    wrapper: Sequence[str] = (),
) -> Problem | None:
    """Return the problem to score a checkpoint on, or None if it just translates.

    What is given replaces what it was trained with. Code that only the checkpoint names is run only
    if it is the very file, on this disk, that training ran.
    """
    saved = checkpoint.problem or {"env": None, "env_option": (), "wrapper": ()}
    if not env:
        _require_known(saved, "env", [saved["env"] or ""])
    if not wrapper:
        _require_known(saved, "wrapper", saved["wrapper"])
    env = env or saved["env"]
    if env == PLAIN and not env_option:  # which also leaves out the run's wrappers
        return Problem(wrapper=wrapper) if wrapper else None
    options = Problem(env, saved["env_option"]).options | Problem(env, env_option).options
    problem = Problem(env, spell_options(options), wrapper or saved["wrapper"])
    return problem if problem.env or problem.wrapper else None


def reward_of(checkpoint: Checkpoint, reward: str | None) -> Reward | None:
    """Return the given reward, or the one that a user's environment was given in training."""
    saved = checkpoint.problem or {}
    if not (text := reward or saved.get("reward")):
        return None
    if not reward:
        _require_known(saved, "reward", [text])
    made = make_reward(text, {"device": checkpoint.decoder.device.type})
    made.reset(0)
    return made


def _require_known(saved: dict[str, Any], flag: str, values: Sequence[str]) -> None:
    names = _FILE.findall(values[0]) if flag == "reward" else values
    require(
        all(":" not in name or _stamp(name) == (saved["stamps"].get(name) or 0) for name in names),
        f"The run's {flag} is code, and may not be what training ran on this machine. "
        f"If you trust it, add {' '.join(f'--{flag} {shlex.quote(each)}' for each in values)}",
    )


def _resolved(name: str | None) -> str | None:
    if not name or not is_file_reference(name):
        return name
    file, _, function = name.rpartition(":")
    return f"{Path(file).expanduser().resolve()}:{function}"


def _stamp(name: str) -> list[int] | None:
    """A file's inode and the time of its last change, which no copy or download can repeat."""
    path = Path(name.rpartition(":")[0])
    if not (is_file_reference(name) and path.is_file()):
        return None
    return [path.stat().st_ino, path.stat().st_ctime_ns]
