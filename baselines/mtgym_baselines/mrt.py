"""Minimum risk training (Shen et al., 2016), with annealing (Smith and Eisner, 2006)."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from mtgym import MtgymError
from mtgym.search import beam_search
from mtgym.training import Batch, Context, Method, Rollout, likelihood_loss, usual_batch, usual_rate
from mtgym_baselines.candidates import filled, first_occurrences, side_by_side


def expected_risk(log_probs: Tensor, costs: Tensor, keep: Tensor, *, alpha: float) -> Tensor:
    """Σₖ q(yₖ) · cost(yₖ) with q ∝ p^α over each source's candidates, averaged over B sources.

    Args:
        log_probs: (B, K) each candidate's score.
        costs: (B, K) such as 1 − reward.
        keep: (B, K) False for duplicates and padding. Every source keeps at least one.
        alpha: 1 / T. At 1, q is p renormalised; as it grows, q picks the best-scored candidate.
    """
    q = (alpha * log_probs).masked_fill(~keep, -torch.inf).softmax(dim=-1)
    return (q * costs).sum(dim=-1).mean()


def annealed(start: float, end: float, progress: float) -> float:
    """The temperature that moves from `start` to `end` by equal factors, for progress 0 to 1."""
    return start * (end / start) ** progress


@dataclass(kw_only=True)
class MinimumRisk(Method):
    """Minimum risk training: minimises the expected error over a few sampled translations.

    Over the distinct candidates yₖ of a source, it minimises (Shen et al., 2016)

        Σₖ qₖ · (1 − reward(yₖ)),   qₖ ∝ p(yₖ)^(1/T)

    The temperature T is annealed during the run (Smith and Eisner, 2006).
    """

    family: ClassVar[str] = "minimum-risk"
    default_episodes: ClassVar[int] = 160_000

    batch_size: int = usual_batch(128)
    """Source sentences in a batch."""
    lr: float = usual_rate(6e-4)
    """The peak learning rate."""
    subset: Literal["sample", "beam"] = "sample"
    """Whether candidates are sampled or found by beam search. With beam, training can collapse
    unless --likelihood-mix is above 0."""
    candidates: int = 4
    """Candidates for each source: the number of samples, before duplicates are dropped, or the
    beam's width."""
    sampling_temperature: float = 0.8
    """Candidates are sampled from softmax(logits / this value). It does not affect their weights in
    the loss."""
    temperature: float = 10.0
    """T at the start of the run. Candidates are weighted by their probability to the power 1 / T,
    so a higher T weights them more evenly."""
    final_temperature: float = 2.0
    """T at the end of the budget. T moves geometrically from --temperature to this value."""
    add_reference: bool = False
    """Add a reference translation to each source's candidates. The method then counts as reading
    references."""
    likelihood_mix: float = 0.0
    """Weight of an added maximum-likelihood loss on the references. Above 0 the method counts as
    reading references."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive(
            "candidates", "sampling_temperature", "temperature", "final_temperature"
        )
        self.require_non_negative("likelihood_mix")
        if self.candidates + self.add_reference < 2:
            raise MtgymError("The risk of one candidate has no gradient. Use at least 2.")

    @property
    def reads_references(self) -> bool:
        return self.add_reference or self.likelihood_mix > 0

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Nothing pulls it towards the initial model, but a higher T makes its gradient smaller."""
        own = {"temperature": (2.0, 50.0), "sampling_temperature": (0.5, 1.0)}
        return super().tuning_ranges | own

    @property
    def departure(self) -> str:
        return "" if self.add_reference else "The reference is not among its candidates."

    def loss(self, context: Context, batch: Batch) -> Tensor:
        played = self._play_candidates(context, batch)
        candidates, errors = played.sequences, 1 - played.totals
        if self.add_reference:
            paid = context.play(batch, context.references(batch, charge=False))
            candidates = side_by_side(candidates, paid.sequences, len(batch))
            errors = torch.cat([errors, 1 - paid.totals], dim=1)

        scores = context.predict(batch, candidates).log_probs.sum(dim=1).view_as(errors)
        keep = first_occurrences(candidates, len(batch))
        temperature = annealed(self.temperature, self.final_temperature, context.progress)
        risk = expected_risk(scores, errors, keep, alpha=1 / temperature)
        context.log(risk=risk, temperature=temperature, distinct=keep.sum() / len(batch))
        if not self.likelihood_mix:
            return risk
        supervised = context.predict(batch, context.references(batch))
        return risk + self.likelihood_mix * likelihood_loss(supervised)

    def _play_candidates(self, context: Context, batch: Batch) -> Rollout:
        if self.subset == "sample":
            return context.rollout(
                batch, samples=self.candidates, temperature=self.sampling_temperature
            )
        found = beam_search(context.decoder, batch.sources, batch.caps, self.candidates)
        return context.play(batch, filled(found), log=True)
