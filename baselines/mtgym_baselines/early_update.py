"""The perceptron with early update (Collins and Roark, 2004)."""

from dataclasses import dataclass

import torch

from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.rivals import RivalHinge, Rivals, right_and_wrong


@dataclass(kw_only=True)
class EarlyUpdate(RivalHinge):
    """Structured perceptron that updates at the first step where the beam loses the reference.

    At that step it applies the loss of `perceptron` to the beam's best prefix and the reference's
    prefix (Collins and Roark, 2004). If the reference stays in the beam, it compares whole
    translations. By default a maximum-likelihood loss is added.
    """

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        beam, parts = self.start_beam(context, batch), []
        first = torch.zeros_like(references.lengths)
        following = torch.ones_like(first, dtype=torch.bool)
        while not beam.done:
            beam.advance()
            found = beam.entries()
            right, _ = right_and_wrong(found, references)
            # Until the search ends the reference only has to stay; then it has to lead.
            lost = following & ~(right[:, 0] if beam.done else right.any(dim=1))
            steps = references.lengths.clamp(max=beam.tokens.shape[2])
            parts.append(Rivals.pick(found, lost, first, steps, margin=0.0))
            following &= ~lost
        context.log_length_ratio(batch, beam.entries().best())
        return Rivals.concatenate(parts)
