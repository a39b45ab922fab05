"""A small pre-norm Transformer (Vaswani et al., 2017) with a key/value cache.

Activations are packed, (N, D) over real tokens, so that padding costs nothing.
"""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.data import Tokenizer
from mtgym.errors import require
from mtgym.models.attention import Grouped, attend, takes_lists
from mtgym.models.decoder import Decoder
from mtgym.models.frozen_layer import FrozenLayer, frozen, is_plain
from mtgym.models.linear import Linear, frozen_linear, linear
from mtgym.models.predictions import LinearOutput
from mtgym.models.prefix_tree import PrefixTree
from mtgym.models.sequences import Sequences

_MOST_LAYERS, _MOST_WEIGHTS = 1_000, 10_000_000_000


@dataclass(frozen=True)
class TransformerConfig:
    """The size and dropout of a new Transformer."""

    width: int = 96
    """The size of embeddings and hidden states. It must be even and a multiple of heads."""
    heads: int = 4
    """The number of attention heads."""
    feed_forward: int = 256
    """The hidden size of each feed-forward block."""
    encoder_layers: int = 2
    """The number of encoder layers."""
    decoder_layers: int = 2
    """The number of decoder layers."""
    dropout: float = 0.1
    """The dropout rate, for methods that turn dropout on, such as likelihood training."""

    def __post_init__(self) -> None:
        sizes = self.width, self.heads, self.feed_forward, self.encoder_layers, self.decoder_layers
        require(min(sizes) >= 1, f"A model's sizes must be at least 1, got {self}.")
        require(
            self.width % self.heads == 0 and self.width % 2 == 0,
            f"width must be even and a multiple of heads, got {self.width} and {self.heads}.",
        )
        layers = self.encoder_layers + self.decoder_layers
        weights = layers * self.width * (6 * self.width + 2 * self.feed_forward)
        require(
            layers <= _MOST_LAYERS and weights <= _MOST_WEIGHTS,
            f"A new model has at most {_MOST_LAYERS:,} layers and about {_MOST_WEIGHTS:,} weights "
            f"in them, got {self}.",
        )
        require(0 <= self.dropout < 1, f"dropout must be in [0, 1), got {self.dropout}.")


class _Cache:
    """One layer's target keys and values. Rows are only ever added, so states can share it."""

    def __init__(self, like: Tensor) -> None:
        self._rows, self.used = like[:0], 0

    def grown(self, count: int) -> Tensor:
        """(M, 2D) all rows so far, and `count` more to be filled in, without gradients."""
        start, self.used = self.used, self.used + count
        if self.used > self._rows.shape[0]:
            earlier = self._rows[:start]
            self._rows = earlier.new_empty(4 * self.used, earlier.shape[1])
            self._rows[:start] = earlier
        return self._rows[: self.used]

    def extended(self, rows: Tensor) -> Tensor:
        """(M, 2D) all rows so far, the new ones last."""
        start = self.used
        if torch.is_grad_enabled():  # writing in place later would spoil the graph
            self._rows, self.used = torch.cat([self._rows[:start], rows]), start + len(rows)
        else:
            self.grown(len(rows))[start:] = rows
        return self._rows[: self.used]


@dataclass(frozen=True)
class _State:
    memory: list[Tensor]  # for each layer, the keys and values of all source tokens
    source: Sequences  # each hypothesis's rows of the memory
    caches: list[_Cache]
    past: Tensor  # (B, t) each hypothesis's rows of the caches
    frozen: list[Any]  # `_frozen_decoder`, from the first step that can use it


class Transformer(Decoder):
    """A small pre-norm encoder-decoder Transformer (Vaswani et al., 2017), the default model.

    Positions are sinusoidal, so any length works. The output layer shares its weights with the
    target embedding. A new model has random weights and is in evaluation mode.

    Attributes:
        encoder_norm (nn.LayerNorm): The normalisation after the last encoder layer.
        decoder_norm (nn.LayerNorm): The normalisation after the last decoder layer.
    """

    kind = "transformer"
    looks_left_only: ClassVar[bool] = False
    """Whether each source token is encoded without those after it."""
    frequencies: Tensor
    """(H / 2,) the frequencies of the position encoding."""

    def __init__(self, tokenizer: Tokenizer, config: TransformerConfig | None = None) -> None:
        super().__init__(tokenizer)
        self.config = config = config or TransformerConfig()
        """The model's size and dropout."""
        self.hidden_size = width = config.width
        self.source_embedding = nn.Embedding(tokenizer.source_vocab_size, width)
        """The embedding of source tokens."""
        self.target_embedding = nn.Embedding(tokenizer.vocab_size, width)
        """The embedding of target tokens, which is also the output layer's weight."""
        for embedding in (self.source_embedding, self.target_embedding):
            nn.init.normal_(embedding.weight, std=0.5 * width**-0.5)
        self.output_bias = nn.Parameter(torch.zeros(tokenizer.vocab_size))
        """(V,) the output layer's bias."""
        self.encoder = nn.ModuleList(_Layer(config) for _ in range(config.encoder_layers))
        """The encoder layers."""
        self.decoder = nn.ModuleList(
            _Layer(config, reads_source=True) for _ in range(config.decoder_layers)
        )
        """The decoder layers."""
        self.source_keys_values = nn.ModuleList(Linear(width, 2 * width) for _ in self.decoder)
        """For each decoder layer, the projection of the encoded source to keys and values."""
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        """The dropout on embeddings."""
        frequencies = 1e-4 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.eval()

    def encode(self, sources: Sequences) -> _State:
        # The end token keeps an empty source from leaving attention nothing to look at.
        tokens = functional.pad(sources.tokens, (0, 1))
        tokens = tokens.scatter(1, sources.lengths[:, None], self.tokenizer.eos_id)
        sources = Sequences(tokens, sources.lengths + 1)
        places = torch.arange(tokens.numel(), device=self.device).view_as(tokens)
        packed, width = sources.pack(places), tokens.shape[1]
        owners, positions = packed // width, packed % width
        source = Sequences(
            sources.unpack(torch.arange(len(owners), device=self.device)), sources.lengths
        )
        waves = self._waves(width).index_select(0, positions)
        x = self._embed(self.source_embedding, sources.pack(tokens), waves)
        reads: Sequences | Grouped
        if self.looks_left_only:
            reads = Sequences(source.tokens[owners], positions + 1)
        else:
            reads = _pick(source, owners) if takes_lists(x) else _reading_all(sources, source)
        for layer in self.encoder:
            x = layer(x, reads)
        x = self.encoder_norm(x)
        memory = [project(x) for project in self.source_keys_values]
        return _State(memory, source, [_Cache(each) for each in memory], tokens[:, :0], [])

    def step(self, state: _State, tokens: Tensor | None) -> tuple[Tensor, _State]:
        (rows, position), used = state.past.shape, state.caches[0].used
        if tokens is None:
            tokens = torch.full((rows,), self.tokenizer.bos_id, device=self.device)
        x = self._embed(self.target_embedding, tokens, self._waves(position + 1)[position])
        new = torch.arange(used, used + rows, device=self.device)
        past = torch.cat([state.past, new[:, None]], dim=1)
        reads = Sequences(past, past.new_full((rows,), position + 1))
        is_stock = all(is_plain(layer, _Layer) for layer in self.decoder)
        if self.training or torch.is_grad_enabled() or not (is_stock and takes_lists(x)):
            for layer, memory, cache in zip(self.decoder, state.memory, state.caches, strict=True):
                x = layer(x, reads, memory, state.source, cache)
            logits = self._logits(self.decoder_norm(x))
        else:
            state.frozen[:] = state.frozen or self._frozen_decoder()
            (*layers, norm, output), hidden, slots = state.frozen, x.numpy(), slice(used, None)
            own, source = ((y.tokens.numpy(), y.lengths.numpy()) for y in (reads, state.source))
            for layer, memory, cache in zip(layers, state.memory, state.caches, strict=True):
                layer(hidden, cache.grown(rows).numpy(), slots, own, memory.numpy(), source)
            logits = torch.from_numpy(output(norm(hidden)))
        return logits.log_softmax(dim=-1), _State(
            state.memory, state.source, state.caches, past, state.frozen
        )

    def _frozen_decoder(self) -> list[Any]:
        """The decoder's layers, its last normalisation and the output layer, for arrays."""
        output = frozen_linear(self.target_embedding.weight, self.output_bias + self.masked_bias)
        if type(self)._logits is not Transformer._logits:
            output = frozen(self._logits)
        return [*map(FrozenLayer, self.decoder), frozen(self.decoder_norm), output]

    def select(self, state: _State, rows: Tensor) -> _State:
        past = state.past.index_select(0, rows)
        return _State(state.memory, _pick(state.source, rows), state.caches, past, state.frozen)

    def read_tree(self, state: _State, tree: PrefixTree) -> tuple[Tensor, Tensor]:
        hidden = self._read_hidden(state, tree)
        return self._logits(hidden), hidden

    def _read_hidden(self, state: _State, tree: PrefixTree, seen: Tensor | None = None) -> Tensor:
        """(N, H). Each node attends to its source's first `seen` tokens, by default to all."""
        waves = self._waves(tree.node.shape[1]).index_select(0, tree.depth)
        x = self._embed(self.target_embedding, tree.last_tokens(self.tokenizer.bos_id), waves)
        paths: Sequences | Grouped
        source: Sequences | Grouped
        if takes_lists(x):
            paths = Sequences(tree.node.index_select(0, tree.row), tree.depth + 1)
            source = _pick(state.source, tree.owner)
        else:
            nodes = tree.by_source.unpack(torch.arange(len(tree), device=self.device))
            paths = Grouped(tree.by_source, nodes, tree.ancestors())
            source = _reading_all(tree.by_source, state.source)
        if seen is not None:
            whole = _pick(state.source, tree.owner)
            source = Sequences(whole.tokens, seen.minimum(whole.lengths))
        for layer, memory in zip(self.decoder, state.memory, strict=True):
            x = layer(x, paths, memory, source)
        return self.decoder_norm(x)

    def _linear_output(self) -> LinearOutput:
        bias = self.output_bias + self.masked_bias
        return LinearOutput(self.target_embedding.weight.clone(), bias)

    def describe(self) -> dict[str, Any]:
        return asdict(self.config)

    @classmethod
    def from_description(cls, tokenizer: Tokenizer, description: dict[str, Any]) -> Self:
        return cls(tokenizer, TransformerConfig(**description))

    def _embed(self, embedding: nn.Embedding, tokens: Tensor, waves: Tensor) -> Tensor:
        x = embedding(tokens).mul_(self.hidden_size**0.5).add_(waves)
        return self.dropout(x) if self.training else x

    def _waves(self, count: int) -> Tensor:
        """The encodings of the first positions: at least `count` rows of H numbers."""
        return _sinusoids(self.frequencies, 1 << count.bit_length())

    def _logits(self, hidden: Tensor) -> Tensor:
        bias = self.output_bias + self.masked_bias
        return linear(hidden, self.target_embedding.weight, bias)


class _Layer(nn.Module):
    def __init__(self, config: TransformerConfig, *, reads_source: bool = False) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.self_in = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.self_out = Linear(width, width)
        if reads_source:
            self.source_in = nn.Sequential(nn.LayerNorm(width), Linear(width, width))
            self.source_out = Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, config.feed_forward),
            nn.ReLU(inplace=True),
            Linear(config.feed_forward, width),
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self,
        x: Tensor,
        reads: Sequences | Grouped,
        memory: Tensor | None = None,
        source: Sequences | Grouped | None = None,
        cache: _Cache | None = None,
    ) -> Tensor:
        """(N, D) to (N, D).

        Args:
            reads: The rows of `x`, or of the cache, that each token attends to.
            source: The rows of `memory` that each token attends to.
        """
        own = keys_values = self.self_in(x)
        if cache is not None:
            keys_values = cache.extended(own[:, x.shape[1] :])
        x = self._join(x, self.self_out(attend(own, keys_values, reads, self.heads)))
        if memory is not None and source is not None:
            x = self._join(
                x, self.source_out(attend(self.source_in(x), memory, source, self.heads))
            )
        return self._join(x, self.feed_forward(x))

    def _join(self, x: Tensor, change: Tensor) -> Tensor:
        return x + (self.dropout(change) if self.training else change)


@lru_cache(64)
def _sinusoids(frequencies: Tensor, count: int) -> Tensor:
    angles = torch.arange(count, device=frequencies.device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def _reading_all(queries: Sequences, keys: Sequences) -> Grouped:
    return Grouped(queries, keys.tokens, keys.mask[:, None])


def _pick(lists: Sequences, rows: Tensor) -> Sequences:
    """Unlike `select`, this keeps the width, and so does not wait for the device."""
    return Sequences(lists.tokens.index_select(0, rows), lists.lengths.index_select(0, rows))
