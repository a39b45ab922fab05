"""The one beam search."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mtgym.errors import MtgymError, require
from mtgym.models import Scorer, Sequences
from mtgym.models.sequences import to_device

MAX_BEAM = 10_000


@dataclass(frozen=True)
class NBest:
    """The K best hypotheses that a beam search found for each of B sources, best first."""

    sequences: Sequences
    """B · K rows, of which row b · K + k is the k-th hypothesis of source b."""
    scores: Tensor
    """(B, K) summed step scores, or -inf where a source has fewer than K hypotheses."""

    def best(self, length_penalty: float = 0.0) -> Sequences:
        """Return B sequences: each source's hypothesis with the best length-normalised score.

            score / length ** length_penalty

        The length counts the end token.
        """
        lengths = self.sequences.lengths.view_as(self.scores).clamp(min=1).float()
        ranks = (self.scores / lengths**length_penalty).argmax(dim=1)
        firsts = self.scores.shape[1] * torch.arange(len(ranks), device=ranks.device)
        return self.sequences.select(firsts + ranks)


@dataclass(frozen=True)
class _Parents:
    """The beam before its latest step, and the scorer's output for its live entries."""

    tokens: Tensor
    lengths: Tensor
    scores: Tensor
    live: Tensor
    step_scores: Tensor
    state: Any

    @property
    def state_rows(self) -> Tensor:
        """(B, K) each live entry's row in `step_scores` and `state`."""
        return self.live.flatten().cumsum(0).view_as(self.live) - 1


class Beam:
    """A beam search that is advanced step by step, for methods that inspect each step's beam.

    Scores are sums, with no length normalisation. A finished hypothesis stays in the beam while its
    score is among the K best, so width 1 is greedy decoding. No gradients are recorded.

    Args:
        scorer: A decoder, or any other `Scorer`.
        sources: B source sentences.
        caps: (B,) the most tokens for each source, the end token included.
        width: K, the number of hypotheses kept for each source.
    """

    @torch.no_grad()
    def __init__(self, scorer: Scorer, sources: Sequences, caps: Tensor, width: int) -> None:
        require(1 <= width <= MAX_BEAM, f"The beam must be from 1 to {MAX_BEAM:,}, got {width}.")
        self._scorer, self._caps = scorer, caps
        shape, device = (len(sources), width), caps.device
        self._ends = to_device(scorer.tokenizer.end_mask, device)
        self.tokens = torch.zeros(*shape, 0, dtype=torch.long, device=device)
        """(B, K, t) the hypotheses after t steps."""
        self.lengths = torch.zeros(shape, dtype=torch.long, device=device)
        """(B, K) the number of tokens in each hypothesis."""
        self.scores = torch.full(shape, -torch.inf, device=device)
        """(B, K) each hypothesis's summed step scores, or -inf for an empty slot."""
        self.scores[:, 0] = 0.0
        self.live = self.scores.isfinite()
        """(B, K) True for the hypotheses that are still growing."""
        self._state = scorer.encode(sources)  # a row for each live hypothesis, in order
        self._latest: tuple[_Parents, Tensor] | None = None  # and the slot that each entry extends

    @property
    def done(self) -> bool:
        """Whether every hypothesis has finished."""
        return not self.live.any()

    def entries(self) -> NBest:
        """Return the hypotheses now in the beam, finished or not."""
        return NBest(Sequences(self.tokens.flatten(0, 1), self.lengths.flatten()), self.scores)

    @torch.no_grad()
    def advance(self) -> None:
        """Extend the live hypotheses by one token, and keep each source's K best."""
        live, (sources, width, steps) = self.live, self.tokens.shape
        self._latest = None  # frees the older state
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
        scores, offers = (self.scores[..., None] + gains).flatten(1).topk(width, dim=-1)
        before = _Parents(self.tokens, self.lengths, self.scores, live, step_scores, state)
        self._extend(before, offers // offered, words.flatten(1).gather(1, offers), scores)

    @torch.no_grad()
    def resume(self, chosen: Tensor, targets: Sequences) -> None:
        """Redo the latest step t, so that each chosen source keeps only its target's prefix.

        That source's beam then has one entry, the target's first t tokens. Use this to continue a
        search after the target has fallen out of the beam.

        Args:
            chosen: (B,) bool. Their targets' first t − 1 tokens must have been a live entry.
            targets: One for each source.
        """
        if self._latest is None:
            raise MtgymError("A beam can resume only after a step.")
        if not chosen.any():
            return
        (before, parents), steps = self._latest, self.tokens.shape[2]
        require(bool((targets.lengths[chosen] >= steps).all()), "A target is too short to resume.")
        prefixes, word = (
            targets.tokens[chosen, None, : steps - 1],
            targets.tokens[chosen, steps - 1],
        )
        leads = before.live[chosen] & (before.tokens[chosen] == prefixes).all(dim=-1)
        require(bool(leads.any(dim=1).all()), "A target had already left the beam.")

        slot = leads.int().argmax(dim=1)
        gain = before.step_scores[before.state_rows[chosen, slot], word]
        parents, words, scores = parents.clone(), self.tokens[..., -1].clone(), self.scores.clone()
        parents[chosen], words[chosen], scores[chosen] = slot[:, None], word[:, None], -torch.inf
        scores[chosen, 0] = before.scores[chosen, slot] + gain
        self._extend(before, parents, words, scores)

    def _extend(self, before: _Parents, parents: Tensor, words: Tensor, scores: Tensor) -> None:
        """Entry [b, k] becomes slot `parents[b, k]` of the earlier beam, plus `words[b, k]`."""
        grew = before.live.gather(1, parents)
        history = before.tokens.gather(1, parents[..., None].expand_as(before.tokens))
        self.tokens = torch.cat([history, words[..., None]], dim=-1)
        self.lengths = before.lengths.gather(1, parents) + grew
        self.scores = scores
        self.live = (
            grew & scores.isfinite() & ~self._ends[words] & (self.lengths < self._caps[:, None])
        )
        rows = before.state_rows.gather(1, parents)[self.live]
        self._state = self._scorer.select(before.state, rows)
        self._latest = before, parents


def beam_search(scorer: Scorer, sources: Sequences, caps: Tensor, width: int) -> NBest:
    """Run a beam search to its end, and return each source's `width` best hypotheses.

    Args:
        scorer: A decoder, or any other `Scorer`.
        sources: B source sentences.
        caps: (B,) the most tokens for each source, the end token included.
        width: K, the number of hypotheses kept for each source.
    """
    beam = Beam(scorer, sources, caps, width)
    while not beam.done:
        beam.advance()
    return beam.entries()
