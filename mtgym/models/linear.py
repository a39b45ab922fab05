"""Linear layers, by the compiled product where it runs and by torch elsewhere."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtgym.models.attention import takes_lists
from mtgym.models.fast.product_kernel import COLUMNS, IS_SUPPORTED, multiply, pack
from mtgym.models.fast.simd import Array

Packed = dict[Tensor, Array]
"""Weights in the kernel's order. Keep one only for as long as the weights stay the same."""

_ROWS_WORTH_PACKING = 24


def linear(x: Tensor, weight: Tensor, bias: Tensor, packed: Packed | None = None) -> Tensor:
    """(N, O) x · weightᵀ + bias. With `packed`, each weight is rearranged only once."""
    if not (
        IS_SUPPORTED
        and takes_lists(x)
        and torch.get_num_threads() == 1
        and x.shape[1:] == weight.shape[1:]
        and weight.dtype == bias.dtype == x.dtype
        and min(weight.shape) >= COLUMNS
        and (packed is not None or x.shape[0] >= _ROWS_WORTH_PACKING)
    ):
        return functional.linear(x, weight, bias)
    if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad or bias.requires_grad):
        return _Compiled.apply(x, weight, bias)
    packed = {} if packed is None else packed
    if (panels := packed.get(weight)) is None:
        panels = packed[weight] = _panels(weight.T)
    return _product(x, panels, bias.contiguous().numpy())


def _panels(b: Tensor) -> Array:
    panels = b.new_empty(-(-b.shape[1] // COLUMNS), b.shape[0], COLUMNS).numpy()  # aligned
    pack(b.numpy(), panels)
    return panels


def _product(a: Tensor, panels: Array, bias: Array) -> Tensor:
    out = a.new_empty(a.shape[0], len(bias))
    multiply(a.numpy(), panels, bias, out.numpy())
    return out


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, _panels(weight.T), bias.contiguous().numpy())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed, d_out = ctx.saved_tensors, ctx.needs_input_grad, d_out.contiguous()
        zeros = np.zeros(x.shape[1], np.float32)
        return (
            _product(d_out, _panels(weight), zeros) if needed[0] else None,
            _product(d_out.T, _panels(x), zeros) if needed[1] else None,
            d_out.sum(dim=0) if needed[2] else None,
        )
