"""An exact decoder for tasks small enough to list: one row of logits for every state."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.decoder import Decoder
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

MAX_STATES = 20_000


class TableDecoder(Decoder):
    """A tabular policy with a row of logits for every state, for exact checks on the task `tiny`.

    It starts uniform. Its hidden state is one-hot, so a linear value head is a table too.

    A state is (source, node). The empty prefix is node 0, and action a leads from node n to node n
    · V + a + 1. The table holds at most 20,000 states.

    Args:
        sources: The token ids of every source that it can translate.
        max_length: The most actions in an episode.
    """

    kind = "table"

    def __init__(
        self, tokenizer: Tokenizer, sources: Sequence[Sequence[int]], max_length: int
    ) -> None:
        super().__init__(tokenizer)
        self._sources = [list(source) for source in sources]
        self._max_length = max_length
        self._nodes = sum(tokenizer.vocab_size**length for length in range(max_length))
        self.hidden_size = len(sources) * self._nodes
        require(
            self.hidden_size <= MAX_STATES,
            f"A table holds at most {MAX_STATES:,} states. Use it with the task 'tiny'.",
        )
        self.table = nn.Parameter(torch.zeros(self.hidden_size, tokenizer.vocab_size))
        """(states, V) the learned logits."""
        self.eval()

    def encode(self, sources: Sequences) -> Tensor:
        """Return the first state: (B, 2) each source's place in the table, and node 0."""
        listed = sources.tolist()
        require(all(ids in self._sources for ids in listed), "The table lacks this source.")
        return torch.tensor([[self._sources.index(ids), 0] for ids in listed], device=self.device)

    def step(self, state: Tensor, tokens: Tensor | None) -> tuple[Tensor, Tensor]:
        if tokens is not None:
            state = self._follow(state, tokens)
        return self._logits(self._row(state)).log_softmax(dim=-1), state

    def select(self, state: Tensor, rows: Tensor) -> Tensor:
        return state[rows]

    def read_tree(self, state: Tensor, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        state = state[tree.owner]
        for t, tokens in enumerate(tree.targets.tokens[tree.row].unbind(dim=1)):
            state = torch.where(tree.depth[:, None] > t, self._follow(state, tokens), state)
        rows = self._row(state)
        hidden = self.table.new_zeros(len(rows), self.hidden_size).scatter_(1, rows[:, None], 1.0)
        return self._logits(rows), hidden

    def describe(self) -> dict[str, Any]:
        return {"sources": self._sources, "max_length": self._max_length}

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        return cls(tokenizer, **description)

    def _follow(self, state: Tensor, tokens: Tensor) -> Tensor:
        nodes = state[:, 1] * self.tokenizer.vocab_size + tokens + 1
        return torch.stack([state[:, 0], nodes], dim=1)

    def _row(self, state: Tensor) -> Tensor:
        return state[:, 0] * self._nodes + state[:, 1]

    def _logits(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.table) + self.masked_bias
