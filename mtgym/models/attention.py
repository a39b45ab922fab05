"""Attention in which each query lists the keys that it reads.

A sentence, a path through a prefix tree and a hypothesis's cache are all such lists, so nothing is
padded, and hypotheses share their common past without copying it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from mtgym.models.fast.attention_kernels import kernels
from mtgym.models.sequences import Sequences

_GATHERED_NUMBERS = 2**26


def attend(queries: Tensor, keys_values: Tensor, reads: Sequences, heads: int) -> Tensor:
    """softmax(q · k / √d) · v for each head, as (N, D).

    Args:
        queries: (N, D).
        keys_values: (M, 2D).
        reads: For each query, the rows of `keys_values` that it attends to; at least one.
    """
    if queries.is_cpu and queries.dtype == keys_values.dtype == torch.float32:
        inputs = queries.contiguous(), keys_values.contiguous(), reads, heads
        return _Compiled.apply(*inputs) if torch.is_grad_enabled() else _compiled(*inputs)[0]
    size = max(_GATHERED_NUMBERS // max(reads.tokens.shape[1] * keys_values.shape[1], 1), 1)
    if len(queries) <= size:
        return _gathered(queries, keys_values, reads.tokens, reads.mask, heads)
    # Gathering again in the backward pass bounds the memory that long sentences take.
    parts = zip(queries.split(size), reads.tokens.split(size), reads.mask.split(size), strict=True)
    return torch.cat(
        [
            checkpoint(_gathered, some, keys_values, rows, mask, heads, use_reentrant=False)
            for some, rows, mask in parts
        ]
    )


def _gathered(
    queries: Tensor, keys_values: Tensor, rows: Tensor, mask: Tensor, heads: int
) -> Tensor:
    """For any device and precision."""
    query, key, value = (  # (N, heads, 1 or L, D / heads)
        part.unflatten(-1, (heads, -1)).transpose(1, 2)
        for part in (queries[:, None], *keys_values[rows].chunk(2, dim=-1))
    )
    return functional.scaled_dot_product_attention(query, key, value, mask[:, None, None]).flatten(
        1
    )


def _compiled(
    queries: Tensor, keys_values: Tensor, reads: Sequences, heads: int
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """For float32 on a CPU, where torch's kernel spends its time on padding and set-up.

    It also returns what the backward pass needs.
    """
    (count, width), rows = queries.shape, reads.tokens.contiguous()
    weights, read = queries.new_empty(count, heads, rows.shape[1]), torch.zeros_like(queries)
    saved = queries, keys_values, rows, reads.lengths.contiguous(), weights
    forward, _ = kernels(heads, width // heads)
    forward(*map(Tensor.numpy, saved), read.numpy())
    return read, saved


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys_values: Tensor, reads: Sequences, heads: int
    ) -> Tensor:
        _, ctx.backward_kernel = kernels(heads, queries.shape[1] // heads)
        read, saved = _compiled(queries, keys_values, reads, heads)
        ctx.save_for_backward(*saved)
        return read

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_read: Tensor) -> tuple[Tensor, Tensor, None, None]:
        saved = ctx.saved_tensors
        d_queries, d_keys_values = torch.zeros_like(saved[0]), torch.zeros_like(saved[1])
        tensors = *saved, d_read.contiguous(), d_queries, d_keys_values
        ctx.backward_kernel(*(each.numpy() for each in tensors))
        return d_queries, d_keys_values, None, None
