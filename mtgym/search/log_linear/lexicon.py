"""Word translation probabilities by IBM model 1 (Brown et al., 1993), and their two features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtgym.data import Tokenizer
from mtgym.errors import warn
from mtgym.models import Sequences

TRANSLATIONS = 32
FLOOR = 1e-4
MAX_LINKS = 20_000_000
_ITERATIONS = 5

Ints = NDArray[np.int64]
Pair = tuple[Sequence[int], Sequence[int]]


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The C target words that each source word is most often aligned with, so no table is V × V."""

    words: Tensor
    """(source V, C) target ids. Unused places have probability 0."""
    forward: Tensor
    """(source V, C) t(target word | source word)."""
    backward: Tensor
    """(source V, C) t(source word | target word)."""
    forward_null: Tensor
    """(V,) t(target word | the empty word)."""
    backward_null: Tensor
    """(source V,) t(source word | the empty word)."""

    @classmethod
    def estimate(cls, pairs: Sequence[Pair], tokenizer: Tokenizer) -> "Lexicon":
        """Train both directions on pairs of source and target ids, without special tokens."""
        pairs = _thinned(pairs)
        source_size, target_size = tokenizer.source_vocab_size, tokenizer.vocab_size
        source_words, target_words = (
            np.array([word for pair in pairs for word in pair[side]], np.int64) for side in (0, 1)
        )
        source_at, target_at = _links(pairs)
        keys, entry = np.unique(
            source_words[source_at] * target_size + target_words[target_at], return_inverse=True
        )
        source_of, target_of = np.divmod(keys, target_size)
        forward, forward_null, forward_counts = _model_1(
            entry, source_of, target_at, target_words, target_size
        )
        backward, backward_null, backward_counts = _model_1(
            entry, target_of, source_at, source_words, source_size
        )

        # By count and not by probability: a rare word is sure of everything it was seen with.
        order = np.lexsort((-forward_counts - backward_counts, source_of))
        rank = np.arange(len(order)) - np.searchsorted(source_of, source_of)
        kept, rank = order[rank < TRANSLATIONS], rank[rank < TRANSLATIONS]

        def table(values: NDArray, dtype: torch.dtype) -> Tensor:
            filled = np.zeros((source_size, TRANSLATIONS), values.dtype)
            filled[source_of[kept], rank] = values[kept]
            return torch.tensor(filled, dtype=dtype)

        return cls(
            table(target_of, torch.int32),
            table(forward, torch.float32),
            table(backward, torch.float32),
            torch.tensor(forward_null, dtype=torch.float32),
            torch.tensor(backward_null, dtype=torch.float32),
        )


def _thinned(pairs: Sequence[Pair]) -> Sequence[Pair]:
    stride = math.ceil(sum(len(source) * len(target) for source, target in pairs) / MAX_LINKS)
    if stride <= 1:
        return pairs
    warn(f"To fit in memory, the lexical features are estimated on one pair in {stride}.")
    return pairs[::stride]


def _links(pairs: Sequence[Pair]) -> tuple[Ints, Ints]:
    """Each source token with each target token of its pair, as positions in the whole corpus."""
    source_lengths, target_lengths = np.array([list(map(len, pair)) for pair in pairs]).T
    partners = target_lengths.repeat(source_lengths)
    first_partner = (target_lengths.cumsum() - target_lengths).repeat(source_lengths)
    source_at = np.arange(len(partners)).repeat(partners)
    shift = first_partner - (partners.cumsum() - partners)
    return source_at, np.arange(len(source_at)) + shift[source_at]


def _model_1(
    entry: Ints, given: Ints, position: Ints, words: Ints, size: int
) -> tuple[NDArray, NDArray, NDArray]:
    """t(word | given) for each entry, t(word | the empty word), and the entries' expected counts.

    Args:
        entry: For each link, its pair of word types.
        given: For each entry, the word that is conditioned on.
        position: For each link, the token of `words` that it may explain.
    """
    t, t_null = np.ones(len(given)), np.ones(size)
    for _ in range(_ITERATIONS):
        explained = t_null[words] + np.bincount(position, t[entry], len(words))
        counts = np.bincount(entry, t[entry] / explained[position], len(given))
        null_counts = np.bincount(words, t_null[words] / explained, size)
        t, t_null = counts / np.bincount(given, counts)[given], null_counts / null_counts.sum()
    return t, t_null, counts


class ForwardLexical:
    """Σᵢ log(ε + Σⱼ t(yᵢ | xⱼ) / (J + 1)), over the J source words and the empty word."""

    def __init__(self, lexicon: Lexicon, tokenizer: Tokenizer) -> None:
        self._lexicon, self.tokenizer = lexicon, tokenizer

    def encode(self, sources: Sequences) -> tuple[Tensor, Tensor]:
        """(B, V) values, which no prefix changes, and each row's source."""
        lexicon = self._lexicon
        sums = lexicon.forward_null.repeat(len(sources), 1).scatter_add_(
            1,
            lexicon.words[sources.tokens].flatten(1).long(),
            (lexicon.forward[sources.tokens] * sources.mask[..., None]).flatten(1),
        )
        values = (FLOOR + sums / (sources.lengths[:, None] + 1)).log()
        values[:, self.tokenizer.end_mask.nonzero()[0]] = 0.0
        return values, torch.arange(len(sources), device=values.device)

    def step(
        self, state: tuple[Tensor, Tensor], tokens: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        values, owners = state
        return values.index_select(0, owners), state

    def select(self, state: tuple[Tensor, Tensor], rows: Tensor) -> tuple[Tensor, Tensor]:
        values, owners = state
        return values, owners[rows]


@dataclass(frozen=True)
class _Coverage:
    words: Tensor  # (B, S, C)
    probabilities: Tensor  # (B, S, C), 0 at padding
    covered: Tensor  # (B, S) the sum over the words written, 1 at padding
    source_lengths: Tensor
    written: int


class BackwardLexical:
    """Σⱼ log((ε + Σᵢ t(xⱼ | yᵢ)) / (I + 1)), over the I words written and the empty word.

    It tells how well the source is covered. A word's value is the change that it makes.
    """

    def __init__(self, lexicon: Lexicon, tokenizer: Tokenizer) -> None:
        self._lexicon, self.tokenizer = lexicon, tokenizer

    def encode(self, sources: Sequences) -> _Coverage:
        lexicon = self._lexicon
        return _Coverage(
            lexicon.words[sources.tokens].long(),
            lexicon.backward[sources.tokens] * sources.mask[..., None],
            torch.where(sources.mask, FLOOR + lexicon.backward_null[sources.tokens], 1.0),
            sources.lengths,
            written=0,
        )

    def step(self, state: _Coverage, tokens: Tensor | None) -> tuple[Tensor, _Coverage]:
        if tokens is not None:
            added = (state.probabilities * (state.words == tokens[:, None, None])).sum(dim=-1)
            state = replace(state, covered=state.covered + added, written=state.written + 1)
        dilution = state.source_lengths * math.log((state.written + 1) / (state.written + 2))
        values = dilution[:, None].expand(-1, self.tokenizer.vocab_size).contiguous()
        gains = (1 + state.probabilities / state.covered[..., None]).log_()
        values.scatter_add_(1, state.words.flatten(1), gains.flatten(1))
        values[:, self.tokenizer.end_mask.nonzero()[0]] = 0.0
        if tokens is None:
            values += state.covered.log().sum(dim=-1, keepdim=True)  # the empty prefix's total
        return values, state

    def select(self, state: _Coverage, rows: Tensor) -> _Coverage:
        parts = state.words, state.probabilities, state.covered, state.source_lengths
        words, probabilities, covered, lengths = (part.index_select(0, rows) for part in parts)
        return _Coverage(words, probabilities, covered, lengths, state.written)
