"""`sb3-ppo` and `sb3-a2c`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from stable_baselines3 import A2C, PPO
from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Context, Rollout, by_start
from mtgym_agents.sb3.batch_env import BatchVecEnv
from mtgym_agents.sb3.buffers import BatchRolloutBuffer
from mtgym_agents.sb3.lockstep import LockstepPolicy
from mtgym_agents.sb3.method import StableBaselines
from mtgym_agents.values import additions, require_shares

_PASSED_ON = ("value_loss", "explained_variance", "approx_kl", "clip_fraction")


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

    def algorithm(self, env: BatchVecEnv, **arguments: Any) -> PPO | A2C:
        raise NotImplementedError

    def build(self, env: BatchVecEnv, policy_kwargs: dict[str, Any], **shared: Any) -> PPO | A2C:
        own = {"temperature": self.temperature, "relative_entropy": self.kl > 0}
        model: PPO | A2C = self.algorithm(
            env,
            policy_kwargs=policy_kwargs | own,
            gae_lambda=self.gae_lambda,
            ent_coef=self.kl or self.entropy,
            normalize_advantage=False,  # so that kl means what it does for the other agents
            rollout_buffer_class=BatchRolloutBuffer,
            rollout_buffer_kwargs={
                "env": env,
                "critic": lambda observations: model.policy.predict_values(observations),
                "centre_over": self.samples if self.centre else None,
            },
            **shared,
        )
        policy: Any = model.policy
        self.value = policy.value_net
        if self.kl:
            self.warm_start = policy.warm_start.decoder
        return model

    def set_rollout_length(self, steps: int) -> None:
        self._model.n_steps = self._model.rollout_buffer.buffer_size = steps

    def figures(self, recorded: dict[str, Any]) -> dict[str, float]:
        advantages, term = self._model.rollout_buffer.advantages, recorded["train/entropy_loss"]
        return {
            "advantage": advantages.mean(),
            "advantage_std": advantages.std(),
            **({"kl": term} if self.kl else {"entropy": -term}),
            **{key: recorded[f"train/{key}"] for key in _PASSED_ON if f"train/{key}" in recorded},
        }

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

    def algorithm(self, env: BatchVecEnv, **arguments: Any) -> PPO:
        return PPO(
            LockstepPolicy,
            env,
            n_steps=1,
            batch_size=env.num_envs,  # only to pass PPO's checks: the buffer decides
            n_epochs=self.epochs,
            clip_range=self.clip,
            **arguments,
        )

    def figures(self, recorded: dict[str, Any]) -> dict[str, float]:
        return super().figures(recorded) | {"loss": recorded["train/loss"]}


@dataclass(kw_only=True)
class Sb3A2c(OnPolicy):
    """Stable-Baselines3's A2C, with the translation model as the policy.

    Rewards are not discounted. By default it adds a leave-one-out baseline (see `centre`) and a KL
    penalty (see `kl`).
    """

    known_bias = OnPolicy.known_bias  # `mtgym check` does not accept an inherited one

    def algorithm(self, env: BatchVecEnv, **arguments: Any) -> A2C:
        return A2C(LockstepPolicy, env, **arguments)

    def figures(self, recorded: dict[str, Any]) -> dict[str, float]:
        weights = {"policy": 1.0, "entropy": self._model.ent_coef, "value": self._model.vf_coef}
        loss = sum(weight * recorded[f"train/{name}_loss"] for name, weight in weights.items())
        return super().figures(recorded) | {"loss": loss}
