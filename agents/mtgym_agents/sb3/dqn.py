"""`sb3-dqn`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from stable_baselines3 import DQN
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from torch import Tensor

from mtgym.training import Context, Rollout, usual_rate
from mtgym_agents.sb3.batch_env import BatchVecEnv
from mtgym_agents.sb3.buffers import BatchReplayBuffer
from mtgym_agents.sb3.lockstep import LockstepQPolicy
from mtgym_agents.sb3.method import StableBaselines
from mtgym_agents.values import require_shares


@dataclass(kw_only=True)
class Sb3Dqn(StableBaselines):
    """Stable-Baselines3's DQN, with the translation model as the Q-network.

    With a value head V, and no discounting:

        Q(h, a) = V(h) + scale · (logit of a − highest logit)

    By default it explores by sampling from the model, not by uniformly random actions.
    """

    family: ClassVar[str] = "value-based"
    default_episodes: ClassVar[int] = 10_000

    lr: float = usual_rate(1e-4)
    scale: float = 0.03
    """Converts logits to Q-values: a difference of 1 in logits is worth this much reward."""
    temperature: float = 0.7
    """Actions are sampled from softmax(logits / temperature). 0 acts greedily, so that only
    --epsilon explores."""
    epsilon: float = 0.0
    """The probability that, at a given step, all parallel episodes take a uniformly random
    action."""
    replays: int = 4
    """Optimiser steps after each batch of episodes. The target network is copied once a batch."""
    replay_batch: int = 128
    """Transitions drawn from the replay buffer for each optimiser step."""
    replay_size: int = 20_000
    """Capacity of the replay buffer, in transitions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("scale", "replays", "replay_batch", "replay_size")
        self.require_non_negative("temperature")
        require_shares(self, "epsilon")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"scale": (0.01, 0.1), "temperature": (0.5, 1.0)}

    @property
    def departure(self) -> str:
        return "It explores by sampling from its own model." if self.temperature else ""

    def build(self, env: BatchVecEnv, policy_kwargs: dict[str, Any], **shared: Any) -> DQN:
        model = DQN(
            LockstepQPolicy,
            env,
            policy_kwargs=policy_kwargs | {"scale": self.scale, "temperature": self.temperature},
            buffer_size=self.replay_size,
            replay_buffer_class=BatchReplayBuffer,
            replay_buffer_kwargs={"env": env},
            learning_starts=0,
            batch_size=self.replay_batch,
            gradient_steps=self.replays,
            exploration_initial_eps=self.epsilon,
            exploration_final_eps=self.epsilon,
            **shared,
        )
        model.exploration_rate = self.epsilon  # or the first step after a resume would use 0
        online: Any = model.q_net
        self.value, self.replay = online.value_net, model.replay_buffer
        return model

    def set_rollout_length(self, steps: int) -> None:
        self._model.train_freq = TrainFreq(steps, TrainFrequencyUnit.STEP)
        # One copy falls in the collection wherever SB3's counter stands, so neither needs saving.
        self._model.target_update_interval = steps * self._env.num_envs

    def figures(self, recorded: dict[str, Any]) -> dict[str, float]:
        return {"loss": recorded["train/loss"]}

    def values(self, context: Context, rollout: Rollout) -> Tensor:
        return self.value(context.predict(rollout.batch, rollout.sequences))
