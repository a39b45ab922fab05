"""MIXER (Ranzato et al., 2016): from likelihood to REINFORCE, a token at a time."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from mtgym.models import Sequences
from mtgym.training import Batch, Context, Rollout, usual_rate
from mtgym_agents.reinforce import Baseline, Reinforce


@dataclass(kw_only=True)
class Mixer(Reinforce):
    """MIXER: likelihood on the reference's first k tokens, then REINFORCE; k falls to 0.

    Each episode starts with k tokens of the reference translation, and the policy samples the rest
    (Ranzato et al., 2016).
    """

    default_episodes: ClassVar[int] = 60_000

    lr: float = usual_rate(1e-3)
    baseline: Baseline = "leave-one-out"
    """What is subtracted from the return, with the same choices as for reinforce. The paper uses
    learned."""
    forced_tokens: int = 10
    """k at the start of training: how many reference tokens begin each episode. 0 gives plain
    REINFORCE."""
    anneal: float = 0.8
    """The fraction of the budget over which k falls linearly to 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("forced_tokens")
        self.require_positive("anneal")

    @property
    def reads_references(self) -> bool:
        return self.forced_tokens > 0 or super().reads_references

    @property
    def known_bias(self) -> str | None:
        return "it starts episodes on the reference" if self.forced_tokens else super().known_bias

    @property
    def departure(self) -> str:
        own = "" if self.baseline == "learned" else f"Its baseline is {self.baseline}."
        return f"{own} {super().departure}".strip()

    def collect(self, context: Context, batch: Batch) -> Rollout:
        self._forced = math.ceil(self.forced_tokens * max(1 - context.progress / self.anneal, 0))
        if not self._forced:
            return super().collect(context, batch)
        starts = [ids[: self._forced] for ids in context.references(batch).tolist()]
        prefixes = [ids for ids in starts for _ in range(self.samples)]
        context.log(forced_tokens=self._forced)
        return context.rollout(
            batch,
            samples=self.samples,
            temperature=self.temperature,
            prefixes=Sequences.from_lists(prefixes, context.device),
        )

    def per_step(self, context: Context, rollout: Rollout, advantages: Tensor) -> Tensor:
        """An advantage of 1 turns a token's REINFORCE term into its likelihood."""
        weights = super().per_step(context, rollout, advantages)
        forced = torch.arange(weights.shape[1], device=weights.device) < self._forced
        return torch.where(forced & rollout.mask, 1.0, weights)
