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


@dataclass(kw_only=True)
class PolicyGradient(Method):
    """Samples episodes, and makes each token likelier in proportion to its advantage."""

    family: ClassVar[str] = "policy-gradient"

    samples: int = 4
    """Episodes for each source."""
    temperature: float = 0.8
    """The policy is softmax(logits / temperature), in sampling and in the loss alike."""
    entropy: float = 0.0
    """The weight of a bonus for each visited state's entropy."""
    kl: float = 0.03
    """The weight of a penalty on each visited state's exact KL divergence to the warm start."""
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
        return super().tuning_ranges | {"temperature": (0.5, 1.0), "kl": (0.0, 2 * self.kl)}

    @property
    def known_bias(self) -> str | None:
        """Why its gradient is biased on purpose, if it is. `mtgym check` then lets that pass."""
        return None

    def setup(self, context: Context) -> None:
        if self.kl:
            self.warm_start = frozen_copy(context.decoder)

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        """(B, K) for each episode, like `rollout.totals`, or (R, T) for each step."""
        raise MtgymError(f"{type(self).__name__} must define advantages() or loss().")

    def loss(self, context: Context, batch: Batch) -> Tensor:
        rollout = self.collect(context, batch)
        advantages = self.advantages(context, rollout)
        return self.policy_loss(context, rollout, self.policy(context, rollout), advantages)

    def collect(self, context: Context, batch: Batch) -> Rollout:
        return context.rollout(batch, samples=self.samples, temperature=self.temperature)

    def policy(self, context: Context, rollout: Rollout) -> Predictions:
        """The distribution that the episodes were drawn from, with gradients."""
        return context.predict(rollout.batch, rollout.sequences).at_temperature(self.temperature)

    def policy_loss(
        self, context: Context, rollout: Rollout, policy: Predictions, advantages: Tensor
    ) -> Tensor:
        loss = policy_gradient_loss(policy.log_probs, self.per_step(context, rollout, advantages))
        return loss + self.regularisers(context, rollout, policy)

    def per_step(self, context: Context, rollout: Rollout, advantages: Tensor) -> Tensor:
        """Bring advantages to (R, T), and log their mean and spread."""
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
        """The entropy, KL and likelihood terms. No gradient flows into which states are visited."""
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
