"""Learning from pairs: DPO (Rafailov et al., 2023) and CPO (Xu et al., 2024)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from mtgym import MtgymError
from mtgym.training import Batch, Context, Groups, frozen_copy
from mtgym_agents.explorer import Explorer
from mtgym_agents.store_method import StoreMethod


def preferences(rewards: Tensor, keep: Tensor, *, temperature: float) -> Tensor:
    """(B, K, K) how much of a source's loss falls on "translation i is better than j".

    A source's pairs count alike, and its weights sum to 1, or to 0 if it has no pair.

    Args:
        temperature: At 0 the higher reward wins, and a tie is no pair. Otherwise i wins with the
            Bradley-Terry probability σ((Rᵢ − Rⱼ) / temperature).
    """
    gaps = rewards[:, :, None] - rewards[:, None]
    wins = (gaps / temperature).sigmoid() if temperature else (gaps > 0).float()
    wins = wins * (keep[:, :, None] & keep[:, None]) * (1 - torch.eye(keep.shape[1]).to(wins))
    return wins / wins.sum(dim=(1, 2), keepdim=True).clamp(min=1)


def preference_loss(scores: Tensor, wins: Tensor) -> Tensor:
    """−Σᵢⱼ winsᵢⱼ · log σ(scoreᵢ − scoreⱼ), averaged over B sources with (B, K) scores."""
    margins = scores[:, :, None] - scores[:, None]
    return -(wins * functional.logsigmoid(margins)).sum(dim=(1, 2)).mean()


@dataclass(kw_only=True)
class _FromPairs(StoreMethod):
    learns_from_pairs: ClassVar[bool] = True

    beta: float = 0.5
    """β, which multiplies the log-probabilities in the preference loss. With a higher value, a
    smaller gap between two translations satisfies the loss."""
    label_temperature: float = 0.0
    """0 always prefers the translation with the higher reward, and skips ties. Above 0 the labels
    are soft: a translation is preferred with probability sigmoid(reward difference / this
    value). A logged preference is a difference of 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("beta")
        if self.group_size < 2:
            raise MtgymError(f"group_size must be at least 2 for a pair, got {self.group_size}.")
        self.require_non_negative("label_temperature")

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return super().tuning_ranges | {"beta": (0.1, 2.0), "temperature": (0.5, 1.0)}

    @property
    def departure(self) -> str:
        return "Without a log, it makes its pairs from its own samples as it learns."

    def setup(self, context: Context) -> None:
        super().setup(context)
        if context.feedback:
            context.feedback.require_pairs("A loss on pairs", "expert-iteration needs none.")
        self.explorer = Explorer(self.samples, self.temperature, until_perfect=False)

    def explore(self, context: Context, batch: Batch) -> list[int]:
        return self.explorer.visit(context, self.store, batch)

    def recall(self, context: Context, batch: Batch) -> Groups:
        return self.memory(context).contrast(batch, self.group_size, context.rng)

    def _wins(self, context: Context, groups: Groups) -> Tensor:
        wins = preferences(groups.estimates, groups.keep, temperature=self.label_temperature)
        context.log(sources_with_pairs=wins.sum() / len(wins))
        return wins


@dataclass(kw_only=True)
class DirectPreference(_FromPairs):
    """DPO: direct preference optimisation on logged preferences, or on pairs ranked by rewards.

    For a better translation y⁺ and a worse one y⁻ of the same source, and the initial model p₀, it
    minimises (Rafailov et al., 2023)

        −log σ(β · [log(p(y⁺) / p₀(y⁺)) − log(p(y⁻) / p₀(y⁻))])

    The translations come from `--log`, or else from the method's own stored samples.
    """

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.warm_start = frozen_copy(context.decoder)

    def group_loss(self, context: Context, groups: Groups) -> Tensor:
        start = self.warm_start.score(groups.batch.sources, groups.sequences)
        own = context.predict(groups.batch, groups.sequences)
        log_probs = self.memory(context).log_probs
        log_ratios = (log_probs(groups, own) - log_probs(groups, start)).sum(dim=2)
        return preference_loss(self.beta * log_ratios, self._wins(context, groups))


@dataclass(kw_only=True)
class ContrastivePreference(_FromPairs):
    """CPO: DPO without the reference model, plus the likelihood of the better translation.

    For a better translation y⁺ and a worse one y⁻ of the same source, ranked by their rewards, it
    minimises (Xu et al., 2024)

        −log σ(β · [log p(y⁺) − log p(y⁻)]) − likelihood · log p(y⁺) / length(y⁺)

    The translations come from `--log`, or else from the method's own stored samples.
    """

    likelihood: float = 1.0
    """Weight of the better translation's mean log-likelihood per token. 0 turns it off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_non_negative("likelihood")

    def group_loss(self, context: Context, groups: Groups) -> Tensor:
        predictions = context.predict(groups.batch, groups.sequences)
        own = self.memory(context).log_probs(groups, predictions).sum(dim=2)
        wins = self._wins(context, groups)
        per_token = own / groups.sequences.lengths.view_as(own)
        likelihood = (wins.sum(dim=2) * per_token).sum(dim=1).mean()
        contrast = preference_loss(self.beta * own, wins)
        return contrast - self.likelihood * likelihood
