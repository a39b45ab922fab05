"""A critic that values every word of the vocabulary."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mtgym.models import Decoder, Predictions, Sequences
from mtgym_agents.reference_reader import ReferenceReader
from mtgym_agents.temporal_difference import Estimates
from mtgym_agents.values import ValueHead


@dataclass(frozen=True, eq=False)
class Critique:
    """Q(h, a) = V(h) + s(h, a) − Σ_b p(b | h) · s(h, b), so that V is the mean of Q under p."""

    values: Tensor
    """(R, T) V(hₜ)."""
    scores: Tensor
    """(N, V) s(h, a) at each distinct state, 0 for masked actions."""

    def under(self, policy: Predictions) -> Estimates:
        """Return V and A along the policy's episodes. No gradient flows into the policy."""
        fixed = Predictions(policy.tree, policy.logits.detach(), policy.hidden)
        return Estimates(self.values, fixed.taken(self.scores) - fixed.expectation(self.scores))


class Critic(nn.Module):
    """A copy of the warm start, whose score for a word is how far it has moved that word's logit.

    It starts with what the warm start knows of both languages, and with Q = 0 everywhere.
    """

    def __init__(self, decoder: Decoder, *, scale: float, reads_reference: bool) -> None:
        super().__init__()
        self._scale = scale
        self.body = copy.deepcopy(decoder)
        self.value = ValueHead(decoder)
        self.reader = ReferenceReader(len(decoder.masked_bias)) if reads_reference else None
        self.to(decoder.device)

    def forward(
        self, sources: Sequences, start: Predictions, references: Sequences | None
    ) -> Critique:
        """Judge the episodes along which the warm start predicted `start`."""
        own = self.body.score(sources, start.targets)
        moved = torch.where(self.body.masked_bias.isfinite(), own.logits - start.logits, 0.0)
        values, scores = self.value(own), self._scale * moved
        if self.reader is None:
            return Critique(values, scores)
        for_state, for_words = self.reader(own.tree, references)
        return Critique(values + own.spread(for_state), scores + for_words)
