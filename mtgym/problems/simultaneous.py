"""The rules of `mtgym/Simultaneous-v0`: read another word, or let a frozen model write one."""

import math
from numbers import Real
from statistics import median
from typing import Any

import numpy as np
import torch

from mtgym.envs.rules import BoolArray, Entries, IntArray
from mtgym.errors import require
from mtgym.metrics.base import FloatArray
from mtgym.metrics.latency import LATENCIES, latency
from mtgym.models.history import History
from mtgym.models.left_to_right import LeftToRight
from mtgym.problems.frozen import FrozenRules

_READ = 0

FEATURES = {
    "best": (0.7, 0.25),
    "second": (0.1, 0.1),
    "regret_next": (0.2, 0.2),
    "regret_all": (0.25, 0.15),
    "wants_end": (0, 1),
    "continues_word": (0, 1),
    "after_punctuation": (0, 1),
    "source_ended": (0, 1),
    "read": (0, 8),
    "written": (0, 8),
    "ahead": (1, 4),
    "lag": (2, 2),
    "slack": (0, 0.5),
    "mean_lag": (2, 2),
    "log_prob": (0, 2),
    "regret_so_far": (0, 1),
}
"""The entries of an observation, in order. Each is `(value − centre) / scale`, for these two."""

_CENTRES, _SCALES = np.array(list(FEATURES.values())).T


class SimultaneousRules(FrozenRules):
    """Nothing is computed from a word before it is read, so no observation can depend on one.

    The end of the source counts as unread too, until a read finds it.
    """

    model: LeftToRight
    model_class = LeftToRight
    shipped = {("tatoeba", "es-en"): "pretrained-simultaneous"}  # noqa: RUF012
    recipe = "--decoder-class left-to-right --init none"
    statistic_names = LATENCIES

    def __init__(self, rows: int, lag_weight: float = 0.08, **shared: Any) -> None:
        require(
            isinstance(lag_weight, Real) and 0 <= lag_weight < math.inf,
            f"lag_weight must be a number, 0 or more, got {lag_weight!r}.",
        )
        super().__init__(rows, **shared)
        corpus = self.dataset.corpus
        for texts in (corpus.sources, [each[0] for each in corpus.references if each]):
            require(
                not texts or median(len(text.split()) for text in texts) > 1,
                f"Lag is counted in words between spaces, and most sentences on one side of "
                f"{corpus.origin} have no space. Put spaces between the units to count.",
            )
        self.set_spaces(2, len(FEATURES))
        self._lag_weight, tokenizer = lag_weight, self.model.tokenizer
        doubled = (tokenizer.decode([token, token]) for token in range(tokenizer.vocab_size))
        self._continues = ~tokenizer.end_mask & [" " not in text for text in doubled]
        self._caps = np.array([self.dataset.cap(tokens) for tokens in range(self.width)])

        self._source: list[list[str]] = [[] for _ in range(rows)]
        self._words: list[list[str]] = [[] for _ in range(rows)]
        self._delays: list[list[int]] = [[] for _ in range(rows)]
        self._length, self._read, self._written, self._next = np.zeros((4, rows), np.int64)
        self._source_ended, self._after_punctuation = np.zeros((2, rows), np.bool_)
        self._best, self._regrets = np.zeros((2, rows, 2), np.float32)
        self._hidden = np.zeros((rows, self.model.hidden_size), np.float32)
        self._totals = np.zeros((4, rows))
        self._lag, self._summed_lag, self._log_prob, self._regret = self._totals

    def unread(self, indices: IntArray, history: History) -> IntArray:
        sources = self.dataset.source_ids
        return indices[[self.model.reserves(sources[index]) for index in indices.tolist()]]

    def begin(self, rows: IntArray, indices: IntArray) -> None:
        super().begin(rows, indices)
        for row, index in zip(rows.tolist(), indices.tolist(), strict=True):
            self._source[row] = self.dataset.corpus.sources[index].split()
            self._length[row], self._words[row], self._delays[row] = len(self._source[row]), [], []
        self._read[rows] = self._written[rows] = self._totals[:, rows] = 0
        self._source_ended[rows] = self._after_punctuation[rows] = False
        self._read_on(rows)
        self._predict(rows)
        self._show(rows)

    def act(self, rows: IntArray, actions: IntArray) -> BoolArray:
        end = self.model.tokenizer.eos_id
        reads = ((actions == _READ) | (self._next[rows] == end)) & ~self._source_ended[rows]
        self._read_on(rows[reads])
        # A read that finds the source's end goes on to write, once the model has seen that end.
        may_write = self._source_ended[rows] | ~reads
        due, changed, wrote = may_write & ~reads, reads, np.zeros_like(reads)
        while (changed := changed | (going := due & (self._next[rows] != end))).any():
            self._write_token(rows[going])
            self._predict(rows[changed])
            wrote |= going
            due = changed & may_write & (~wrote | self._continues[self._next[rows]])
            changed = np.zeros_like(reads)
        self._count_words(rows[wrote])
        self._show(rows)
        return may_write & ~wrote

    def progress(self, rows: IntArray) -> Entries:
        return {"read": self._read[rows], "written": self._written[rows]}

    def conclude(self, rows: IntArray) -> tuple[FloatArray, Entries]:
        delays = [tuple(self._delays[row]) for row in rows.tolist()]
        references = self.sentences(self.index[rows])[1]
        wanted = [len(each[0].split()) if each else 0 for each in references]
        lags = list(map(latency, delays, self._length[rows].tolist(), wanted))
        statistics = {name: np.array([each[name] for each in lags]) for name in LATENCIES}
        return -self._lag_weight * statistics["dal"], {"delays": delays, "statistics": statistics}

    def meanings(self, row: int) -> list[str]:
        return ["read", "write"]

    def describe(self, row: int) -> list[str]:
        """A line for each stretch of reading, with the words that waited for it."""
        lines, start, read = [], 0, int(self._read[row])
        for delay in sorted({*self._delays[row], read}):
            pairs = zip(self._words[row], self._delays[row], strict=True)
            words = " ".join(word for word, waited in pairs if waited == delay)
            lines.append((" ".join(self._source[row][start:delay]), words))
            start = delay
        width = max(len(source) for source, _ in lines)
        return [f"{source:{width}} | {words}".rstrip() for source, words in lines]

    def _read_on(self, rows: IntArray) -> None:
        """Give the model each row's next word, or the end token if there is none."""
        tokenizer, pieces = self.model.tokenizer, []
        self._source_ended[rows] = ended = self._read[rows] == self._length[rows]
        for row, at in zip(rows.tolist(), self._read[rows].tolist(), strict=True):
            for word in (words := self._source[row][at : at + 1]):
                self._after_punctuation[row] = not word[-1].isalnum()
            pieces.append(tokenizer.encode_source(words[0]) if words else [tokenizer.eos_id])
        self._read[rows] += ~ended
        self.stepper.feed(rows, pieces)

    def _write_token(self, rows: IntArray) -> None:
        self.stepper.write(rows, self._next[rows])
        self._log_prob[rows] += np.log(self._best[rows, 0])

    def _predict(self, rows: IntArray) -> None:
        if len(rows) == 0:
            return
        stepper = self.stepper
        tokens, self._best[rows], hidden = stepper.likeliest(rows, 2)
        self._hidden[rows] = hidden.numpy()
        # The cap grows with what is read, since the whole source's would reveal its length.
        cap = self._caps[stepper.read[rows] - self._source_ended[rows]]
        at_cap = stepper.written[rows] >= cap
        self._next[rows] = np.where(at_cap, self.model.tokenizer.eos_id, tokens[:, 0])

    def _count_words(self, rows: IntArray) -> None:
        """Give each new word its delay, and also an earlier word that has just grown."""
        for row, read in zip(rows.tolist(), self._read[rows].tolist(), strict=True):
            before, words = self._words[row], self.stepper.text(row).split()
            kept = len(before) - (words[: len(before)] != before)
            self._words[row], self._delays[row][kept:] = words, [read] * (len(words) - kept)
        written = np.array([len(self._words[row]) for row in rows.tolist()], np.int64)
        self._lag[rows] = np.maximum(self._lag[rows], self._read[rows] - written + 1)
        self._summed_lag[rows] += self._lag[rows] * (written - self._written[rows])
        self._regret[rows] += self._regrets[rows, 1]
        self._written[rows] = written

    @torch.inference_mode()
    def _show(self, rows: IntArray) -> None:
        tokens, best = self._next[rows], self._best[rows]
        inputs = map(torch.from_numpy, (self._hidden[rows], tokens, best))
        self._regrets[rows] = regrets = self.model.regret_logits(*inputs).sigmoid().numpy()
        read, written, lag = self._read[rows], self._written[rows], self._lag[rows]
        values = {
            "best": best[:, 0],
            "second": best[:, 1],
            "regret_next": regrets[:, 0],
            "regret_all": regrets[:, 1],
            "wants_end": tokens == self.model.tokenizer.eos_id,
            "continues_word": self._continues[tokens],
            "after_punctuation": self._after_punctuation[rows],
            "source_ended": self._source_ended[rows],
            "read": read,
            "written": written,
            "ahead": read - written,
            "lag": lag,
            "slack": (lag - (read - written)).clip(-1, 1),
            "mean_lag": self._summed_lag[rows] / np.maximum(written, 1),
            "log_prob": self._log_prob[rows],
            "regret_so_far": self._regret[rows],
        }
        self.features[rows] = (np.array([values[name] for name in FEATURES]).T - _CENTRES) / _SCALES
