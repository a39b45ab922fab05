"""`sb3-dqn`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.utils import polyak_update
from torch import Tensor

from mtgym.models import Decoder
from mtgym.training import Batch, Context, Rollout, usual_rate
from mtgym_agents.sb3.method import StableBaselines
from mtgym_agents.sb3.q_policy import DecoderQPolicy
from mtgym_agents.values import require_shares

_GREEDY = 1e-6  # a temperature that leaves only the best action


class _Exploring:
    """A scorer that samples from a decoder, or with chance ε takes any action uniformly."""

    def __init__(self, decoder: Decoder, temperature: float, epsilon: float) -> None:
        self._decoder, self._temperature, self._epsilon = decoder, temperature or _GREEDY, epsilon
        self.tokenizer, self.encode, self.select = decoder.tokenizer, decoder.encode, decoder.select

    def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
        scores, state = self._decoder.step(state, tokens)
        usual, allowed = (scores / self._temperature).softmax(dim=-1), scores.isfinite()
        uniform = allowed / allowed.sum(dim=-1, keepdim=True)
        return torch.lerp(usual, uniform, self._epsilon).log(), state


class _SavedReplay(DictReplayBuffer):
    """SB3's replay buffer, which a run can save as plain arrays."""

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: array[: self.size()] for name, array in self._arrays().items()}
        return {"position": self.pos, "full": self.full, "arrays": arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pos, self.full = state["position"], state["full"]
        for name, array in self._arrays().items():
            array[: self.size()] = state["arrays"][name]

    def _arrays(self) -> dict[str, NDArray[Any]]:
        following = {f"next_{key}": array for key, array in self.next_observations.items()}
        others = {"actions": self.actions, "rewards": self.rewards, "dones": self.dones}
        return self.observations | following | others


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
    """The probability that a step takes a uniformly random action."""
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

    def setup(self, context: Context) -> None:
        model = self.build(
            context,
            DQN,
            DecoderQPolicy,
            policy_kwargs={"scale": self.scale},
            buffer_size=self.replay_size,
            replay_buffer_class=_SavedReplay,
            replay_buffer_kwargs={"handle_timeout_termination": False},
        )
        self.value, self.replay = model.q_net.value_net, model.replay_buffer

    def learn(self, context: Context, batch: Batch) -> None:
        policy, model = _Exploring(context.decoder, self.temperature, self.epsilon), self._model
        rollout = context.rollout(batch, samples=self.samples, scorer=policy)
        seen, real = self.observations(rollout), rollout.mask
        ends = np.roll(seen["prefix_length"].ravel() == 0, -1)
        actions, paid = (x[real].cpu().numpy() for x in (rollout.sequences.tokens, rollout.rewards))
        for step, has_ended in enumerate(ends):
            before = {key: each[step] for key, each in seen.items()}
            after = before | {"prefix_length": 0 if has_ended else before["prefix_length"] + 1}
            self.replay.add(before, after, actions[step], paid[step], has_ended, [])
        polyak_update(model.q_net.parameters(), model.q_net_target.parameters(), tau=1.0)
        model.train(self.replays, self.replay_batch)
        context.log(loss=model.logger.name_to_value["train/loss"])

    def values(self, context: Context, rollout: Rollout) -> Tensor:
        return self.value(context.predict(rollout.batch, rollout.sequences))
