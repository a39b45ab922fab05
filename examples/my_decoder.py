"""A decoder of your own: two GRUs with attention.

mtgym train mle --init none --decoder-class examples/my_decoder.py:Recurrent --out warm
mtgym train rloo --init warm --decoder-class examples/my_decoder.py:Recurrent --out run
mtgym evaluate run --decoder-class examples/my_decoder.py:Recurrent
"""

import torch
from torch import Tensor, nn

from mtgym.data import Tokenizer
from mtgym.models import Decoder, PrefixTree, Sequences

State = tuple[Tensor, Tensor, Tensor]  # encoded sources, their mask, the writing GRU's memory


class Recurrent(Decoder):
    kind = "recurrent"

    def __init__(self, tokenizer: Tokenizer, width: int = 128) -> None:
        super().__init__(tokenizer)
        self.hidden_size = width
        self.source_words = nn.Embedding(tokenizer.source_vocab_size, width)
        self.target_words = nn.Embedding(tokenizer.vocab_size, width)
        self.reader = nn.GRU(width, width, batch_first=True)
        self.writer = nn.GRU(width, width, batch_first=True)
        self.mix = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, tokenizer.vocab_size)

    def describe(self) -> dict:
        return {"width": self.hidden_size}

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict) -> "Recurrent":
        return cls(tokenizer, **description)  # for a new model, the description is empty

    def encode(self, sources: Sequences) -> State:
        encoded, _ = self.reader(self.source_words(sources.tokens))
        return encoded, sources.mask, encoded.new_zeros(len(sources), self.hidden_size)

    def select(self, state: State, rows: Tensor) -> State:
        return tuple(part[rows] for part in state)

    def step(self, state: State, tokens: Tensor | None) -> tuple[Tensor, State]:
        if tokens is None:
            tokens = torch.full((len(state[0]),), self.tokenizer.eos_id, device=self.device)
        hidden, state = self._read(state, tokens[:, None])
        return (self.output(hidden[:, 0]) + self.masked_bias).log_softmax(dim=-1), state

    def read_tree(self, state: State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        """Read every target whole, then pick the (row, depth) of each distinct prefix."""
        targets = tree.targets.tokens
        start = torch.full_like(targets[:, :1], self.tokenizer.eos_id)
        of_targets = self.select(state, tree.owner[tree.node[:, 0]])
        hidden, _ = self._read(of_targets, torch.cat([start, targets[:, :-1]], dim=1))
        hidden = hidden[tree.row, tree.depth]
        return self.output(hidden) + self.masked_bias, hidden

    def _read(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """(B, T, H) the hidden state after each token."""
        encoded, mask, memory = state
        queries, memory = self.writer(self.target_words(tokens), memory[None].contiguous())
        attended = nn.functional.scaled_dot_product_attention(
            queries, encoded, encoded, mask[:, None]
        )
        return self.mix(torch.cat([queries, attended], dim=-1)).tanh(), (encoded, mask, memory[0])
