"""Where each architecture keeps its parts, and in what order it applies them.

The library's own forward pass takes padded rows and a cache that changes in place. Calling its
modules directly lets samples share their source and their prefixes, and makes padding free.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Attention:
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    output: nn.Linear
    heads: int
    scale: float
    dropout: float


@dataclass(frozen=True)
class Layer:
    """Each residual block as its norm and its body. An encoder's layer reads no source."""

    own: tuple[Transform, Attention]
    source: tuple[Transform, Attention] | None
    feed_forward: tuple[Transform, Transform]


class Stack(ABC):
    """A view of a model's encoder or decoder. It holds no weights of its own."""

    normalizes_first = True
    max_positions: int | None = None
    dropout_rate: float

    def __init__(self, module: Any, *, is_decoder: bool) -> None:
        self.module, self.config, self.is_decoder = module, module.config, is_decoder

    @abstractmethod
    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """(N,) and (N,) to (N, D)."""

    @abstractmethod
    def layers(self) -> Iterator[Layer]: ...

    def finish(self, x: Tensor) -> Tensor:
        return x

    def position_bias(self, queries: Tensor, keys: Tensor) -> Tensor:
        """What the positions (B, T) and (B, S) add to self-attention: (B, heads, T, S) or less."""
        return torch.zeros(1, 1, 1, keys.shape[1], device=keys.device)

    def dropout(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.dropout_rate, self.module.training)

    def residual(self, x: Tensor, norm: Transform, body: Transform) -> Tensor:
        if self.normalizes_first:
            return x + self.dropout(body(norm(x)))
        return norm(x + self.dropout(body(x)))


class T5Stack(Stack):
    def __init__(self, module: Any, *, is_decoder: bool) -> None:
        super().__init__(module, is_decoder=is_decoder)
        self.dropout_rate = self.config.dropout_rate

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.module.embed_tokens(tokens)

    def layers(self) -> Iterator[Layer]:
        for block in self.module.block:
            own, source, last = block.layer[0], block.layer[1], block.layer[-1]
            yield Layer(
                (own.layer_norm, self._attention(own.SelfAttention)),
                (source.layer_norm, self._attention(source.EncDecAttention))
                if self.is_decoder
                else None,
                (last.layer_norm, last.DenseReluDense),
            )

    def finish(self, x: Tensor) -> Tensor:
        return self.dropout(self.module.final_layer_norm(x))

    def position_bias(self, queries: Tensor, keys: Tensor) -> Tensor:
        first = self.module.block[0].layer[0].SelfAttention
        buckets = first._relative_position_bucket(
            keys[:, None] - queries[..., None],
            bidirectional=not self.is_decoder,
            num_buckets=self.config.relative_attention_num_buckets,
            max_distance=self.config.relative_attention_max_distance,
        )
        return first.relative_attention_bias(buckets).permute(0, 3, 1, 2)

    @staticmethod
    def _attention(part: Any) -> Attention:
        return Attention(part.q, part.k, part.v, part.o, part.n_heads, 1.0, part.dropout)


class _BartLikeStack(Stack):
    """Absolute positions. A target that outgrows them stays at the last one."""

    max_positions: int

    def __init__(self, module: Any, *, is_decoder: bool) -> None:
        super().__init__(module, is_decoder=is_decoder)
        self.dropout_rate = self.config.dropout
        self.max_positions = self.config.max_position_embeddings

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return self._embed(tokens, positions.clamp(max=self.max_positions - 1))

    @abstractmethod
    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor: ...

    def layers(self) -> Iterator[Layer]:
        for layer in self.module.layers:
            yield Layer(
                (layer.self_attn_layer_norm, self._attention(layer.self_attn)),
                (layer.encoder_attn_layer_norm, self._attention(layer.encoder_attn))
                if self.is_decoder
                else None,
                (layer.final_layer_norm, partial(self._feed_forward, layer)),
            )

    @staticmethod
    def _attention(part: Any) -> Attention:
        projections = part.q_proj, part.k_proj, part.v_proj, part.out_proj
        return Attention(*projections, part.num_heads, part.scaling, part.dropout)

    @staticmethod
    def _feed_forward(layer: Any, x: Tensor) -> Tensor:
        inner = layer.activation_fn(layer.fc1(x))
        return layer.fc2(functional.dropout(inner, layer.activation_dropout, layer.training))


class BartStack(_BartLikeStack):
    normalizes_first = False

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        table = self.module.embed_positions
        placed = functional.embedding(positions + table.offset, table.weight)
        return self.module.layernorm_embedding(self.module.embed_tokens(tokens) + placed)


class MarianStack(_BartLikeStack):
    normalizes_first = False

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        # The library does not save these sinusoids, so they must never learn.
        placed = self.module.embed_positions.weight.detach()[positions]
        return self.module.embed_tokens(tokens) * self.module.embed_scale + placed


class M2M100Stack(_BartLikeStack):
    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        table = self.module.embed_positions
        return self.module.embed_tokens(tokens) + table.weights[positions + table.padding_idx + 1]

    def finish(self, x: Tensor) -> Tensor:
        return self.module.layer_norm(x)


STACKS: dict[str, type[Stack]] = {
    "t5": T5Stack,
    "marian": MarianStack,
    "bart": BartStack,
    "m2m_100": M2M100Stack,
}
"""By the `model_type` of a model's configuration."""
