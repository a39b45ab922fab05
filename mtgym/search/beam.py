"""The one beam search."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgym.errors import MtgymError, require
from mtgym.models import Decoder, Scorer, Sequences
from mtgym.models.predictions import top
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


class _Entries(NamedTuple):
    """`Beam`'s attributes. The host keeps them, where NumPy does small sums faster than torch."""

    tokens: NDArray[np.int64]
    lengths: NDArray[np.int64]
    scores: NDArray[np.float32]
    live: NDArray[np.bool_]


class _Parents(NamedTuple):
    """The beam before its latest step, and the scorer's output for its live entries."""

    entries: _Entries
    step_scores: Tensor
    state: Any

    @property
    def state_rows(self) -> NDArray[np.int64]:
        """(B, K) each live entry's row in `step_scores` and `state`."""
        return self.entries.live.cumsum().reshape(self.entries.live.shape) - 1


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

    tokens: Tensor
    """(B, K, t) the hypotheses after t steps."""
    lengths: Tensor
    """(B, K) the number of tokens in each hypothesis."""
    scores: Tensor
    """(B, K) each hypothesis's summed step scores, or -inf for an empty slot."""
    live: Tensor
    """(B, K) True for the hypotheses that are still growing."""
    _leader_settles = False

    @torch.no_grad()
    def __init__(self, scorer: Scorer, sources: Sequences, caps: Tensor, width: int) -> None:
        require(1 <= width <= MAX_BEAM, f"The beam must be from 1 to {MAX_BEAM:,}, got {width}.")
        self._scorer, self._caps, self._device = scorer, caps.cpu().numpy(), caps.device
        tokens = np.zeros((len(sources), width, 0), np.int64)
        scores = np.full(tokens.shape[:2], -np.inf, np.float32)
        scores[:, 0] = 0.0
        self._hold(_Entries(tokens, np.zeros(scores.shape, np.int64), scores, scores == 0))
        self._state = scorer.encode(sources)  # a row for each live hypothesis, in order
        self._latest: tuple[_Parents, NDArray[np.int64]] | None = None  # and each entry's parent

    @property
    def done(self) -> bool:
        """Whether every hypothesis has finished."""
        return not self._now.live.any()

    def entries(self) -> NBest:
        """Return the hypotheses now in the beam, finished or not."""
        return NBest(Sequences(self.tokens.flatten(0, 1), self.lengths.flatten()), self.scores)

    @torch.no_grad()
    def advance(self) -> None:
        """Extend the live hypotheses by one token, and keep each source's K best."""
        now, (sources, width, steps) = self._now, self._now.tokens.shape
        self._latest = None  # frees the older state
        last = to_device(now.tokens[..., -1][now.live], self._device) if steps else None
        step_scores, state = self._scorer.step(self._state, last)

        # Each slot offers its C best continuations; a finished one offers itself, once.
        offered = min(width, step_scores.shape[1])
        gains = np.full((sources, width, offered), -np.inf, np.float32)  # (B, K, C)
        words = np.zeros(gains.shape, np.int64)
        gains[..., 0] = 0.0
        gains[now.live], words[now.live] = (x.cpu().numpy() for x in top(step_scores, offered))

        # With C = 3, offer 7 is the second continuation of slot 2.
        totals = torch.from_numpy(now.scores[..., None] + gains).flatten(1)
        scores, offers = (each.numpy() for each in totals.topk(width))
        parents, ranks = np.divmod(offers, offered)
        taken = words[np.arange(sources)[:, None], parents, ranks]
        self._extend(_Parents(now, step_scores, state), parents, taken, scores)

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
        picked, earlier = chosen.cpu().numpy(), before.entries
        wanted = targets.tokens[chosen, :steps].cpu().numpy()
        leads = earlier.live[picked] & (earlier.tokens[picked] == wanted[:, None, :-1]).all(axis=-1)
        require(bool(leads.any(axis=1).all()), "A target had already left the beam.")

        slot, word = leads.argmax(axis=1), wanted[:, -1]
        gain = before.step_scores[before.state_rows[picked, slot], word].cpu().numpy()
        parents, now = parents.copy(), self._now
        words, scores = now.tokens[..., -1].copy(), now.scores.copy()
        parents[picked], words[picked], scores[picked] = slot[:, None], word[:, None], -np.inf
        scores[picked, 0] = earlier.scores[picked, slot] + gain
        self._extend(before, parents, words, scores)

    def _extend(
        self, before: _Parents, parents: NDArray[Any], words: NDArray[Any], scores: NDArray[Any]
    ) -> None:
        """Entry [b, k] becomes slot `parents[b, k]` of the earlier beam, plus `words[b, k]`."""
        earlier, slots = before.entries, (np.arange(len(parents))[:, None], parents)
        grew, ended = earlier.live[slots], self._scorer.tokenizer.end_mask[words]
        tokens = np.concatenate([earlier.tokens[slots], words[..., None]], axis=-1)
        lengths = earlier.lengths[slots] + grew
        live = grew & np.isfinite(scores) & ~ended & (lengths < self._caps[:, None])
        if self._leader_settles:
            live &= live[:, :1]
        self._hold(_Entries(tokens, lengths, scores, live))
        rows = to_device(before.state_rows[slots][live], self._device)
        self._state = self._scorer.select(before.state, rows)
        self._latest = before, parents

    def _hold(self, entries: _Entries) -> None:
        self._now = entries
        self.tokens, self.lengths, self.scores, self.live = (
            to_device(each, self._device) for each in entries
        )


def beam_search(
    scorer: Scorer, sources: Sequences, caps: Tensor, width: int, *, best_only: bool = False
) -> NBest:
    """Run a beam search to its end, and return each source's `width` best hypotheses.

    Args:
        scorer: A decoder, or any other `Scorer`.
        sources: B source sentences.
        caps: (B,) the most tokens for each source, the end token included.
        width: K, the number of hypotheses kept for each source.
        best_only: Leave a source's other hypotheses unfinished once none can overtake its first.
    """
    beam = Beam(scorer, sources, caps, width)
    beam._leader_settles = best_only and isinstance(scorer, Decoder)  # whose scores only fall
    while not beam.done:
        beam.advance()
    return beam.entries()
