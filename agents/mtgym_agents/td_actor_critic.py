"""An actor-critic algorithm for sequence prediction (Bahdanau et al., 2017)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from mtgym.training import Context, by_start
from mtgym_agents.actor_critic import ActorCritic
from mtgym_agents.temporal_difference import Target
from mtgym_agents.values import require_shares


@dataclass(kw_only=True)
class TdActorCritic(ActorCritic):
    """Actor-critic in which the actor learns only from a temporal-difference critic.

    This is the method of Bahdanau et al. (2017). At each visited state hₜ:

        the actor maximises Σₐ p(a | hₜ) · Q(hₜ, a)
        Q(hₜ, yₜ) is fitted to rₜ + γ · Σₐ p′(a | hₜ₊₁) · Q′(hₜ₊₁, a)

    p′ and Q′ are target networks: slowly updated copies of the actor and the critic.
    """

    default_episodes: ClassVar[int] = 40_000

    correction: bool = field(default=False, init=False)
    """Always off: rewards reach the actor only through the critic."""
    target: Target = field(default="td", init=False)
    """Always td: the critic bootstraps from target networks."""
    gamma: float = by_start(1.0)
    """The discount factor. With --shaping potential, 0.3 is much easier to learn."""
    head_lr_factor: float = 3.0
    """The learning rate of the critic's value head, and of its reference reader if it has one, as a
    multiple of --lr."""
    spread: float = 1e-3
    """Weight of a penalty on Q's squared deviations from its mean over the vocabulary, which
    restrains the values of rarely sampled tokens. 0 turns it off."""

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
