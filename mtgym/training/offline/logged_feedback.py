"""A log as a run sees it: its sources as the dataset, and its rows as a store."""

import hashlib
import math
from array import array
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtgym.data import Corpus, Dataset, Task, Tokenizer
from mtgym.data.corpus import SAMPLE_SIZE
from mtgym.data.dataset import MAX_TRAINING_TOKENS, held_out_sources, require_cap
from mtgym.data.feedback_log import LogRow, log_columns, read_log
from mtgym.data.length_cap import LEAST_RATIO
from mtgym.errors import require, warn
from mtgym.models import Predictions
from mtgym.models.history import History, TrainedOn
from mtgym.training.offline.endings import text_log_probs
from mtgym.training.runs.provenance import NEARLY_ALL, readable, share_sampled
from mtgym.training.store import EpisodeStore, Groups

LOG_SPLIT = "log"
_LOG_ROWS = "log rows"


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

    Rows are left out if their source is in dev or test, or if no episode could write them.

    Args:
        shuffle_seed: Deal the ratings out among the rows at random.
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
        self._columns, self._draws_held_out = columns, draws_held_out
        # A first pass finds any bad row before the slower work of encoding begins.
        ratings, sources, hashes = survey(path, columns)
        self.length_ratio = length_ratio or LEAST_RATIO
        self.rows_read = TrainedOn(task.name, task.pair, _LOG_ROWS, sample=(*hashes[:SAMPLE_SIZE],))
        """What lets a model's history recognise the log."""
        if shuffle_seed is not None:
            ratings = np.random.default_rng(shuffle_seed).permutation(ratings)
        require(
            bool(np.ptp(ratings)),
            f"Every rating in {path} is {ratings[0]:g}, so there is nothing to learn from.",
        )
        self.feedback = FeedbackLog(path, len(ratings), tokenizer)
        held_out = set() if draws_held_out else _held_out(task, sources)
        sources = self._fill(((ratings - ratings.min()) / np.ptp(ratings)).tolist(), held_out)
        self.corpus = Corpus(sources, [()] * len(sources), str(path))
        self.source_lengths = np.array([len(ids) for ids in self.source_ids])
        self.caps = np.array([self.cap(len(ids)) for ids in self.source_ids])
        self.drawable = np.arange(len(sources))

    def _fill(self, rewards: list[float], held_out: set[str]) -> list[str]:
        """Put each row into the store, and return the distinct sources."""
        log, indices, dropped = self.feedback, dict[str, int](), dict[str, list[int]]()
        has_many_ends = self.tokenizer.end_mask.sum() > 1
        for (number, row), reward in zip(read_log(log.path, self._columns), rewards, strict=True):
            index = indices.get(row.source, len(indices))
            is_new = index == len(indices)
            source = self.tokenizer.encode_source(row.source) if is_new else self.source_ids[index]
            (actions, has_ids), cap = actions_of(self.tokenizer, row), self.cap(len(source))
            cause = None
            if row.source in held_out:
                cause = "the source is also in dev or test"
            elif not source or max(len(source), len(actions) - 1) > MAX_TRAINING_TOKENS:
                cause = f"a side is longer than {MAX_TRAINING_TOKENS} tokens"
            elif len(actions) - 1 > cap and not self._draws_held_out:
                cause = "the translation exceeds the length cap, which --max-length raises"
            if cause:
                dropped.setdefault(cause, []).append(number)
                continue
            if is_new:
                indices[row.source] = index
                self.source_ids.append(array("i", source))  # a list takes up to nine times more
            if math.isnan(row.log_prob) and log.line_without_log_prob is None:
                log.line_without_log_prob = number
            log.add_episode(index, actions[:cap], reward, row.log_prob)
            if has_many_ends and not has_ids:
                log.without_ids.add((index, log[-1].packed_tokens))
        require(bool(indices), f"{log.path} has no row to train on: {', or '.join(dropped)}.")
        for cause, numbers in dropped.items():
            warn(
                f"{log.path}: {len(numbers):,} of {len(rewards):,} rows are dropped, because "
                f"{cause}. The first is on line {numbers[0]}."
            )
        return list(indices)


def _held_out(task: Task, sources: list[str]) -> set[str]:
    """Those of the sources that are in dev or test. A built-in task keeps all of its train."""
    corpus = Corpus(sources, [()] * len(sources), LOG_SPLIT)
    found = set(compress(sources, held_out_sources(task, corpus)))
    train = readable(task, "train") if found and not Path(task.name).is_absolute() else None
    return found.difference(train.sources if train else ())


class Survey(NamedTuple):
    """What one pass over a log finds."""

    ratings: np.ndarray
    sources: list[str]
    """The distinct sources."""
    hashes: list[int]
    """A hash for each row's source and translation, sorted. A repeated row gets a new one."""


def survey(path: Path, columns: str | None = None) -> Survey:
    """Read and check the whole log, without keeping its translations."""
    _require_plain_file(path)
    ratings, sources, counts = array("d"), dict[str, None](), Counter[int]()
    for _, row in read_log(path, columns):
        ratings.append(row.rating)
        sources[row.source] = None
        counts[_hash(f"{row.source.strip()}\t{row.translation.strip()}")] += 1
    require(len(ratings) > 0, f"{path} holds no rows.")
    hashes = (_hash(f"{key} {repeat}") for key, count in counts.items() for repeat in range(count))
    return Survey(np.array(ratings), list(sources), sorted(hashes))


def read_ratings(path: Path, columns: str | None = None) -> np.ndarray:
    """Each row's rating. Reading them checks the whole file."""
    return survey(path, columns).ratings


def has_read_log(history: History, log: Survey) -> bool:
    """Whether a model was trained on this log, on one that holds it, or on one that it holds."""
    samples = [each.sample for each in history if each.split == _LOG_ROWS and each.sample]
    held = (np.isin(sample, log.hashes).mean() for sample in samples)
    return max([share_sampled(samples, log.hashes), *held]) >= NEARLY_ALL


def columns_taken(log: str | Path, columns: str | None) -> str:
    """A line that says which of the log's columns are read."""
    _require_plain_file(path := Path(log).expanduser())
    return f"Reading {path} with the columns {log_columns(path, columns)}"


def _require_plain_file(path: Path) -> None:
    require(
        path.is_file() or not path.exists(), f"{path} is read twice, so it must be a plain file."
    )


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
