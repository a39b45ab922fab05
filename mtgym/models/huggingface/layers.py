"""Running a stack on packed activations: (N, D) over real tokens, padded only for attention."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from mtgym.models.huggingface.architectures import Attention, Stack

KeysValues = tuple[Tensor, Tensor]
"""Each (B, heads, length, D / heads)."""


@dataclass(frozen=True)
class Groups:
    """Lays N packed rows out as B groups of up to M. A group attends to the same keys."""

    places: Tensor
    """(N,) b · M + m for the m-th row of group b."""
    shape: tuple[int, int]

    @classmethod
    def of(cls, owners: Tensor, count: int) -> "Groups":
        """From (N,) each row's group. Rows keep their order within it."""
        sizes = owners.bincount(minlength=count)
        sorted_at = owners.argsort(stable=True).argsort()
        width = int(sizes.max())
        return cls(owners * width + sorted_at - (sizes.cumsum(0) - sizes)[owners], (count, width))

    def unpack(self, packed: Tensor) -> Tensor:
        """(N, ...) to (B, M, ...), with zeros for padding."""
        flat = packed.new_zeros(self.shape[0] * self.shape[1], *packed.shape[1:])
        return flat.index_copy_(0, self.places, packed).unflatten(0, self.shape)

    def split_heads(self, packed: Tensor, heads: int) -> Tensor:
        """(N, D) to (B, heads, M, D / heads)."""
        return self.unpack(packed).unflatten(-1, (heads, -1)).transpose(1, 2)

    def join_heads(self, split: Tensor) -> Tensor:
        return split.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, self.places)


@dataclass(frozen=True)
class View:
    """What the rows of one kind of attention may look at."""

    groups: Groups
    bias: Tensor
    """Broadcasts to (B, heads, M, keys), with -inf for a key that is hidden."""
    known: Sequence[KeysValues] = field(default_factory=list)
    """For each layer, the keys and values that were computed earlier."""


def keys_values(attention: Attention, groups: Groups, x: Tensor) -> KeysValues:
    heads = attention.heads
    keys, values = attention.key(x), attention.value(x)
    return groups.split_heads(keys, heads), groups.split_heads(values, heads)


def run_stack(
    stack: Stack, tokens: Tensor, positions: Tensor, own: View, source: View | None = None
) -> tuple[Tensor, list[KeysValues]]:
    """The (N, D) output for N tokens, and all the keys and values that self-attention read."""
    read: list[KeysValues] = []

    def attend(attention: Attention, view: View, seen: KeysValues, x: Tensor) -> Tensor:
        mixed = functional.scaled_dot_product_attention(
            view.groups.split_heads(attention.query(x), attention.heads),
            *seen,
            attn_mask=view.bias,
            dropout_p=attention.dropout if stack.module.training else 0.0,
            scale=attention.scale,
        )
        return attention.output(view.groups.join_heads(mixed))

    def attend_to_self(attention: Attention, depth: int, x: Tensor) -> Tensor:
        keys, values = keys_values(attention, own.groups, x)
        if own.known:
            past_keys, past_values = own.known[depth]
            keys, values = torch.cat([past_keys, keys], 2), torch.cat([past_values, values], 2)
        read.append((keys, values))
        return attend(attention, own, (keys, values), x)

    x = stack.dropout(stack.embed(tokens, positions))
    for depth, layer in enumerate(stack.layers()):
        norm, attention = layer.own
        x = stack.residual(x, norm, partial(attend_to_self, attention, depth))
        if layer.source and source:
            norm, attention = layer.source
            x = stack.residual(x, norm, partial(attend, attention, source, source.known[depth]))
        x = stack.residual(x, *layer.feed_forward)
    return stack.finish(x), read
