"""The one beam search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.models import Scorer, Sequences

MAX_BEAM = 10_000


@dataclass(frozen=True)
class NBest:
    """K entries for each of B sources, best first. Row b · K + k is the k-th of source b."""

    sequences: Sequences
    scores: Tensor
    """(B, K) summed step scores, or -inf where a source has fewer than K hypotheses."""

    def best(self) -> Sequences:
        return self.sequences.select(slice(None, None, self.scores.shape[1]))


class Beam:
    """A search in progress, for methods that look at each step's beam.

    Scores are sums, with no length normalisation. A finished hypothesis keeps its slot for as long
    as its score earns it, but costs no compute, so width 1 is greedy decoding.
    """

    @torch.no_grad()
    def __init__(self, scorer: Scorer, sources: Sequences, caps: Tensor, width: int) -> None:
        require(1 <= width <= MAX_BEAM, f"The beam must be from 1 to {MAX_BEAM:,}, got {width}.")
        self._scorer, self._caps = scorer, caps
        shape, device = (len(sources), width), caps.device
        self.tokens = torch.zeros(*shape, 0, dtype=torch.long, device=device)  # (B, K, t)
        self.lengths = torch.zeros(shape, dtype=torch.long, device=device)
        self.scores = torch.full(shape, -torch.inf, device=device)
        self.scores[:, 0] = 0.0
        self.live = self.scores.isfinite()  # the state has a row for each, in this order
        self._state = scorer.encode(sources)

    @property
    def done(self) -> bool:
        return not self.live.any()

    def entries(self) -> NBest:
        return NBest(Sequences(self.tokens.flatten(0, 1), self.lengths.flatten()), self.scores)

    @torch.no_grad()
    def advance(self) -> None:
        """Extend the live hypotheses by one token, and keep each source's K best."""
        live, (sources, width, steps) = self.live, self.tokens.shape
        last = self.tokens[..., -1][live] if steps else None
        step_scores, state = self._scorer.step(self._state, last)

        # Each slot offers its C best continuations; a finished one offers itself, once.
        offered = min(width, step_scores.shape[1])
        best = step_scores.topk(offered, dim=-1)
        gains = self.scores.new_full((sources, width, offered), -torch.inf)  # (B, K, C)
        gains[..., 0] = 0.0
        gains[live] = best.values
        words = torch.zeros_like(gains, dtype=torch.long)
        words[live] = best.indices

        # With C = 3, offer 7 is the second continuation of slot 2.
        self.scores, offers = (self.scores[..., None] + gains).flatten(1).topk(width, dim=-1)
        parents = offers // offered  # (B, K)
        word = words.flatten(1).gather(1, offers)
        grew = live.gather(1, parents)
        history = self.tokens.gather(1, parents[..., None].expand(-1, -1, steps))
        self.tokens = torch.cat([history, word[..., None]], dim=-1)
        self.lengths = self.lengths.gather(1, parents) + grew
        self.live = (
            grew
            & self.scores.isfinite()
            & (word != self._scorer.tokenizer.eos_id)
            & (self.lengths < self._caps[:, None])
        )
        state_rows = live.flatten().cumsum(0).view_as(live) - 1
        self._state = self._scorer.select(state, state_rows.gather(1, parents)[self.live])


def beam_search(scorer: Scorer, sources: Sequences, caps: Tensor, width: int) -> NBest:
    """Each source's `width` best finished hypotheses, of at most `caps[b]` tokens."""
    beam = Beam(scorer, sources, caps, width)
    while not beam.done:
        beam.advance()
    return beam.entries()
