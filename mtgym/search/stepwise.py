"""Decoding that commits to one token a step: greedy and sampling."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.models import Scorer, Sequences
from mtgym.models.fast.sampling_kernel import draw
from mtgym.models.predictions import MASKED_LOG_PROB, top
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
    log_probs, entropies = [], []  # of each step's live rows

    live = np.arange(len(limits))
    shared = live // samples  # each live row's row in the state
    state, last = scorer.encode(sources), None
    for t in range(tokens.shape[1]):
        scores, state = scorer.step(state, last)
        rows, row_states = to_device(live, device), to_device(shared, device)
        if temperature == 0:
            chosen = top(scores, 1)[1].take(row_states)
        else:
            log_p = (scores if temperature == 1 else scores / temperature).log_softmax(dim=-1)
            given = None if uniforms is None else uniforms[rows, t, None]
            chosen, entropy = _draw(log_p, row_states, given)
        if prefixes is not None and t < prefixes.tokens.shape[1]:
            chosen = torch.where(prefixes.mask[rows, t], prefixes.tokens[rows, t], chosen)
        if temperature > 0:
            log_probs.append(log_p[row_states, chosen])
            entropies.append(entropy)
        tokens[live, t] = taken = chosen.cpu().numpy()
        lengths[live] = t + 1

        going = ~ends[taken] & (limits[live] > t + 1)
        live = live[going]
        if len(live) == 0:
            break
        count, vocabulary = scores.shape
        if samples == 1:  # no two rows share a state
            parents, words, shared = shared[going], taken[going], np.arange(len(live))
        else:
            branches, shared = np.unique((shared * vocabulary + taken)[going], return_inverse=True)
            parents, words = np.divmod(branches, vocabulary)
        last = to_device(words, device)
        if not np.array_equal(parents, np.arange(count)):
            state = scorer.select(state, to_device(parents, device))
    longest = lengths.max()
    numbers = torch.zeros(2, len(lengths), longest, device=device)
    if temperature > 0:
        steps, rows = to_device(np.argwhere(np.arange(longest)[:, None] < lengths), device).T
        numbers[:, rows, steps] = torch.stack([torch.cat(log_probs), torch.cat(entropies)])
    require(
        not numbers[0].isnan().any(),
        "The model's probabilities are not finite. If it is training, it has diverged: lower --lr. "
        "Otherwise choose a temperature nearer to 1.",
    )
    written = Sequences(to_device(tokens[:, :longest], device), to_device(lengths, device))
    return Samples(written, *numbers)


def _draw(log_p: Tensor, rows: Tensor, uniforms: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """An action from each of these rows, by inverting the CDF, and the row's entropy."""
    p = log_p.softmax(dim=-1)  # faster than exp()
    if uniforms is None:
        uniforms = torch.rand(rows.shape[0], 1, device=rows.device)
    if p.is_cpu and p.dtype == torch.float32:
        actions, entropy = draw(p.numpy(), log_p.numpy(), rows.numpy(), uniforms.numpy())
        return torch.from_numpy(actions), torch.from_numpy(entropy)
    # The threshold is in (0, total], so an action of probability 0 is never the first to reach it.
    cumulative = p.cumsum(dim=-1)[rows]
    found = torch.searchsorted(cumulative, (1 - uniforms) * cumulative[:, -1:])
    chosen = found[:, 0].clamp_(max=p.shape[1] - 1)  # NaN finds no place, and is reported later
    return chosen, -log_p.clamp(min=MASKED_LOG_PROB).mul_(p).sum(dim=-1)[rows]
