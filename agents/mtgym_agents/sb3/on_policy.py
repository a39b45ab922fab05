"""`sb3-ppo` and `sb3-a2c`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Batch, Context, Rollout, by_start
from mtgym_agents.reinforce import leave_one_out_mean
from mtgym_agents.sb3.actor_critic import DecoderPolicy
from mtgym_agents.sb3.method import StableBaselines
from mtgym_agents.values import additions, require_shares

_PASSED_ON = ("loss", "value_loss", "explained_variance", "approx_kl", "clip_fraction")


@dataclass(kw_only=True)
class OnPolicy(StableBaselines):
    family: ClassVar[str] = "policy-gradient"

    temperature: float = 0.8
    """Temperature of the policy, softmax(logits / temperature), in both sampling and the loss."""
    gae_lambda: float = 1.0
    """λ of generalised advantage estimation. 1 uses whole returns; lower values rely more on the
    value head, for less variance and more bias."""
    centre: bool = True
    """Subtract the mean total reward of the source's other samples from each episode's last reward.
    This removes the variance due to sentence difficulty, which the value head predicts badly. It
    needs at least 2 samples."""
    entropy: float = 0.0
    """Weight of a bonus for the policy's entropy at each visited state. Above 0 it needs --kl 0."""
    kl: float = by_start(0.03, random=0.002)
    """Weight of a penalty on the KL divergence from the policy to the initial model, computed
    exactly at each visited state. 0 turns it off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("temperature")
        self.require_non_negative("entropy", "kl")
        require_shares(self, "gae_lambda")
        if self.centre and self.samples < 2:
            raise MtgymError("Centring needs at least 2 samples for a source. Add --no-centre.")
        if self.entropy and self.kl:
            raise MtgymError("SB3's loss has one term for either entropy or kl. Add --kl 0.")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"kl": self.pull_range(), "temperature": (0.5, 1.0)}

    @property
    def departure(self) -> str:
        added = {"a leave-one-out baseline": self.centre, "a KL penalty": self.kl}
        return f"It takes each step on the whole batch, with no discount{additions(added)}."

    @property
    def known_bias(self) -> str:
        scale = "SB3 averages over tokens, not over episodes"
        return f"{scale}, and gae_lambda is below 1" if self.gae_lambda < 1 else scale

    def build_policy(self, context: Context, algorithm: type, **arguments: Any) -> None:
        """Create the model, and keep as attributes the parts of it that a run must save."""
        model = self.build(
            context,
            algorithm,
            DecoderPolicy,
            policy_kwargs={"temperature": self.temperature, "relative_entropy": self.kl > 0},
            n_steps=1,
            gae_lambda=self.gae_lambda,
            ent_coef=self.kl or self.entropy,
            normalize_advantage=False,  # so that kl means what it does for the other agents
            **arguments,
        )
        self.value = model.policy.value_net
        if self.kl:
            self.warm_start = model.policy.warm_start.decoder

    def learn(self, context: Context, batch: Batch) -> None:
        model, buffer = self._model, self._model.rollout_buffer
        rollout = context.rollout(batch, samples=self.samples, temperature=self.temperature)
        self._fill(context, rollout)
        model.train()
        found = {key.removeprefix("train/"): x for key, x in model.logger.name_to_value.items()}
        if "loss" not in found:  # A2C records only its terms
            weights = {"policy": 1.0, "entropy": model.ent_coef, "value": model.vf_coef}
            found["loss"] = sum(weight * found[f"{term}_loss"] for term, weight in weights.items())
        if self.kl:
            context.log(kl=found["entropy_loss"])
        context.log(advantage=buffer.advantages.mean(), advantage_std=buffer.advantages.std())
        context.log(**{key: found[key] for key in _PASSED_ON if key in found})

    @torch.no_grad()
    def _fill(self, context: Context, rollout: Rollout) -> None:
        """Fill SB3's buffer as if one environment had played the episodes one after another."""
        buffer, played, rewards = self._model.rollout_buffer, rollout.sequences, rollout.rewards
        steps = torch.arange(rewards.shape[1], device=context.device).expand_as(rewards)
        if self.centre:
            is_last = steps == played.lengths[:, None] - 1
            rewards = rewards - is_last * leave_one_out_mean(rollout.totals).view(-1, 1)
        columns: dict[str, Any] = {
            "actions": played.tokens,
            "rewards": rewards,
            "episode_starts": steps == 0,
            "values": self.value(context.predict(rollout.batch, played)),
            "log_probs": rollout.log_probs,
        }
        buffer.buffer_size = int(played.lengths.sum())
        buffer.reset()
        buffer.observations, buffer.full = self.observations(rollout), True
        for name, column in columns.items():
            getattr(buffer, name).flat = column[played.mask].cpu().numpy()
        buffer.compute_returns_and_advantage(torch.zeros(1), dones=np.ones(1))

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        if self.centre:  # the head then knows only how an episode stands among its siblings
            return None
        return self.value(context.predict(rollout.batch, rollout.sequences))


@dataclass(kw_only=True)
class Sb3Ppo(OnPolicy):
    """Stable-Baselines3's PPO, with the translation model as the policy.

    Rewards are not discounted, advantages are not normalised, and each epoch is one minibatch. By
    default it adds a leave-one-out baseline (see `centre`) and a KL penalty (see `kl`).
    """

    gae_lambda: float = 0.95
    epochs: int = 2
    """Optimiser steps on each batch of sampled episodes. Each step uses the whole batch."""
    clip: float = 0.2
    """PPO's ε: the ratio of a token's probability to its probability when sampled is clipped to 1 ±
    ε."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("epochs", "clip")

    known_bias = OnPolicy.known_bias  # `mtgym check` does not accept an inherited one

    def setup(self, context: Context) -> None:
        self.build_policy(context, PPO, batch_size=None, n_epochs=self.epochs, clip_range=self.clip)


@dataclass(kw_only=True)
class Sb3A2c(OnPolicy):
    """Stable-Baselines3's A2C, with the translation model as the policy.

    Rewards are not discounted. By default it adds a leave-one-out baseline (see `centre`) and a KL
    penalty (see `kl`).
    """

    known_bias = OnPolicy.known_bias  # `mtgym check` does not accept an inherited one

    def setup(self, context: Context) -> None:
        self.build_policy(context, A2C)
