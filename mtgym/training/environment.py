"""The vector environment that rollouts are played through, inside the users' wrappers."""

from collections.abc import Iterator, Sequence

from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from mtgym.data import Dataset
from mtgym.envs import TranslationVectorEnv
from mtgym.errors import MtgymError, require
from mtgym.plugins import load_object
from mtgym.rewards import Reward
from mtgym.rewards.shaping_names import ShapingLike

_ROWS = 256


def rollout_environment(
    dataset: Dataset, reward: Reward, shaping: ShapingLike, wrappers: Sequence[str], *, seed: int
) -> VectorEnv:
    """Its finished rows idle, and the caller resets and settles the reward."""
    inner = TranslationVectorEnv(
        _ROWS,
        dataset.task,
        split=dataset.split,
        reward=reward,
        shaping=shaping,
        max_length=dataset.max_length,
        tokenizer=dataset.tokenizer,
        autoreset_mode=AutoresetMode.DISABLED,
        manage_reward=False,
    )
    envs = _wrap(inner, wrappers)
    envs.reset(seed=seed)
    return envs


def _wrap(envs: VectorEnv, references: Sequence[str]) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost."""
    for reference in references:
        function = load_object(reference)
        try:
            envs = function(envs)
        except Exception as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}.") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    return envs


def layers(envs: VectorEnv) -> Iterator[VectorEnv]:
    """Each wrapper, the outermost first."""
    while isinstance(envs, VectorWrapper):
        yield envs
        envs = envs.env
