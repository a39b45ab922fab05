"""A target trigram model with interpolated Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.models import Sequences

DISCOUNT = 0.75


@dataclass(frozen=True, eq=False)
class Trigrams:
    """Only the n-grams that were seen, as sorted numbers in base V."""

    unigram_probs: Tensor
    """(V,)"""
    bigrams: Tensor
    bigram_counts: Tensor
    """How many different words came before each bigram."""
    trigrams: Tensor
    trigram_counts: Tensor

    @classmethod
    def estimate(cls, targets: Sequence[Sequence[int]], tokenizer: Tokenizer) -> "Trigrams":
        """Count sentences of ids, given without special tokens."""
        size, start, end = tokenizer.vocab_size, tokenizer.bos_id, tokenizer.eos_id
        # Some vocabularies start and end with the same token, so -1 marks the starts for now.
        marked = torch.tensor([word for ids in targets for word in (-1, -1, *ids, end)])
        text = marked.where(marked >= 0, start)
        seen = ((text[:-2] * size + text[1:-1]) * size + text[2:])[marked[2:] >= 0]
        trigrams, trigram_counts = seen.unique(return_counts=True)
        bigrams, bigram_counts = (trigrams % size**2).unique(return_counts=True)
        unigram_counts = (bigrams % size).bincount(minlength=size) + 1
        unigram_probs = unigram_counts / unigram_counts.sum()
        return cls(unigram_probs, bigrams, bigram_counts.int(), trigrams, trigram_counts.int())

    def next_word(self, contexts: Tensor) -> Tensor:
        """(B, V) probabilities after the words u and v, given as u · V + v."""
        size = len(self.unigram_probs)
        lower = self.unigram_probs.expand(len(contexts), size)
        lower = _interpolate(self.bigrams, self.bigram_counts, contexts % size, lower)
        return _interpolate(self.trigrams, self.trigram_counts, contexts, lower)

    def feature(self, tokenizer: Tokenizer, sources: Sequences, prefixes: Tensor) -> Tensor:
        """The feature Σₜ log p(yₜ | yₜ₋₂, yₜ₋₁), the end token included."""
        before, last = functional.pad(prefixes, (2, 0), value=tokenizer.bos_id)[:, -2:].T
        contexts, rows = (before * tokenizer.vocab_size + last).unique(return_inverse=True)
        log_probs = self.next_word(contexts).log_()
        log_probs[:, tokenizer.end_mask.nonzero()[0]] = log_probs[:, [tokenizer.eos_id]]
        return log_probs.index_select(0, rows)


def _interpolate(ngrams: Tensor, counts: Tensor, contexts: Tensor, lower: Tensor) -> Tensor:
    """(max(c(h, w) − D, 0) + D · |{w: c(h, w) > 0}| · lower(w)) / c(h), or `lower` for a new h."""
    size = lower.shape[1]
    first = torch.searchsorted(ngrams, contexts * size)
    followers = torch.searchsorted(ngrams, (contexts + 1) * size) - first
    rows = torch.repeat_interleave(followers)
    found = torch.arange(len(rows), device=rows.device)
    found += (first - (followers.cumsum(0) - followers))[rows]
    seen = counts[found].float()
    totals = seen.new_zeros(len(contexts)).index_add_(0, rows, seen)
    mixed = lower * torch.where(followers > 0, DISCOUNT * followers / totals, 1.0)[:, None]
    mixed[rows, ngrams[found] % size] += (seen - DISCOUNT) / totals[rows]
    return mixed
