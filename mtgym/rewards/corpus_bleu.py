"""The reward `corpus-bleu`: a sentence's effect on the BLEU of recent sentences."""

from typing import Any

import numpy as np

from mtgym.errors import require
from mtgym.metrics import Bleu
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.rewards.base import MetricReward


class CorpusBleuReward(MetricReward):
    """Pays (n + 1) · BLEU(H + s) − n · BLEU(H) for a sentence's statistics s.

    H sums the statistics of n earlier sentences, which fade so that n nears `memory`. This is
    the sentence's effect on BLEU, times n + 1, plus BLEU(H): it has the scale of sentence BLEU,
    and its mean is near corpus BLEU. H moves only in `settle`, so episodes that are compared
    with each other are all paid against the same H.
    """

    # Each holds summed statistics, and then the number of sentences.
    _history: FloatArray
    _pending: FloatArray

    def __init__(
        self, *, memory: int = 30, tokenize: str | None = None, lowercase: bool = False
    ) -> None:
        require(memory >= 1, f"memory must be at least 1, got {memory}.")
        super().__init__(Bleu(tokenize=tokenize, lowercase=lowercase))
        self._memory = memory
        self.reset(0)

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        rows = self.metric.statistics(hypotheses, references)
        self._pending = self._pending + np.append(rows.sum(axis=0), len(rows))
        history, n = self._history[:-1], self._history[-1]
        return (n + 1) * self._scaled(history + rows) - n * self._scaled(history)

    def settle(self) -> None:
        # Each pending sentence enters as their mean. In order of arrival, the longest
        # episodes would end last and be remembered best.
        if count := self._pending[-1]:
            kept = (1 - 1 / self._memory) ** count
            self._history = kept * self._history + (1 - kept) * self._memory * self._pending / count
            self._pending = np.zeros_like(self._pending)

    def reset(self, seed: int) -> None:
        self._history, self._pending = np.zeros((2, self.metric.width + 1))

    def state_dict(self) -> dict[str, Any]:
        return {"history": self._history.tolist(), "pending": self._pending.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._history, self._pending = np.array(state["history"]), np.array(state["pending"])
