"""The structured perceptron (Collins, 2002)."""

from dataclasses import dataclass

import torch

from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.rivals import RivalHinge, Rivals, right_and_wrong


@dataclass(kw_only=True)
class Perceptron(RivalHinge):
    """Structured perceptron: the reference must score at least as high as the beam's output.

    With S the model's log-probability and y the best translation of a beam search, it minimises
    (Collins, 2002)

        max(0, S(y) − S(reference))

    By default a maximum-likelihood loss is added.
    """

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        found = self.search(context, batch)
        right, _ = right_and_wrong(found, references)
        first = torch.zeros_like(references.lengths)
        return Rivals.pick(found, ~right[:, 0], first, references.lengths, margin=0.0)
