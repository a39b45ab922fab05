"""Mixed precision: a decoder multiplies in bfloat16, and all that it returns is float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from mtgym.errors import require
from mtgym.models import Decoder

_METHODS = ("encode", "step", "read_tree", "_read_hidden")


@dataclass(eq=False)
class _InBfloat16:
    """Calls one method of a decoder under autocast. A copy of the decoder gets its own."""

    decoder: Decoder
    method: str

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with torch.autocast(self.decoder.device.type, torch.bfloat16):
            result = getattr(type(self.decoder), self.method)(self.decoder, *arguments, **named)
        # CUDA's autocast normalises in float32 by itself, and the CPU's does not.
        if self.method == "step" and result[0].dtype != torch.float32:
            return result[0].float().log_softmax(dim=-1), result[1]
        if self.method == "read_tree":
            return tuple(each.float() for each in result)
        return result.float() if self.method == "_read_hidden" else result


def use_bfloat16(decoder: Decoder) -> None:
    """Wrap the decoder's methods in place, and so also those of the copies and critics made of it.

    Autocast around a whole update would reach the losses, and would keep using its cached
    weights after an optimiser step.
    """
    require(
        decoder.device.type != "cuda" or torch.cuda.is_bf16_supported(),
        "This GPU has no bfloat16. Use --precision float32.",
    )
    vars(decoder).update({method: _InBfloat16(decoder, method) for method in _METHODS})


@contextmanager
def in_float32(decoder: Decoder) -> Iterator[None]:
    """Run the decoder without `use_bfloat16`, as it will run when its checkpoint is opened."""
    own = vars(decoder)
    wrappers = {name: own.pop(name) for name in _METHODS if isinstance(own.get(name), _InBfloat16)}
    try:
        yield
    finally:
        own.update(wrappers)
