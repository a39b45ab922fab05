"""A decoder as the Q-network of Stable-Baselines3's DQN."""

import math
from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor

from mtgym import MtgymError
from mtgym.models import Decoder
from mtgym_agents.sb3.actor_critic import constructor_parameters, draw
from mtgym_agents.sb3.reader import DecoderReader, Init, load_init
from mtgym_agents.values import ValueHead

_MASKED_ADVANTAGE = -1.0


class DecoderQNetwork(BasePolicy):
    """Q(h, a) = V(h) + scale · (logit(a) − maxₐ logit), so that argmax Q is the greedy token."""

    features_extractor: DecoderReader

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        decoder: Decoder,
        *,
        scale: float,
        temperature: float,
    ) -> None:
        reader = DecoderReader(observation_space, decoder)
        super().__init__(observation_space, action_space, features_extractor=reader)
        self.value_net = ValueHead(decoder)
        self.scale, self.temperature = scale, temperature

    def forward(self, obs: Any) -> Tensor:
        """(R, V)."""
        reading = self.features_extractor(obs)
        logits, values = reading.logits, reading.values(self.value_net)
        advantages = self.scale * (logits - logits.amax(dim=-1, keepdim=True))
        # DQN explores with no mask. A masked action needs a finite Q that it cannot learn from.
        masked = self.features_extractor.decoder.masked_bias.isneginf()
        worst = values.detach() + _MASKED_ADVANTAGE
        return torch.where(masked, worst, values + advantages[reading.states])

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        reading = self.features_extractor(observation, acting=True)
        if deterministic or not self.temperature:
            return reading.logits.argmax(dim=-1)[reading.states]
        return draw((reading.logits / self.temperature).softmax(dim=-1), reading.states)


class DecoderQPolicy(DQNPolicy):
    """A translation model as the Q-network of Stable-Baselines3's `DQN`.

    Pass this class as the algorithm's policy, and `init` and the arguments after it in
    `policy_kwargs`. With a value head V, the action values are

        Q(h, a) = V(h) + scale · (logit of a − highest logit)

    so the best action is the token that greedy decoding would choose.

    Args:
        observation_space: The environment's observation space. The algorithm passes it.
        action_space: The environment's action space. The algorithm passes it.
        lr_schedule: The learning-rate schedule. The algorithm passes it.
        init: The model to start from: `"pretrained"`, a run folder, a checkpoint file or a
            `Checkpoint`. The policy trains a copy of it, unless `in_place` is True.
        scale: Converts logits to Q-values: a difference of 1 in logits is worth this much reward.
        temperature: 0 acts greedily whenever DQN's ε does not pick a random action. Above 0 those
            actions are sampled from `softmax(logits / temperature)`, unless `deterministic=True`.
        optimizer_class: The PyTorch optimiser.
        optimizer_kwargs: Its arguments, apart from the learning rate.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        *,
        init: Init = "pretrained",
        in_place: bool = False,
        scale: float = 0.03,
        temperature: float = 0.0,
        optimizer_class: Any = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not 0 < scale < math.inf:
            raise MtgymError(f"scale must be positive, got {scale}.")
        if not 0 <= temperature < math.inf:
            raise MtgymError(f"temperature must be 0 or more, got {temperature}.")
        self.checkpoint = load_init(init, in_place=in_place)
        self.scale, self.temperature = scale, temperature
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def make_q_net(self) -> Any:
        """Build the online network on the first call, and a frozen copy as the target after."""
        if hasattr(self, "q_net"):
            # Were the decoder shared, SB3's first target update would set its weights to 0.
            return deepcopy(self.q_net).requires_grad_(False)
        return DecoderQNetwork(
            self.observation_space,
            self.action_space,
            self.checkpoint.decoder,
            scale=self.scale,
            temperature=self.temperature,
        )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return constructor_parameters(self, scale=self.scale, temperature=self.temperature)
