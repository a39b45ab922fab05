"""Reward-augmented maximum likelihood (Norouzi et al., 2016)."""

import math
from dataclasses import dataclass
from typing import Literal

import torch

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.training import Batch, Context
from mtgym_baselines.augmented import AugmentedLikelihood
from mtgym_baselines.edits import edit_draw, hamming_draw

_DEFAULT_ODDS = 1 / 49  # of changing a token


@dataclass(kw_only=True)
class RewardAugmented(AugmentedLikelihood):
    """Reward-augmented maximum likelihood: trains on randomly edited copies of the reference.

    A target y is drawn with probability (Norouzi et al., 2016)

        q(y) ∝ exp(−distance(y, reference) / T)

    By default the edits are substitutions, and the task's reward is not used.
    """

    distance: Literal["hamming", "edit"] = "hamming"
    """Which edits are made. hamming: substitutions, sampled exactly. edit: also insertions and
    deletions, sampled approximately."""
    temperature: float | None = None
    """T: higher values make more edits. By default it is set from the vocabulary's size, so that
    hamming changes 1 token in 50."""
    samples: int = 1
    """Edited targets drawn for each source sentence."""
    reward_weight: float = 0.0
    """Above 0, a source's targets are resampled in proportion to exp(this value · reward), which
    needs at least 2 samples. 0 calls no reward."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples")
        self.require_non_negative("reward_weight")
        if self.temperature is not None:
            self.require_positive("temperature")
        if self.reward_weight and self.samples < 2:
            raise MtgymError("reward_weight needs at least 2 samples for a source.")

    def setup(self, context: Context) -> None:
        super().setup(context)
        tokenizer = context.tokenizer
        self._words = (tokenizer.action_mask() & ~tokenizer.end_mask).nonzero()[0].tolist()
        alternatives = max(len(self._words) - 1, 1)
        self._temperature = self.temperature or 1 / math.log(alternatives / _DEFAULT_ODDS)

    def pairs(self, context: Context, batch: Batch) -> tuple[Batch, Sequences]:
        references = context.references(batch, charge=False).tolist()  # the draws count instead
        draws = [
            self._draw(context, reference)[:cap]
            for reference, cap in zip(references, batch.caps.tolist(), strict=True)
            for _ in range(self.samples)
        ]
        targets = Sequences.from_lists(draws, context.device)
        changed = sum(draw != references[row // self.samples] for row, draw in enumerate(draws))
        context.log(temperature=self._temperature, changed=changed / len(draws))
        if self.reward_weight:
            targets = self._resample(context, batch, targets)
        else:
            context.charge(len(targets))
        return self.switch_sources(context, batch), targets

    def _draw(self, context: Context, reference: list[int]) -> list[int]:
        end = context.tokenizer.eos_id
        draw = hamming_draw if self.distance == "hamming" else edit_draw
        text = [token for token in reference if token != end]
        return [*draw(text, self._words, self._temperature, context.rng), end]

    def _resample(self, context: Context, batch: Batch, targets: Sequences) -> Sequences:
        """Resample each source's targets in proportion to exp(reward_weight · reward)."""
        rewards = context.play(batch, targets).totals  # (B, K)
        context.log(reward=rewards.mean())
        weights = (self.reward_weight * rewards).softmax(dim=1)
        picks = torch.multinomial(weights, self.samples, replacement=True)
        rows = torch.arange(len(targets), device=context.device).view_as(picks)
        return targets.select(rows.gather(1, picks).flatten())
