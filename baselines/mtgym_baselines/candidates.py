"""K candidate translations for each of B sources. Row b · K + k is the k-th of source b."""

import torch
from torch import Tensor

from mtgym.models import Sequences
from mtgym.search import NBest


def side_by_side(first: Sequences, second: Sequences, sources: int) -> Sequences:
    """Each source's rows of `first`, and then its rows of `second`."""
    both = Sequences.concatenate([first, second])
    rows = torch.arange(len(both), device=both.tokens.device).split([len(first), len(second)])
    return both.select(torch.cat([part.view(sources, -1) for part in rows], dim=1).flatten())


def filled(found: NBest) -> Sequences:
    """A beam's entries, with the source's best in each slot that holds no hypothesis."""
    scores = found.scores
    rows = torch.arange(scores.numel(), device=scores.device).view_as(scores)
    return found.sequences.select(rows.where(scores.isfinite(), rows[:, :1]).flatten())


def first_occurrences(candidates: Sequences, sources: int) -> Tensor:
    """(B, K) False where an earlier candidate of the source has the same tokens."""
    tokens = candidates.tokens.masked_fill(~candidates.mask, -1).unflatten(0, (sources, -1))
    same = (tokens[:, :, None] == tokens[:, None]).all(dim=-1)  # (B, K, K)
    return ~same.tril(diagonal=-1).any(dim=-1)
