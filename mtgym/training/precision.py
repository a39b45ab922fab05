"""Mixed precision: a decoder multiplies in bfloat16, and all that it returns is float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.models import Decoder, PrefixTree, Sequences


def use_bfloat16(decoder: Decoder) -> None:
    """Change the decoder in place, and so also the frozen copies and critics made from it.

    Autocast around a whole update would reach the losses, and would keep using its cached
    weights after an optimiser step.
    """
    require(
        decoder.device.type != "cuda" or torch.cuda.is_bf16_supported(),
        "This GPU has no bfloat16. Use --precision float32.",
    )
    decoder.__class__ = _mixed(type(decoder))


@contextmanager
def in_float32(decoder: Decoder) -> Iterator[None]:
    """The decoder as it will be when its checkpoint is opened."""
    kind = type(decoder)
    decoder.__class__ = getattr(kind, "float32_class", kind)
    try:
        yield
    finally:
        decoder.__class__ = kind


@cache
def _mixed(kind: type[Decoder]) -> type[Decoder]:
    class Mixed(kind):  # type: ignore[valid-type, misc]
        float32_class = kind

        def encode(self, sources: Sequences) -> Any:
            with torch.autocast(self.device.type, torch.bfloat16):
                return super().encode(sources)

        def step(self, state: Any, tokens: Tensor | None) -> tuple[Tensor, Any]:
            with torch.autocast(self.device.type, torch.bfloat16):
                log_probs, state = super().step(state, tokens)
            # CUDA's autocast normalises in float32 by itself, and the CPU's does not.
            if log_probs.dtype != torch.float32:
                log_probs = log_probs.float().log_softmax(dim=-1)
            return log_probs, state

        def read_tree(self, state: Any, tree: PrefixTree) -> tuple[Tensor, Tensor]:
            with torch.autocast(self.device.type, torch.bfloat16):
                logits, hidden = super().read_tree(state, tree)
            return logits.float(), hidden.float()

        def _read_hidden(self, state: Any, tree: PrefixTree) -> Tensor:
            with torch.autocast(self.device.type, torch.bfloat16):
                return super()._read_hidden(state, tree).float()

    return Mixed
