"""What policy-gradient agents share, so that a new one only has to define its advantages."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from mtgym.errors import MtgymError, require
from mtgym.models import Predictions
from mtgym.training.context import Context
from mtgym.training.losses import likelihood_loss, policy_gradient_loss
from mtgym.training.method import Method, frozen_copy
from mtgym.training.rollout import Batch, Rollout
from mtgym.training.runs.start_defaults import by_start


@dataclass(kw_only=True)
class PolicyGradient(Method):
    """The base class of policy-gradient methods. Subclass it and write `advantages`.

    It samples episodes, and makes each token likelier in proportion to its advantage.
    """

    family: ClassVar[str] = "policy-gradient"

    samples: int = 4
    """The number of episodes sampled for each source."""
    temperature: float = 0.8
    """The policy is softmax(logits / temperature), in sampling and in the loss alike."""
    entropy: float = 0.0
    """The weight of a bonus for each visited state's entropy."""
    kl: float = by_start(0.03, random=0.002)
    """The weight of a penalty on each visited state's exact KL divergence to the initial model.

    From random weights it acts as an entropy bonus, so there the default is 0.002.
    """
    likelihood_mix: float = 0.0
    """The weight of the references' likelihood loss. Above 0 the agent reads references."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples", "temperature")
        self.require_non_negative("entropy", "kl", "likelihood_mix")

    @property
    def reads_references(self) -> bool:
        return self.likelihood_mix > 0

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """The settings that a benchmark may tune: `lr`, `temperature` and `kl`."""
        return super().tuning_ranges | {"kl": self.pull_range(), "temperature": (0.5, 1.0)}

    @property
    def known_bias(self) -> str | None:
        """The reason why its gradient is biased on purpose, or None if it should be unbiased.

        With a reason, `mtgym check` accepts a bias as long as the gradient points the right way. A
        subclass must declare `known_bias` again.
        """
        return None

    def setup(self, context: Context) -> None:
        """Keep a frozen copy of the initial decoder as `warm_start`, if `kl` is above 0.

        An override must call `super().setup(context)`.
        """
        if self.kl:
            self.warm_start = frozen_copy(context.decoder)

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        """Return advantages: (B, K) for each episode, or (R, T) for each step.

        `rollout.totals` and `rollout.returns` have these shapes. No gradient flows into the result.
        """
        raise MtgymError(f"{type(self).__name__} must define advantages() or loss().")

    def loss(self, context: Context, batch: Batch) -> Tensor:
        """`collect` episodes, compute their `advantages`, and return the `policy_loss`."""
        rollout = self.collect(context, batch)
        advantages = self.advantages(context, rollout)
        return self.policy_loss(context, rollout, self.policy(context, rollout), advantages)

    def collect(self, context: Context, batch: Batch) -> Rollout:
        """Sample and play `samples` episodes for each source, at `temperature`."""
        return context.rollout(batch, samples=self.samples, temperature=self.temperature)

    def policy(self, context: Context, rollout: Rollout) -> Predictions:
        """Return the policy's distributions along the episodes, at `temperature`.

        Unlike `rollout.log_probs`, these carry gradients.
        """
        return context.predict(rollout.batch, rollout.sequences).at_temperature(self.temperature)

    def policy_loss(
        self, context: Context, rollout: Rollout, policy: Predictions, advantages: Tensor
    ) -> Tensor:
        """Return the scalar `policy_gradient_loss` plus the `regularisers`.

        Args:
            policy: The result of `self.policy` for this rollout.
            advantages: (B, K) for each episode, or (R, T) for each step.
        """
        loss = policy_gradient_loss(policy.log_probs, self.per_step(context, rollout, advantages))
        return loss + self.regularisers(context, rollout, policy)

    def per_step(self, context: Context, rollout: Rollout, advantages: Tensor) -> Tensor:
        """Expand advantages to (R, T), detached and 0 at padding, and log their statistics.

        Args:
            advantages: (B, K), (R,) or (R, 1) for each episode, or (R, T) for each step.
        """
        mask = rollout.mask
        per_episode = rollout.totals.shape, (len(mask),), (len(mask), 1)
        require(
            advantages.shape in (*per_episode, mask.shape),
            f"Advantages must have the shape {tuple(per_episode[0])} or {tuple(mask.shape)}, "
            f"got {tuple(advantages.shape)}.",
        )
        advantages = advantages.detach().reshape(len(mask), -1) * mask
        real = advantages[mask]
        context.log(advantage=real.mean(), advantage_std=real.std(correction=0))
        return advantages

    def regularisers(self, context: Context, rollout: Rollout, policy: Predictions) -> Tensor:
        """Return the scalar sum of the weighted entropy, KL and likelihood terms.

        Each is summed over a sequence's steps and averaged over sequences. The gradient ignores the
        policy's effect on which states are visited.
        """
        batch, total = rollout.batch, policy.hidden.new_zeros(())
        if self.entropy:
            total = total - self.entropy * policy.entropy().sum(dim=1).mean()
        if self.kl:
            with torch.no_grad():
                start = self.warm_start.score(batch.sources, rollout.sequences)
            divergence = policy.kl_divergence(start.at_temperature(self.temperature))
            context.log(kl=divergence.sum() / rollout.mask.sum())
            total = total + self.kl * divergence.sum(dim=1).mean()
        if self.likelihood_mix:
            supervised = context.predict(batch, context.references(batch))
            total = total + self.likelihood_mix * likelihood_loss(supervised)
        return total
