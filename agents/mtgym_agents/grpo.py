"""Group relative policy optimisation (Shao et al., 2024), and four of its variants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from mtgym import require
from mtgym.models import Predictions
from mtgym.training import Batch, Context, PolicyGradient, Rollout, by_start, policy_gradient_loss
from mtgym_agents.clipped import ClippedPolicyGradient, clipped_loss, log_ratios

_SMALLEST_DEVIATION = 1e-4  # far above the rounding error of summed float32 rewards
_MOST_REDRAWS = 4
_DEFAULTS: dict[str, dict[str, Any]] = {
    "grpo": {},
    "dr-grpo": {"epochs": 2, "kl": PolicyGradient.kl},  # its advantages are on the reward's scale
    "dapo": {"epochs": 2, "clip_high": 0.28},
    "gspo": {"epochs": 2, "clip": 3e-4, "clip_high": 4e-4},
    "cispo": {"epochs": 2, "clip": 1.0, "clip_high": 4.0},
}
_STANDARDISES = "it divides advantages by their group's deviation"
_BIASES = {
    "grpo": _STANDARDISES,
    "dr-grpo": "it is shorter by (samples − 1) / samples and by the length cap, but not turned",
    "dapo": f"{_STANDARDISES} and the loss by the tokens, and skips episodes that reach the cap",
    "gspo": f"{_STANDARDISES} and each episode's loss by its length",
    "cispo": f"{_STANDARDISES} and the loss by the batch's tokens",
}


def standardise(totals: Tensor) -> Tensor:
    """(B, K) to (B, K): (R − mean) / deviation within each source, or 0 where all are equal."""
    deviation = totals.std(dim=1, keepdim=True)
    centred = totals - totals.mean(dim=1, keepdim=True)
    return centred / deviation.clamp(min=_SMALLEST_DEVIATION) * (deviation > _SMALLEST_DEVIATION)


@dataclass(kw_only=True)
class GroupRelative(ClippedPolicyGradient):
    """GRPO: a clipped policy gradient with rewards standardised among a source's samples.

    It minimises PPO's clipped loss with no value function (Shao et al., 2024). Every token of an
    episode with total reward R has the advantage

        A = (R − mean) / standard deviation,   over the samples of the same source

    The division biases the gradient: all sources weigh the same, however much their rewards vary.
    Unlike in the paper, the loss is not divided by an episode's length, and the KL term is exact
    over the vocabulary.
    """

    default_episodes: ClassVar[int] = 120_000

    variant: Literal["grpo", "dr-grpo", "dapo", "gspo", "cispo"] = "grpo"
    """dr-grpo: no division by the deviation, and a constant one by the length cap. dapo: a mean
    over tokens, a higher upper clip, no episodes that reach the cap, and new sources in place of
    groups with equal rewards. gspo: one ratio for a whole episode. cispo: the clipped ratio weights
    log p, so that every token keeps a gradient."""
    epochs: int = by_start(1)
    """Optimiser steps on each batch of sampled episodes. At 1, as in the paper, clipping has no
    effect, so the variants take 2."""
    clip: float = by_start(0.2)
    """The ratio of a token's probability to its probability when sampled is clipped below at 1 −
    this. By default 3e-4 for gspo, and 1 for cispo."""
    clip_high: float | None = None
    """The ratio is clipped above at 1 + this. By default 0.28 for dapo, 4e-4 for gspo, 4 for cispo,
    and otherwise --clip."""
    kl: float = by_start(0.2, random=0.01)
    """Weight of a penalty on the KL divergence from the policy to the initial model, computed
    exactly at each visited state. 0 turns it off. dr-grpo has rloo's default."""

    _tokens = 1.0  # those trained on in a rollout of this update, on average

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.samples > 1, "grpo needs at least 2 samples for a source.")
        self.require_positive(*(() if self.clip_high is None else ("clip_high",)))
        for name, value in _DEFAULTS[self.variant].items():
            if getattr(self, name) is getattr(GroupRelative, name):  # the default, and not given
                setattr(self, name, value)

    @property
    def known_bias(self) -> str | None:
        return _BIASES[self.variant]

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        factor = 1 if self.variant == "dr-grpo" else 5  # the others standardise their advantages
        return super().tuning_ranges | {"kl": self.pull_range(factor)}

    @property
    def departure(self) -> str:
        if self.variant == "grpo":
            return "It sums the loss over an episode's tokens, and its KL penalty is exact."
        return "It keeps a KL penalty towards the initial model." if self.kl else ""

    def advantages(self, context: Context, rollout: Rollout) -> Tensor:
        totals = rollout.totals
        context.log(baseline=totals.mean())
        if self.variant == "dr-grpo":
            return totals - totals.mean(dim=1, keepdim=True)
        return standardise(totals)

    def rollouts(self, context: Context, batches: Sequence[Batch]) -> list[Rollout]:
        rollouts = super().rollouts(context, batches)
        missing = sum(map(_equal_groups, rollouts)) if self.variant == "dapo" else 0
        for _ in range(_MOST_REDRAWS):
            if missing:
                batch = context.batch(context.rng.choice(context.dataset.drawable, missing))
                rollouts.append(
                    context.rollout(
                        batch, samples=self.samples, temperature=self.temperature, log=False
                    )
                )
                missing = _equal_groups(rollouts[-1])
        # The optimiser averages the rollouts' losses, so each is divided by their mean of tokens.
        tokens = sum(int(self._counted(context, each).sum()) for each in rollouts)
        self._tokens = max(tokens, 1) / len(rollouts)
        return rollouts

    def policy_loss(
        self, context: Context, rollout: Rollout, policy: Predictions, advantages: Tensor
    ) -> Tensor:
        assert rollout.log_probs is not None
        advantages = self.per_step(context, rollout, advantages) * self._counted(context, rollout)
        log_ratio, lengths = (
            policy.log_probs - rollout.log_probs,
            rollout.sequences.lengths[:, None],
        )
        if self.variant == "gspo":  # ρ = (p(y) / p_old(y))^(1 / |y|)
            log_ratio = (log_ratio.sum(dim=1, keepdim=True) / lengths).expand_as(log_ratio)
        ratio, low, high = log_ratio.exp(), self.clip, self.clip_high or self.clip
        log_ratios(context, ratio[rollout.mask], clip=low, high=high)

        # What divides an episode's sum over tokens, in the loss and in the KL term beside it.
        mean_length, cap = lengths.float().mean(), int(context.dataset.caps.max())
        divisors: dict[str, tuple[Tensor | float, Tensor | float]] = {
            "grpo": (1, 1),
            "dr-grpo": (cap, cap),
            "dapo": (self._tokens / len(lengths), mean_length),
            "gspo": (lengths, mean_length),
            "cispo": (self._tokens / len(lengths), mean_length),
        }
        divisor, of_regularisers = divisors[self.variant]
        if self.variant == "cispo":  # −clip(ρ) · A · log p, with no gradient through ρ
            weights = ratio.clamp(1 - low, 1 + high) * advantages
            loss = policy_gradient_loss(policy.log_probs, weights / divisor)
        else:
            loss = clipped_loss(ratio, advantages / divisor, clip=low, high=high)
        return loss + self.regularisers(context, rollout, policy) / of_regularisers

    def _counted(self, context: Context, rollout: Rollout) -> Tensor:
        """(R, T) the tokens that are trained on. dapo skips equal groups and episodes cut short."""
        if self.variant != "dapo":
            return rollout.mask
        kept = standardise(rollout.totals).any(dim=1).repeat_interleave(self.samples)
        # An environment's actions are no tokens, and a reference may fill a task's own cap.
        own_cap = context.dataset.task.max_length
        if not context.settings.env and (own_cap is None or own_cap != context.dataset.max_length):
            last = [each[-1] for each in rollout.sequences.tolist()]
            kept &= torch.from_numpy(context.tokenizer.end_mask[last]).to(kept.device)
        return rollout.mask & kept[:, None]


def _equal_groups(rollout: Rollout) -> int:
    return int((~standardise(rollout.totals).any(dim=1)).sum())
