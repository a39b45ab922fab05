"""How far a run's policy has moved from its warm start."""

from collections.abc import Sequence
from typing import Any

import torch

from mtgym.models import Checkpoint, Decoder
from mtgym.search import Translator, sample
from mtgym.training.method import BaseMethod, frozen_copy
from mtgym.training.precision import in_float32

_SOURCES = 200
_WORDS_IN_A_FULL_BATCH = 2048  # a larger vocabulary gets smaller batches, to bound the logits


class Drift:
    """Estimates KL(policy ‖ warm start) in nats a sentence, at temperature 1.

    It samples one translation for each of a fixed set of sources, always from the same random
    numbers, and adds up the exact divergence of the states along it.
    """

    def __init__(self, method: BaseMethod, decoder: Decoder, sources: Sequence[str]) -> None:
        self._method, self._sources = method, sources[:: -(-len(sources) // _SOURCES)]
        self._warm_start: Decoder | None = frozen_copy(decoder)

    @torch.no_grad()
    def measure(self, checkpoint: Checkpoint) -> dict[str, float]:
        """Return `dev_kl`, or nothing for tuned feature weights, which give no probabilities."""
        if self._warm_start is None or checkpoint.log_linear is not None:
            return {}
        decoder, total, count = checkpoint.decoder, 0.0, 0
        if _are_equal(self._warm_start.state_dict(), decoder.state_dict()):
            return {"dev_kl": 0.0}
        generator = torch.Generator().manual_seed(0)
        width = -(-decoder.tokenizer.vocab_size // _WORDS_IN_A_FULL_BATCH)
        with in_float32(decoder), in_float32(self._warm_start):
            for _, sources, caps in Translator(checkpoint).batches(self._sources, width):
                uniforms = torch.rand(len(caps), int(caps.max()), generator=generator)
                drawn = sample(decoder, sources, caps, uniforms=uniforms.to(caps.device)).sequences
                own, start = decoder.score(sources, drawn), self._warm_start.score(sources, drawn)
                total, count = total + own.kl_divergence(start).sum().item(), count + len(caps)
        return {"dev_kl": max(total / max(count, 1), 0.0)}

    def state_dict(self) -> dict[str, Any] | None:
        """The warm start's weights, unless the method saves the same ones."""
        if self._warm_start is None:
            return None
        own, shared = self._warm_start.state_dict(), self._methods_copy()
        return None if shared and _are_equal(own, shared) else own

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Restore the warm start. If the run did not save it, no KL is logged from here on."""
        if (state := state or self._methods_copy()) and self._warm_start is not None:
            self._warm_start.load_state_dict(state)
        else:
            self._warm_start = None

    def _methods_copy(self) -> dict[str, Any] | None:
        kept = getattr(self._method, "warm_start", None)
        if not isinstance(kept, Decoder) or type(kept) is not type(self._warm_start):
            return None
        return kept.state_dict()


def _are_equal(weights: dict[str, Any], others: dict[str, Any]) -> bool:
    return all(torch.equal(weights[name], others[name]) for name in weights)
