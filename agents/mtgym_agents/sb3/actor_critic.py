"""A decoder as the policy of Stable-Baselines3's PPO and A2C."""

import math
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from mtgym import MtgymError
from mtgym.training import frozen_copy
from mtgym_agents.sb3.reader import DecoderReader, Init, Reading, load_init
from mtgym_agents.values import ValueHead

_LOWEST_LOG_PROB = -1e4  # as good as -inf, but 0 times it is not NaN


class DecoderActorCritic(BasePolicy):
    """Replaces the networks of SB3's actor-critic policies with a decoder and a value head.

    `DecoderPolicy` describes the arguments.
    """

    features_extractor: DecoderReader
    action_dist: Any
    value_net: Any

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        use_sde: bool = False,  # PPO and A2C pass it, but allow it only for continuous actions
        *,
        init: Init = "pretrained",
        in_place: bool = False,
        temperature: float = 1.0,
        relative_entropy: bool = False,
        optimizer_class: Any = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not 0 < temperature < math.inf:
            raise MtgymError(f"temperature must be positive, got {temperature}.")
        checkpoint = load_init(init, in_place=in_place)
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            features_extractor_class=DecoderReader,
            features_extractor_kwargs={"decoder": checkpoint.decoder},
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        self.checkpoint, self.temperature = checkpoint, temperature
        self.warm_start = frozen_copy(self.features_extractor) if relative_entropy else None

    def _build(self, lr_schedule: Schedule) -> None:
        """Add the value head and the optimiser. SB3's version would reset the decoder."""
        self.value_net = ValueHead(self.features_extractor.decoder)
        rate: dict[str, Any] = {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(self.parameters(), **rate, **self.optimizer_kwargs)

    def forward(
        self, obs: Any, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Choose actions, and return them with the states' values and their log-probabilities."""
        reading = self.features_extractor(obs, acting=True)
        log_p, states = self._log_probs(reading, action_masks)
        actions = log_p.argmax(dim=-1)[states] if deterministic else draw(log_p.softmax(-1), states)
        return actions, reading.values(self.value_net), log_p[states, actions]

    def evaluate_actions(
        self, obs: Any, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the states' values, the actions' log-probabilities and the policy's entropies.

        With `relative_entropy`, the last is minus the KL divergence to the initial model.
        """
        reading = self.features_extractor(obs)
        log_p, states = self._log_probs(reading, action_masks)
        surprise = -log_p
        if self.warm_start is not None:
            surprise = surprise + self._log_probs(self.warm_start(obs), action_masks)[0]
        entropy = (log_p.softmax(dim=-1) * surprise).sum(dim=-1)
        return reading.values(self.value_net), log_p[states, actions], entropy[states]

    def get_distribution(self, obs: Any, action_masks: Any = None) -> Any:
        """Return the distribution over the next token for each observation."""
        log_p, states = self._log_probs(self.features_extractor(obs, acting=True), action_masks)
        return self.action_dist.proba_distribution(action_logits=log_p[states])

    def predict_values(self, obs: Any) -> Tensor:
        """Return the value head's estimate for each observation."""
        return self.features_extractor(obs, acting=True).values(self.value_net)

    def _log_probs(self, reading: Reading, action_masks: Any) -> tuple[Tensor, Tensor]:
        """(M, V) log π, and (R,) each observation's row in it."""
        logits, states = reading.logits, reading.states
        if action_masks is not None:  # equal states may now differ
            allowed = torch.as_tensor(action_masks, device=logits.device).bool()
            logits = logits[states].masked_fill(~allowed.reshape(len(states), -1), -torch.inf)
            states = torch.arange(len(states), device=logits.device)
            if logits.isneginf().all(dim=-1).any():
                raise MtgymError("An action mask rules out every action that the decoder has.")
        log_p = (logits / self.temperature).log_softmax(dim=-1)
        return log_p.clamp(min=_LOWEST_LOG_PROB), states

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return constructor_parameters(
            self, temperature=self.temperature, relative_entropy=self.warm_start is not None
        )


class DecoderPolicy(DecoderActorCritic, ActorCriticPolicy):
    """A translation model as the policy of Stable-Baselines3's `PPO` or `A2C`.

    Pass this class as the algorithm's policy, and `init` and the arguments after it in
    `policy_kwargs`. The critic is a value head on the model's hidden state, and its loss does not
    train the model.

    Args:
        observation_space: The environment's observation space. The algorithm passes it.
        action_space: The environment's action space. The algorithm passes it.
        lr_schedule: The learning-rate schedule. The algorithm passes it.
        use_sde: Ignored, since actions are discrete.
        init: The model to start from: `"pretrained"`, a run folder, a checkpoint file or a
            `Checkpoint`. The policy trains a copy of it, unless `in_place` is True.
        temperature: The policy is `softmax(logits / temperature)`.
        relative_entropy: Report minus the KL divergence to the initial model in place of the
            entropy, so that the algorithm's `ent_coef` becomes the weight of a KL penalty.
        optimizer_class: The PyTorch optimiser.
        optimizer_kwargs: Its arguments, apart from the learning rate.
    """


def draw(probabilities: Tensor, rows: Tensor) -> Tensor:
    """Sample one action from each of these rows. torch is far faster if asked for two."""
    return torch.multinomial(probabilities[rows], 2, replacement=True)[:, 0]


def constructor_parameters(policy: Any, **own: Any) -> dict[str, Any]:
    """What SB3's `policy.save` keeps, and `load` calls the class with."""
    shared = "observation_space", "action_space", "optimizer_class", "optimizer_kwargs"
    return {
        **{name: getattr(policy, name) for name in shared},
        "lr_schedule": policy._dummy_schedule,
        "init": policy.checkpoint,
        **own,
    }
