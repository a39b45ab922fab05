"""A Transformer's layers on NumPy arrays, for decoding on a CPU.

For a few rows, calling torch costs more than its sums. These functions record no gradients, have
no dropout, and serve for as long as the weights stay the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from mtgym.jit import compiled
from mtgym.models.fast.attention_kernels import kernels
from mtgym.models.fast.simd import Array
from mtgym.models.linear import Linear, frozen_linear

Visible = tuple[Array, Array]
"""(N, L) rows of keys and values, and (N,) how many of them each token attends to."""


class FrozenLayer:
    def __init__(self, layer: Any) -> None:
        self._parts = {
            name: frozen(part) for name, part in layer.named_children() if name != "dropout"
        }
        self._heads, self._width = layer.heads, layer.self_out.in_features
        self._attention = kernels(self._heads, self._width // self._heads)[0]

    def __call__(
        self, x: Array, keys: Array, slots: Array | slice, own: Visible, *source: Any
    ) -> None:
        """Update (N, D) `x` in place, and write its keys and values to these slots of `keys`.

        Args:
            source: In a decoder, the source's keys and values, and what is `Visible` of them.
        """
        parts = self._parts
        projected = parts["self_in"](x)
        keys[slots] = projected[:, self._width :]
        x += parts["self_out"](self._attend(projected, keys, own))
        if source:
            x += parts["source_out"](self._attend(parts["source_in"](x), *source))
        x += parts["feed_forward"](x)

    def _attend(self, queries: Array, keys: Array, seen: Visible) -> Array:
        weights = np.empty((len(queries), self._heads, seen[0].shape[1]), np.float32)
        read = np.zeros((len(queries), self._width), np.float32)
        self._attention(queries, keys, *seen, weights, read)
        return read


def frozen(module: Any) -> Callable[[Array], Array]:
    """Return a layer's part as a function of (N, D) float32 arrays. A user's own runs in torch."""
    if is_plain(module, nn.Sequential):
        return partial(_in_turn, [frozen(each) for each in module])
    if is_plain(module, nn.ReLU):
        return partial(np.maximum, np.float32(0))
    if is_plain(module, nn.LayerNorm) and module.bias is not None:
        weight, bias = module.weight.detach().numpy(), module.bias.detach().numpy()
        return partial(_normalised, weight, bias, np.float32(module.eps))
    if is_plain(module, Linear) and module.bias is not None:
        return frozen_linear(module.weight, module.bias)
    return torch.no_grad()(lambda x: module(torch.from_numpy(x)).contiguous().numpy())


def is_plain(module: Any, kind: type[nn.Module]) -> bool:
    """Whether it computes just what `kind` does: it is no subclass, and has no hook or patch."""
    is_changed = type(module) is not kind or "forward" in vars(module)
    return not (is_changed or module._forward_hooks or module._forward_pre_hooks)


def _in_turn(steps: list[Callable[[Array], Array]], x: Array) -> Array:
    for step in steps:
        x = step(x)
    return x


@partial(compiled, fastmath={"reassoc"}, error_model="numpy")
def _normalised(weight: Array, bias: Array, epsilon: np.float32, x: Array) -> Array:
    out, width = np.empty_like(x), x.shape[1]
    for n in range(len(x)):
        total = squares = np.float32(0)
        for i in range(width):
            total += x[n, i]
        mean = total / np.float32(width)
        for i in range(width):
            squares += (x[n, i] - mean) * (x[n, i] - mean)
        scale = np.float32(1) / np.sqrt(squares / np.float32(width) + epsilon)
        for i in range(width):
            out[n, i] = (x[n, i] - mean) * scale * weight[i] + bias[i]
    return out
