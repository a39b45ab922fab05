"""Decoding that commits to one token a step: greedy and sampling."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.models import Scorer, Sequences
from mtgym.models.predictions import MASKED_LOG_PROB
from mtgym.models.sequences import to_device


@dataclass(frozen=True)
class Samples:
    """K sampled translations for each of B sources, as `sample` returns them."""

    sequences: Sequences
    """B · K rows, of which row b · K + k is the k-th sample of source b.

    Each ends with an end token or at its length cap.
    """
    log_probs: Tensor
    """(B · K, T) each token's log-probability at the sampling temperature, 0 at padding."""
    entropy: Tensor
    """(B · K, T) the entropy of the sampling distribution in nats, 0 at padding."""


def greedy(scorer: Scorer, sources: Sequences, caps: Tensor) -> Sequences:
    """Translate B sources by taking the best-scoring token at every step.

    Args:
        caps: (B,) the most tokens for each source, the end token included.
    """
    return sample(scorer, sources, caps, temperature=0.0).sequences


@torch.no_grad()
def sample(
    scorer: Scorer,
    sources: Sequences,
    caps: Tensor,
    *,
    samples: int = 1,
    temperature: float = 1.0,
    prefixes: Sequences | None = None,
    uniforms: Tensor | None = None,
) -> Samples:
    """Sample K translations for each of B sources, without gradients.

    Each token is drawn from `softmax(scores / temperature)` with torch's global generator.

    Args:
        scorer: A decoder, or any other `Scorer`.
        sources: B source sentences.
        caps: (B,) the most tokens for each source, the end token included.
        samples: K, the number of samples for each source.
        temperature: 0 takes the best token, whose log-probability and entropy are then 0.
        prefixes: B · K rows of tokens that the samples are forced to start with.
        uniforms: (B · K, the largest cap) random numbers in `[0, 1)` to use in place of the
            generator's.
    """
    require(samples >= 1, f"samples must be at least 1, got {samples}.")
    require(temperature >= 0, f"temperature must not be negative, got {temperature}.")
    # The host keeps the books, so that it waits for the device only to learn each step's tokens.
    device, ends = caps.device, scorer.tokenizer.end_mask
    limits = caps.cpu().numpy().repeat(samples)
    tokens, lengths = np.zeros((len(limits), limits.max()), np.int64), np.zeros_like(limits)
    log_probs, entropy = torch.zeros(2, *tokens.shape, device=device)

    live = np.arange(len(limits))
    shared = live // samples  # each live row's row in the state
    state, last = scorer.encode(sources), None
    for t in range(tokens.shape[1]):
        scores, state = scorer.step(state, last)
        rows, row_states = to_device(live, device), to_device(shared, device)
        if temperature == 0:
            chosen = _best(scores)[row_states]
        else:
            log_p = (scores if temperature == 1 else scores / temperature).log_softmax(dim=-1)
            p = log_p.softmax(dim=-1)  # faster than exp()
            chosen = _draw(p, row_states, None if uniforms is None else uniforms[rows, t, None])
        if prefixes is not None and t < prefixes.tokens.shape[1]:
            chosen = torch.where(prefixes.mask[rows, t], prefixes.tokens[rows, t], chosen)
        if temperature > 0:
            log_probs[rows, t] = log_p[row_states, chosen]
            entropy[rows, t] = -log_p.clamp_(min=MASKED_LOG_PROB).mul_(p).sum(dim=-1)[row_states]
        tokens[live, t] = taken = chosen.cpu().numpy()
        lengths[live] = t + 1

        going = ~ends[taken] & (limits[live] > t + 1)
        live = live[going]
        if len(live) == 0:
            break
        count, vocabulary = scores.shape
        branches, shared = np.unique((shared * vocabulary + taken)[going], return_inverse=True)
        parents, last = branches // vocabulary, to_device(branches % vocabulary, device)
        if not np.array_equal(parents, np.arange(count)):
            state = scorer.select(state, to_device(parents, device))
    require(
        not log_probs.isnan().any(),
        "The model's probabilities are not finite. If it is training, it has diverged: lower --lr. "
        "Otherwise choose a temperature nearer to 1.",
    )
    longest = lengths.max()
    written = Sequences(to_device(tokens[:, :longest], device), to_device(lengths, device))
    return Samples(written, log_probs[:, :longest], entropy[:, :longest])


def _best(scores: Tensor) -> Tensor:
    if scores.is_cpu and scores.dtype == torch.float32:  # NumPy's is several times as fast
        return torch.from_numpy(scores.numpy().argmax(axis=-1))
    return scores.argmax(dim=-1)


def _draw(probabilities: Tensor, rows: Tensor, uniforms: Tensor | None = None) -> Tensor:
    """One action from each of these rows. Inverting the CDF is far faster than `multinomial`."""
    cumulative, size = probabilities.cumsum(dim=-1), probabilities.shape[1]
    if uniforms is None:
        uniforms = torch.rand(len(rows), 1, device=rows.device)
    # In (0, total], so that an action of probability 0 is never the first to reach it.
    thresholds = (1 - uniforms) * cumulative[rows, -1:]
    # Finding a block of √V actions first spares each draw a copy of its whole row.
    block = isqrt(size)
    ends = cumulative[:, block - 1 :: block].index_select(0, rows)
    first = block * torch.searchsorted(ends, thresholds)
    actions = (first + torch.arange(block, device=rows.device)).clamp_(max=size - 1)
    within = cumulative.take(size * rows[:, None] + actions)
    # NaN finds no place, and is reported once the sequences are drawn.
    return (first + torch.searchsorted(within, thresholds))[:, 0].clamp_(max=size - 1)
