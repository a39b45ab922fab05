"""A small pre-norm Transformer (Vaswani et al., 2017) with a key/value cache.

Activations are packed, (N, D) over real tokens, so that padding costs nothing outside attention.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.decoder import Decoder
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

Reshape = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class TransformerConfig:
    """The shape of a new Transformer."""

    width: int = 96
    heads: int = 4
    feed_forward: int = 256
    encoder_layers: int = 2
    decoder_layers: int = 2
    dropout: float = 0.1
    """Only likelihood training turns it on."""

    def __post_init__(self) -> None:
        sizes = self.width, self.heads, self.feed_forward, self.encoder_layers, self.decoder_layers
        require(min(sizes) >= 1, f"A model's sizes must be at least 1, got {self}.")
        require(
            self.width % self.heads == 0 and self.width % 2 == 0,
            f"width must be even and a multiple of heads, got {self.width} and {self.heads}.",
        )
        require(0 <= self.dropout < 1, f"dropout must be in [0, 1), got {self.dropout}.")


@dataclass(frozen=True)
class _State:
    memory: list[Tensor]  # a layer's source keys and values: (B, S, 2D)
    memory_mask: Tensor  # (B, 1, 1, S), True where attention may look
    past: list[Tensor]  # a layer's target keys and values: (B, t, 2D)


class Transformer(Decoder):
    """Sinusoidal positions, so any length works. The output layer is the target embedding."""

    kind = "transformer"

    def __init__(self, tokenizer: Tokenizer, config: TransformerConfig | None = None) -> None:
        super().__init__(tokenizer)
        self.config = config = config or TransformerConfig()
        self.hidden_size = width = config.width
        self.source_embedding = nn.Embedding(tokenizer.source_vocab_size, width)
        self.target_embedding = nn.Embedding(tokenizer.vocab_size, width)
        for embedding in (self.source_embedding, self.target_embedding):
            nn.init.normal_(embedding.weight, std=0.5 * width**-0.5)
        self.output_bias = nn.Parameter(torch.zeros(tokenizer.vocab_size))
        self.encoder = nn.ModuleList(_Layer(config) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(
            _Layer(config, reads_source=True) for _ in range(config.decoder_layers)
        )
        self.source_keys_values = nn.ModuleList(nn.Linear(width, 2 * width) for _ in self.decoder)
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        self.eval()

    def encode(self, sources: Sequences) -> _State:
        # The end token keeps an empty source from leaving attention nothing to look at.
        tokens = functional.pad(sources.tokens, (0, 1))
        tokens = tokens.scatter(1, sources.lengths[:, None], self.tokenizer.eos_id)
        sources = Sequences(tokens, sources.lengths + 1)
        mask = sources.mask[:, None, None]
        positions = torch.arange(tokens.shape[1], device=self.device)
        x = self.dropout(sources.pack(self._embed(self.source_embedding, tokens, positions)))
        for layer in self.encoder:
            x, _ = layer(x, sources.pack, sources.unpack, mask)
        x = self.encoder_norm(x)
        memory = [sources.unpack(project(x)) for project in self.source_keys_values]
        return _State(memory, mask, [layer[:, :0] for layer in memory])

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        rows, position, _ = state.past[0].shape
        if tokens is None:
            tokens = torch.full((rows,), self.tokenizer.bos_id, device=self.device)
        x = self._embed(self.target_embedding, tokens, tokens.new_full((1,), position))
        hidden, past = self._decode(x, lambda x: x[:, 0], lambda x: x[:, None], None, state)
        log_probs = self._logits(hidden).log_softmax(dim=-1)
        return log_probs, _State(state.memory, state.memory_mask, past)

    def select(self, state: _State, rows: Tensor) -> _State:
        return _State(
            [layer.index_select(0, rows) for layer in state.memory],
            state.memory_mask.index_select(0, rows),
            [layer.index_select(0, rows) for layer in state.past],
        )

    def read_tree(self, state: _State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        x = self._embed(self.target_embedding, tree.last_tokens(self.tokenizer.bos_id), tree.depth)
        slots = tree.by_source
        hidden, _ = self._decode(x, slots.pack, slots.unpack, tree.ancestors()[:, None], state)
        return self._logits(hidden), hidden

    def describe(self) -> dict[str, Any]:
        return asdict(self.config)

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        return cls(tokenizer, TransformerConfig(**description))

    def _decode(
        self, x: Tensor, pack: Reshape, unpack: Reshape, mask: Tensor | None, state: _State
    ) -> tuple[Tensor, list[Tensor]]:
        x, cache = self.dropout(x), []
        for layer, memory, past in zip(self.decoder, state.memory, state.past, strict=True):
            x, keys_values = layer(x, pack, unpack, mask, past, memory, state.memory_mask)
            cache.append(keys_values)
        return self.decoder_norm(x), cache

    def _embed(self, embedding: nn.Embedding, tokens: Tensor, positions: Tensor) -> Tensor:
        width = self.hidden_size
        frequencies = 1e-4 ** (torch.arange(0, width, 2, device=self.device) / width)
        angles = positions[:, None] * frequencies
        return embedding(tokens) * width**0.5 + torch.cat([angles.sin(), angles.cos()], dim=-1)

    def _logits(self, hidden: Tensor) -> Tensor:
        bias = self.output_bias + self.masked_bias
        return functional.linear(hidden, self.target_embedding.weight, bias)


class _Layer(nn.Module):
    def __init__(self, config: TransformerConfig, *, reads_source: bool = False) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.self_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.self_out = nn.Linear(width, width)
        if reads_source:
            self.source_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
            self.source_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.feed_forward),
            nn.ReLU(inplace=True),
            nn.Linear(config.feed_forward, width),
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self,
        x: Tensor,
        pack: Reshape,
        unpack: Reshape,
        mask: Tensor | None,
        past: Tensor | None = None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """(N, D) to (N, D), with the keys and values (B, t + T, 2D) that self-attention read."""
        width = x.shape[-1]
        queries, keys_values = unpack(self.self_in(x)).split([width, 2 * width], dim=-1)
        if past is not None and past.shape[1]:
            keys_values = torch.cat([past, keys_values], dim=1)
        x = x + self.dropout(self.self_out(pack(self._attend(queries, keys_values, mask))))
        if memory is not None:
            read = self._attend(unpack(self.source_in(x)), memory, memory_mask)
            x = x + self.dropout(self.source_out(pack(read)))
        return x + self.dropout(self.feed_forward(x)), keys_values

    def _attend(self, queries: Tensor, keys_values: Tensor, mask: Tensor | None) -> Tensor:
        """(B, T, D) queries over (B, S, 2D) keys and values, to (B, T, D)."""
        heads = [  # (B, heads, length, D / heads)
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, *keys_values.chunk(2, dim=-1))
        ]
        read = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2], mask)
        return read.transpose(1, 2).flatten(2)
