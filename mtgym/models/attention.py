"""Attention over packed rows, in which each query reads only some of the keys.

On a CPU each query lists its keys. A sentence, a path through a prefix tree and a hypothesis's
cache are all such lists, so nothing is padded, and hypotheses share their common past. Any other
device takes the queries in padded groups.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from mtgym.models.fast.attention_kernels import kernels
from mtgym.models.sequences import Sequences


@dataclass(frozen=True)
class Grouped:
    """B groups of up to M queries. A group's queries share one copy of its L keys."""

    queries: Sequences
    """Its `unpack` turns the packed queries into (B, M, D)."""
    keys: Tensor
    """(B, L) rows of the keys and values."""
    visible: Tensor
    """(B, M or 1, L), with at least one key for each query."""


def takes_lists(x: Tensor) -> bool:
    """Whether the compiled kernel will run. If not, lists copy the keys for each query."""
    return x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def attend(queries: Tensor, keys_values: Tensor, reads: Sequences | Grouped, heads: int) -> Tensor:
    """softmax(q · k / √d) · v for each head, as (N, D).

    Args:
        queries: (N, D), or (N, 3D) with each row's own keys and values after its query.
        keys_values: (M, 2D), or those same (N, 3D) rows.
        reads: For each query or group, the rows of `keys_values` that it attends to; at least one.
    """
    width = keys_values.shape[1] // (3 if keys_values is queries else 2)
    if not isinstance(reads, Grouped) and takes_lists(queries) and takes_lists(keys_values):
        return _Compiled.apply(queries.contiguous(), keys_values.contiguous(), reads, heads, width)
    return _by_torch(queries, keys_values, reads, heads, width)


def _by_torch(
    queries: Tensor, keys_values: Tensor, reads: Sequences | Grouped, heads: int, width: int
) -> Tensor:
    queries, keys_values = queries[:, :width], keys_values[:, -2 * width :]
    if isinstance(reads, Grouped):
        grouped = reads.queries.unpack(queries)
        return reads.queries.pack(_padded(grouped, keys_values[reads.keys], reads.visible, heads))
    return _padded(queries[:, None], keys_values[reads.tokens], reads.mask[:, None], heads)[:, 0]


def _padded(queries: Tensor, keys_values: Tensor, visible: Tensor, heads: int) -> Tensor:
    """(B, M, D) from (B, M, D) and (B, L, 2D), on any device and in any precision."""
    query, key, value = (  # (B, heads, M or L, D / heads)
        part.unflatten(-1, (heads, -1)).transpose(1, 2)
        for part in (queries, *keys_values.chunk(2, dim=-1))
    )
    read = functional.scaled_dot_product_attention(query, key, value, visible[:, None])
    return read.transpose(1, 2).flatten(2)


class _Compiled(torch.autograd.Function):
    """For float32 on a CPU, where torch's kernel spends its time on padding and set-up."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys_values: Tensor, reads: Sequences, heads: int, width: int
    ) -> Tensor:
        forward, ctx.backward_kernel = kernels(heads, width // heads)
        ctx.is_one_input = keys_values is queries
        ctx.by_torch = partial(_by_torch, reads=reads, heads=heads, width=width)
        (count, longest), rows = reads.tokens.shape, reads.tokens.contiguous()
        weights, read = queries.new_empty(count, heads, longest), queries.new_zeros(count, width)
        saved = queries, keys_values, rows, reads.lengths.contiguous(), weights
        forward(*map(Tensor.numpy, saved), read.numpy())
        ctx.save_for_backward(*saved)
        return read

    @staticmethod
    def backward(ctx: Any, d_read: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph: this gradient will be differentiated again
            with sdpa_kernel(SDPBackend.MATH):
                return *torch.func.vjp(ctx.by_torch, *saved[:2])[1](d_read), None, None, None
        d_queries = torch.zeros_like(saved[0])
        d_keys_values = d_queries if ctx.is_one_input else torch.zeros_like(saved[1])
        tensors = *saved, d_read.contiguous(), d_queries, d_keys_values
        ctx.backward_kernel(*(each.numpy() for each in tensors))
        return d_queries, None if ctx.is_one_input else d_keys_values, None, None, None
