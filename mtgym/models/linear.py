"""Linear layers, by the compiled product where it runs and by torch elsewhere."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mtgym.models.attention import takes_lists
from mtgym.models.fast.product_kernel import COLUMNS, IS_SUPPORTED, PAYS_IN_TRAINING, multiply, pack
from mtgym.models.fast.simd import Array

_ROWS_WORTH_PACKING = 24


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(N, O) x · weightᵀ + bias. The kernel packs the weight anew, which not every CPU repays."""
    fits = x.shape[1:] == weight.shape[1:] and len(x) >= _ROWS_WORTH_PACKING
    if PAYS_IN_TRAINING and fits and takes_lists(x) and _compiles(weight):
        return _Compiled.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def frozen_linear(weight: Tensor, bias: Tensor) -> Callable[[Array], Array]:
    """`linear` on float32 arrays, for as long as the weights stay the same."""
    if _compiles(weight):
        return partial(_by_kernel, _panels(weight.detach().T), bias.detach().numpy())
    return partial(_by_torch, weight.detach(), bias.detach())


def _by_kernel(panels: Array, bias: Array, x: Array) -> Array:
    return multiply(x, panels, bias, np.empty((len(x), len(bias)), np.float32))


def _by_torch(weight: Tensor, bias: Tensor, x: Array) -> Array:
    return functional.linear(torch.tensor(x), weight, bias).numpy()  # an aligned copy


def _compiles(weight: Tensor) -> bool:
    is_wide = min(weight.shape) >= COLUMNS
    return IS_SUPPORTED and is_wide and takes_lists(weight) and torch.get_num_threads() == 1


def _panels(b: Tensor) -> Array:
    return pack(b.numpy(), b.new_empty(-(-b.shape[1] // COLUMNS), len(b), COLUMNS).numpy())


def _product(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    out = a.new_empty(len(a), len(bias))
    multiply(a.numpy(), _panels(b), bias.contiguous().numpy(), out.numpy())
    return out


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.T, bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed, d_out = ctx.saved_tensors, ctx.needs_input_grad, d_out.contiguous()
        # Under create_graph the gradient is differentiated again, so autograd must see it made.
        compiled = partial(_product, bias=x.new_zeros(x.shape[1]))
        product: Any = torch.matmul if torch.is_grad_enabled() else compiled
        return (
            product(d_out, weight) if needed[0] else None,
            product(d_out.T, x) if needed[1] else None,
            d_out.sum(dim=0) if needed[2] else None,
        )
