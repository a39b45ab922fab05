"""An actor-critic algorithm for sequence prediction (Bahdanau et al., 2017)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from mtgym.training import Context, by_start, usual_batch, usual_rate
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

    In an `--env` the defaults give the critic a head start, or else the actor would settle on one
    action before the critic has learned.
    """

    default_episodes: ClassVar[int] = 40_000

    batch_size: int = usual_batch(32, env=64)
    samples: int = by_start(4, env=1)
    lr: float = usual_rate(7e-4, env=1.5e-4)
    kl: float = by_start(0.02, random=0.002, env=0.01)
    critic_lr_factor: float = by_start(0.7, env=4.0)
    critic_warmup: float = by_start(0.02, env=0.1)
    target_rate: float = by_start(0.1, env=0.5)
    correction: bool = field(default=False, init=False)
    """Always off: rewards reach the actor only through the critic."""
    target: Target = field(default="td", init=False)
    """Always td: the critic bootstraps from target networks."""
    gamma: float = by_start(1.0)
    """The discount factor. With --shaping potential, 0.3 is much easier to learn."""
    head_lr_factor: float = by_start(3.0, env=30.0)
    """The learning rate of the critic's value head, and of its reference reader if it has one, as a
    multiple of --lr."""
    spread: float = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("head_lr_factor")
        require_shares(self, "gamma")

    known_bias = ActorCritic.known_bias  # `mtgym check` does not accept an inherited one

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        actor, body, *heads = super().parameter_groups(context)
        return [actor, body, *(head | {"lr": self.head_lr_factor * self.lr} for head in heads)]
