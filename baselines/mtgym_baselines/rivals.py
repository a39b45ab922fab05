"""What the perceptron family shares: the reference must outscore rivals that a search finds."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.search import Beam, NBest, beam_search
from mtgym.training import Batch, Context, Method, usual_batch, usual_rate


def hinge(rival_scores: Tensor, reference_scores: Tensor, margins: Tensor) -> Tensor:
    """Σₙ max(0, Mₙ + S(yₙ) − S(y*ₙ)) over N comparisons."""
    return (margins + rival_scores - reference_scores).relu().sum()


@dataclass(frozen=True, eq=False)
class Rivals:
    """N hypotheses, whole or partial. A source may have any number of them."""

    owners: Tensor
    """(N,) each rival's source."""
    sequences: Sequences
    steps: Tensor
    """(N,) how many of the reference's tokens it is compared with."""
    margins: Tensor
    """(N,) by how much those must outscore it."""

    @classmethod
    def pick(
        cls, found: NBest, chosen: Tensor, slots: Tensor, steps: Tensor, margin: Tensor | float
    ) -> "Rivals":
        """Entry `slots[b]` of each chosen source b. Every tensor is (B,)."""
        owners = chosen.nonzero()[:, 0]
        sequences = found.sequences.select(owners * found.scores.shape[1] + slots[owners])
        margins = margin * found.scores.new_ones(len(chosen))
        return cls(owners, sequences, steps[owners], margins[owners])

    @classmethod
    def concatenate(cls, parts: list["Rivals"]) -> "Rivals":
        return cls(
            torch.cat([part.owners for part in parts]),
            Sequences.concatenate([part.sequences for part in parts]),
            torch.cat([part.steps for part in parts]),
            torch.cat([part.margins for part in parts]),
        )


def right_and_wrong(found: NBest, references: Sequences) -> tuple[Tensor, Tensor]:
    """(B, K) twice: which entries follow the reference so far, and which others are not empty."""
    entries, real = found.sequences, found.scores.isfinite()
    # A negative amount of padding cuts the references to the entries' width.
    wanted = functional.pad(
        references.tokens, (0, entries.tokens.shape[1] - references.tokens.shape[1])
    )
    agree = (entries.tokens == wanted.repeat_interleave(real.shape[1], dim=0)) | ~entries.mask
    right = agree.all(dim=1).view_as(real) & real
    return right, real & ~right


def first_true(flags: Tensor) -> Tensor:
    """(B, K) to (B,), 0 where a row has none."""
    return flags.int().argmax(dim=1)


@dataclass(kw_only=True)
class RivalHinge(Method):
    """Minimises the hinge between a reference and its rivals. A subclass finds the rivals."""

    family: ClassVar[str] = "structured"
    reads_references = True
    default_episodes: ClassVar[int] = 57_600  # 150 updates, at 3 episodes a source

    batch_size: int = usual_batch(128)
    """Source sentences in a batch."""
    lr: float = usual_rate(6e-4)
    """The peak learning rate."""
    lr_warmup: float = 0.05
    """The fraction of the budget over which the learning rate rises to its peak."""
    beam: int = 2
    """Width of the beam search that finds the translations to compare the reference with."""
    likelihood_mix: float = 2.0
    """Weight of an added maximum-likelihood loss on the references. 0 turns it off, and the hinge
    loss alone can then ruin a trained model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("beam")
        self.require_non_negative("likelihood_mix")

    def rivals(self, context: Context, batch: Batch, references: Sequences) -> Rivals:
        raise MtgymError(f"{type(self).__name__} must define rivals().")

    def start_beam(self, context: Context, batch: Batch) -> Beam:
        """Start a beam search, and charge an episode for each slot."""
        context.charge(len(batch) * self.beam)
        return Beam(context.decoder, batch.sources, batch.caps, self.beam)

    def search(self, context: Context, batch: Batch) -> NBest:
        """Run a whole beam search, and charge an episode for each slot."""
        context.charge(len(batch) * self.beam)
        found = beam_search(context.decoder, batch.sources, batch.caps, self.beam)
        context.log_length_ratio(batch, found.best())
        return found

    def loss(self, context: Context, batch: Batch) -> Tensor:
        references, size = context.references(batch), len(batch)
        rivals = self.rivals(context, batch, references)
        targets = Sequences.concatenate([references, rivals.sequences])
        owners = torch.cat([torch.arange(size, device=context.device), rivals.owners])
        log_probs = context.decoder.score(batch.sources, targets, owners).log_probs

        prefix_scores = log_probs[:size].cumsum(dim=1)  # (B, T)
        reference_scores = prefix_scores[rivals.owners, rivals.steps - 1]
        own = hinge(log_probs[size:].sum(dim=1), reference_scores, rivals.margins) / size
        likelihood = -prefix_scores[:, -1].mean()
        context.log(hinge=own, nll=likelihood * size / references.lengths.sum())
        return own + self.likelihood_mix * likelihood
