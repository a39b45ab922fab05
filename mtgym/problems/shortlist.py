"""The rules of `mtgym/Shortlist-v0`: each action picks one of a frozen model's likeliest tokens."""

from numbers import Integral
from typing import Any

import numpy as np

from mtgym.data import Dataset
from mtgym.envs.rules import BoolArray, IntArray
from mtgym.errors import require
from mtgym.models import Transformer
from mtgym.models.history import History
from mtgym.problems.frozen import FrozenRules
from mtgym.problems.shortlist_features import FEATURES, CandidateFeatures
from mtgym.training.runs.initial_model import WARM_STARTS

_FEATURE_SPLIT = "warmup"
_SCALES = np.array([1, 1, 3, 3, 3, 1])  # of a difference in each of the FEATURES
_STATE_FEATURES = 5


class ShortlistRules(FrozenRules):
    model_class = Transformer
    shipped = WARM_STARTS
    recipe = "--split warmup --init none"

    def __init__(self, rows: int, k: int = 4, **shared: Any) -> None:
        super().__init__(rows, **shared)
        tokenizer = self.model.tokenizer
        most = int(tokenizer.action_mask().sum())
        require(
            isinstance(k, Integral) and 2 <= k <= most,
            f"k must be an integer from 2 to {most}, got {k!r}.",
        )
        self.set_spaces(k, (k - 1) * len(FEATURES) + _STATE_FEATURES)
        known = Dataset(self.dataset.task, split=_FEATURE_SPLIT, tokenizer=tokenizer)
        self._features = CandidateFeatures(self.model, known, rows, self.width)
        self._candidates = np.zeros((rows, k), np.int64)
        self._log_probs = np.zeros((rows, k))
        self._log_prob = np.zeros(rows)  # of all that was written

    def unread(self, indices: IntArray, history: History) -> IntArray:
        sources = self.dataset.corpus.sources
        known = set(self.dataset.task.split(_FEATURE_SPLIT).sources)
        indices = indices[[sources[index] not in known for index in indices.tolist()]]
        self.require_unread(indices, history)
        return indices

    def begin(self, rows: IntArray, indices: IntArray) -> None:
        super().begin(rows, indices)
        sources = [self.dataset.source_ids[index] for index in indices.tolist()]
        for row, source in zip(rows.tolist(), sources, strict=True):
            self._features.start(row, source)
        self._log_prob[rows] = 0
        self.stepper.feed(rows, [[*source, self.model.tokenizer.eos_id] for source in sources])
        self._propose(rows)

    def act(self, rows: IntArray, actions: IntArray) -> BoolArray:
        tokens = self._candidates[rows, actions]
        self.stepper.write(rows, tokens)
        self._features.write(rows, tokens)
        self._log_prob[rows] += self._log_probs[rows, actions]
        at_cap = self.steps[rows] >= self.dataset.caps[self.index[rows]]
        ends = self.model.tokenizer.end_mask[tokens] | at_cap
        self._propose(rows[~ends])
        return ends

    def meanings(self, row: int) -> list[str]:
        return list(map(self.model.tokenizer.token, self._candidates[row].tolist()))

    def describe(self, row: int) -> list[str]:
        choices = zip(self.meanings(row), np.exp(self._log_probs[row]), strict=True)
        shown = "  ".join(f"{token} ({p:.2f})" for token, p in choices)
        return super().describe(row) + [f"shortlist:  {shown}"] * (not self.finished[row])

    def _propose(self, rows: IntArray) -> None:
        """Find these rows' candidates, and what the agent sees of them."""
        if len(rows) == 0:
            return
        stepper = self.stepper
        candidates, p, _ = stepper.likeliest(rows, self._candidates.shape[1])
        log_probs = np.log(p.clip(1e-30))
        self._candidates[rows], self._log_probs[rows] = candidates, log_probs
        values = self._features.of(stepper, rows, candidates, log_probs)
        differences = (values[:, 1:] - values[:, :1]) / _SCALES
        state = (
            log_probs[:, 0],
            self.model.tokenizer.end_mask[candidates[:, 0]],
            stepper.written[rows] / stepper.read[rows],
            stepper.read[rows] / 10,
            self._log_prob[rows] / 4,
        )
        self.features[rows] = np.column_stack([differences.reshape(len(rows), -1), *state])
