"""A log as a run sees it: its sources as the dataset, and its rows as a store."""

import hashlib
import math
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mtgym.data import Corpus, Dataset, Task, Tokenizer
from mtgym.data.corpus import SAMPLE_SIZE
from mtgym.data.dataset import MAX_TRAINING_TOKENS, held_out_sources, require_cap
from mtgym.data.feedback_log import (
    LogRow,
    holds_preferences,
    log_columns,
    read_log,
    read_preferences,
)
from mtgym.data.length_cap import LEAST_RATIO
from mtgym.errors import require, warn
from mtgym.models import Predictions
from mtgym.models.history import TrainedOn
from mtgym.training.offline.endings import text_log_probs
from mtgym.training.runs.provenance import NEARLY_ALL, readable, share_sampled
from mtgym.training.store import EpisodeStore, Groups

LOG_SPLIT = "log"
LOG_ROWS = "log rows"
_RARE = 0.01  # the chance that a log of the same size repeats a row
_TOLERATED_SHARE = 0.05


class Log:
    """A log's rows, checked. A preference is read as two translations that are rated 1 and 0."""

    def __init__(self, path: Path, columns: str | None = None) -> None:
        _require_plain_file(path)
        self.is_paired = holds_preferences(path, columns)
        self.lines: deque[tuple[int, tuple[LogRow, ...]]] = deque()
        """Each line's number, and its one or two translations."""
        if self.is_paired:
            self.lines.extend(
                (number, (LogRow(source, chosen, 1), LogRow(source, rejected, 0)))
                for number, (source, chosen, rejected) in read_preferences(path, columns)
            )
        else:
            self.lines.extend((number, (row,)) for number, row in read_log(path, columns))
        require(bool(self.lines), f"{path} holds no rows.")
        self.ratings = np.array([[row.rating for row in rows] for _, rows in self.lines], float)
        self.hashes = _hashes(row for _, rows in self.lines for row in rows)
        """A hash for each source and translation. A repeated row gets a new one."""

    def sources(self) -> Corpus:
        """Its distinct sources, without references."""
        sources = list({rows[0].source for _, rows in self.lines})
        return Corpus(sources, [()] * len(sources), LOG_SPLIT)

    def overlaps(self, samples: Sequence[Sequence[int]]) -> bool:
        """Whether it took rows from other logs, given all or a sample of each one's `hashes`.

        A fresh log repeats likely translations by chance, so a partial overlap counts only among
        the rows that are too improbable to be drawn twice.
        """
        held = (np.isin(sample, self.hashes).mean() for sample in samples)
        if max([share_sampled(samples, self.hashes), *held]) >= NEARLY_ALL:
            return True
        rows = [row for _, each in self.lines for row in each]
        draws = Counter(row.source for row in rows)
        rare = _hashes(row for row in rows if row.log_prob < math.log(_RARE / draws[row.source]))
        return share_sampled(samples, rare, beyond=_TOLERATED_SHARE) > 0


class FeedbackLog(EpisodeStore):
    """An `EpisodeStore` of a whole log of rated translations, with ratings scaled to `[0, 1]`."""

    def __init__(self, path: Path, rows: int, tokenizer: Tokenizer) -> None:
        super().__init__(rows)
        self._tokenizer = tokenizer
        self.path = path
        """The log's file."""
        self.line_without_log_prob: int | None = None
        """The first line that has no log-probability, or None if all have one."""
        self.without_ids: set[tuple[int, bytes]] = set()
        """Internal: the source and the packed tokens of each row that gave only its text."""

    def log_probs(self, groups: Groups, predictions: Predictions) -> Tensor:
        """Return (B, K, T) log-probabilities. For a row without token ids, any end counts."""
        sources = groups.batch.indices.repeat(groups.rewards.shape[1]).tolist()
        rows = zip(sources, groups.sequences.tolist(), strict=True)
        any_end = [(i, array("i", tokens).tobytes()) in self.without_ids for i, tokens in rows]
        return text_log_probs(predictions, self._tokenizer, any_end).view(*groups.rewards.shape, -1)

    def require_log_probs(self, method: str) -> None:
        """Raise `MtgymError`, naming `method`, if some row lacks its log-probability."""
        require(
            self.line_without_log_prob is None,
            no_log_prob(self.path, self.line_without_log_prob, method),
        )

    def require_pairs(self, method: str, remedy: str) -> None:
        """Raise `MtgymError` unless some source has two translations with different ratings.

        Args:
            method: The method's name, which starts the error message.
            remedy: Advice that ends the error message.
        """
        groups = map(self.translations, self.sources.tolist())
        require(
            any(len({each.mean_reward for each in group}) > 1 for group in groups),
            f"{method} compares translations of one source, but no source in {self.path} has two "
            f"with different ratings. {remedy}",
        )


class LogDataset(Dataset):
    """The log's distinct sources, without references. Of the task, only dev and test are used.

    Each preference is a source of its own, so that its two translations meet only each other.
    Rows are left out if their source is in dev or test, or if no episode could write them.

    Args:
        shuffle_seed: Deal the ratings out among the rows, or swap each pair's sides, at random.
        draws_held_out: Keep held-out rows and cut long ones, as a resumed run must if it began
            that way.
    """

    def __init__(
        self,
        path: Path,
        task: Task,
        tokenizer: Tokenizer,
        max_length: int | None = None,
        bleu_tokenize: str | None = None,
        shuffle_seed: int | None = None,
        *,
        columns: str | None = None,
        length_ratio: int | None = None,
        draws_held_out: bool = False,
    ) -> None:
        require_cap(max_length)
        self.task, self.split, self.tokenizer = task, LOG_SPLIT, tokenizer
        self.max_length, self.bleu_tokenize = max_length or task.max_length, bleu_tokenize
        self.source_ids: list[Any] = []
        self._draws_held_out = draws_held_out
        self.length_ratio = length_ratio or LEAST_RATIO
        log = Log(path, columns)
        sample = tuple(log.hashes[:SAMPLE_SIZE])
        self.rows_read = TrainedOn(task.name, task.pair, LOG_ROWS, sample=sample)
        """The entry for a model's history, by which `estimate` recognises this log."""
        ratings = log.ratings
        if shuffle_seed is not None:
            rng = np.random.default_rng(shuffle_seed)
            ratings = rng.permuted(ratings, axis=1) if log.is_paired else rng.permutation(ratings)
        require(
            bool(np.ptp(ratings)),
            f"Every rating in {path} is {ratings.min():g}, so there is nothing to learn from.",
        )
        self.feedback = FeedbackLog(path, ratings.size, tokenizer)
        sources = self._fill(log, ((ratings - ratings.min()) / np.ptp(ratings)).tolist())
        self.corpus = Corpus(sources, [()] * len(sources), str(path))
        self.source_lengths = np.array([len(ids) for ids in self.source_ids])
        self.caps = np.array([self.cap(len(ids)) for ids in self.source_ids])
        self.drawable = np.arange(len(sources))

    def _fill(self, log: Log, rewards: list[list[float]]) -> list[str]:
        """Move the log's rows into the store, and return the source of each index."""
        store, dropped = self.feedback, dict[str, list[int]]()
        indices: dict[tuple[str, int], int] = {}
        held_out = set() if self._draws_held_out else held_out_in(self.task, log)
        has_many_ends = self.tokenizer.end_mask.sum() > 1
        for paid in rewards:
            number, rows = log.lines.popleft()  # so that a large log is not held twice
            key = rows[0].source, number if log.is_paired else 0
            index = indices.get(key, len(indices))
            is_new = index == len(indices)
            source = self.tokenizer.encode_source(key[0]) if is_new else self.source_ids[index]
            written, cap = [actions_of(self.tokenizer, row) for row in rows], self.cap(len(source))
            longest, cause = max(len(actions) for actions, _ in written) - 1, None
            if key[0] in held_out:
                cause = "the source is also in dev or test"
            elif not source or max(len(source), longest) > MAX_TRAINING_TOKENS:
                cause = f"a side is longer than {MAX_TRAINING_TOKENS} tokens"
            elif longest > cap and not self._draws_held_out:
                cause = "the translation exceeds the length cap, which --max-length raises"
            elif log.is_paired and written[0] == written[1]:
                cause = "the model's vocabulary does not tell the two translations apart"
            if cause:
                dropped.setdefault(cause, []).append(number)
                continue
            if is_new:
                indices[key] = index
                self.source_ids.append(array("i", source))  # a list takes up to nine times more
            for row, (actions, has_ids), reward in zip(rows, written, paid, strict=True):
                if math.isnan(row.log_prob) and store.line_without_log_prob is None:
                    store.line_without_log_prob = number
                store.add_episode(index, actions[:cap], reward, row.log_prob)
                if has_many_ends and not has_ids:
                    store.without_ids.add((index, store[-1].packed_tokens))
        require(bool(indices), f"{store.path} has no row to train on: {', or '.join(dropped)}.")
        for cause, numbers in dropped.items():
            warn(
                f"{store.path}: {len(numbers):,} of {len(rewards):,} rows are dropped, because "
                f"{cause}. The first is on line {numbers[0]}."
            )
        return [source for source, _ in indices]


def held_out_in(task: Task, log: Log) -> set[str]:
    """The log's sources that are in dev or test. A built-in task keeps all of its train."""
    corpus = log.sources()
    found = set(compress(corpus.sources, held_out_sources(task, corpus)))
    train = readable(task, "train") if found and not Path(task.name).is_absolute() else None
    return found.difference(train.sources if train else ())


def columns_taken(log: str | Path, columns: str | None) -> str:
    """A line that says which of the log's columns are read."""
    _require_plain_file(path := Path(log).expanduser())
    return f"Reading {path} with the columns {log_columns(path, columns)}"


def _require_plain_file(path: Path) -> None:
    require(
        path.is_file() or not path.exists(),
        f"{path} is read more than once, so it must be a plain file.",
    )


def _hashes(rows: Iterable[LogRow]) -> list[int]:
    counts = Counter(_hash(f"{row.source.strip()}\t{row.translation.strip()}") for row in rows)
    return sorted(_hash(f"{key} {n}") for key in counts for n in range(counts[key]))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])


def actions_of(tokenizer: Tokenizer, row: LogRow) -> tuple[list[int], bool]:
    """A row's actions with an end token, and whether they are its own token ids.

    Ids count only if they are this model's. Otherwise the text is encoded.
    """
    tokens = row.tokens
    if tokens and all(0 <= each < tokenizer.vocab_size for each in tokens):
        *ends_early, has_ended = tokenizer.end_mask[tokens].tolist()
        is_playable = not any(ends_early) and tokenizer.pad_id not in tokens[:-1]
        if is_playable and tokenizer.decode(tokens) == row.translation:
            return tokens if has_ended else [*tokens, tokenizer.eos_id], True
    return [*tokenizer.encode(row.translation), tokenizer.eos_id], False


def no_log_prob(path: Path, line: int | None, user: str) -> str:
    return (
        f"{path}, line {line}: no log_prob. {user} needs each translation's log-probability under "
        "the system that wrote it. expert-iteration, dpo, cpo and q-learning learn without."
    )
