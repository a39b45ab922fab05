"""An actor-critic algorithm for sequence prediction (Bahdanau et al., 2017)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from mtgym.training import Context
from mtgym_agents.actor_critic import ActorCritic
from mtgym_agents.temporal_difference import Target, discount
from mtgym_agents.values import require_shares


@dataclass(kw_only=True)
class TdActorCritic(ActorCritic):
    """The actor maximises Σₜ Σₐ p(a | hₜ) · Q(hₜ, a) for a critic that bootstraps.

    The critic's target is rₜ + γ · Σₐ p′(a | hₜ₊₁) · Q′(hₜ₊₁, a), from slow copies of both. No
    reward reaches the actor but through the critic.
    """

    default_episodes: ClassVar[int] = 40_000

    correction: bool = field(default=False, init=False)
    target: Target = field(default="td", init=False)
    gamma: float | None = None
    """The discount. By default 0.3 under --shaping, and 1 without."""
    head_lr_factor: float = 3.0
    """The learning rate of V, and of what reads the reference, as a multiple of lr."""
    spread: float = 1e-3
    """The weight of a penalty on Q's squared deviations from its mean over the vocabulary."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("head_lr_factor")
        require_shares(self, "gamma")

    @property
    def known_bias(self) -> str | None:
        return super().known_bias  # mtgym check takes no excuse that is only inherited

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        actor, body, *heads = super().parameter_groups(context)
        return [actor, body, *(head | {"lr": self.head_lr_factor * self.lr} for head in heads)]

    def _discount(self, context: Context) -> float:
        return discount(self.gamma, context)
