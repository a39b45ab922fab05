"""Beam-search optimisation (Wiseman and Rush, 2016)."""

from dataclasses import dataclass

import torch

from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.margin import Margin
from mtgym_baselines.rivals import Rivals, first_true, right_and_wrong


@dataclass(kw_only=True)
class BeamSearchOptimization(Margin):
    """Beam-search optimisation: a hinge loss whenever the reference risks leaving the beam.

    At each step of a beam search, the reference's prefix must outscore the beam's lowest wrong
    entry by the margin M (Wiseman and Rush, 2016). With S the log-probability, a violation costs

        M + S(wrong entry) − S(reference prefix)

    and the search resumes from the reference's prefix alone. At its last token, the reference must
    outscore the best wrong entry instead.
    """

    departure = "It scores with log-probabilities, and weighs all violations alike."

    likelihood_mix: float = 0.0
    """Weight of an added maximum-likelihood loss on the references. 0 turns it off."""
    margin: float = 3.0
    """M: the log-probability, in nats, by which the reference's prefix must lead."""

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        beam, parts = self.start_beam(context, batch), []
        for t in range(1, int(references.lengths.max()) + 1):
            beam.advance()
            found, ends = beam.entries(), references.lengths == t
            right, wrong = right_and_wrong(found, references)
            last_wrong = self.beam - 1 - first_true(wrong.flip(1))
            slots = torch.where(ends, first_true(wrong), last_wrong)

            # Off the beam the reference counts as -inf: it is behind every entry in any case.
            reference = found.scores.masked_fill(~right, -torch.inf).amax(dim=1)
            rival = found.scores.gather(1, slots[:, None])[:, 0]
            violated = wrong.any(dim=1) & (reference < rival + self.margin)
            steps = torch.full_like(slots, t)
            parts.append(Rivals.pick(found, violated, slots, steps, self.margin))
            beam.resume(violated | ends, references)  # a whole reference ends its source's search
        rivals = Rivals.concatenate(parts)
        context.log(violations=len(rivals.owners) / len(batch))
        return rivals
