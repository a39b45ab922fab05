"""A log as a run sees it: its sources as the dataset, and its rows as a store."""

import hashlib
import math
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from mtgym.data import Corpus, Dataset, Task, Tokenizer
from mtgym.data.dataset import MAX_TRAINING_TOKENS, length_cap, require_cap
from mtgym.data.feedback_log import LogRow, read_log
from mtgym.errors import require, warn
from mtgym.training.store import EpisodeStore

LOG_SPLIT = "log"


class FeedbackLog(EpisodeStore):
    """An `EpisodeStore` of a whole log of rated translations, with ratings scaled to `[0, 1]`.

    Attributes:
        digest (str): The file's SHA-256 hash.
    """

    def __init__(self, path: Path, rows: int) -> None:
        super().__init__(rows)
        self.path = path
        """The log's file."""
        with path.open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()
        self.line_without_log_prob: int | None = None
        """The first line that has no log-probability, or None if all have one."""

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

    Args:
        shuffle_seed: Deal the ratings out among the rows at random.
    """

    def __init__(
        self,
        path: Path,
        task: Task,
        tokenizer: Tokenizer,
        max_length: int | None = None,
        bleu_tokenize: str | None = None,
        shuffle_seed: int | None = None,
    ) -> None:
        require_cap(max_length)
        self.task, self.split, self.tokenizer = task, LOG_SPLIT, tokenizer
        self.max_length, self.bleu_tokenize = max_length or task.max_length, bleu_tokenize
        self.source_ids: list[Any] = []
        # A first pass finds any bad row before the slower work of encoding begins.
        ratings = read_ratings(path)
        if shuffle_seed is not None:
            ratings = np.random.default_rng(shuffle_seed).permutation(ratings)
        require(
            bool(np.ptp(ratings)),
            f"Every rating in {path} is {ratings[0]:g}, so there is nothing to learn from.",
        )
        self.feedback = FeedbackLog(path, len(ratings))
        sources = self._fill(((ratings - ratings.min()) / np.ptp(ratings)).tolist())
        self.corpus = Corpus(sources, [()] * len(sources), str(path))
        self.source_lengths = np.array([len(ids) for ids in self.source_ids])
        self.caps = np.array([length_cap(len(ids), self.max_length) for ids in self.source_ids])
        self.drawable = np.arange(len(sources))

    def _fill(self, rewards: list[float]) -> list[str]:
        """Put each row into the store, and return the distinct sources."""
        log, indices, dropped, cut = self.feedback, dict[str, int](), [], []
        for (number, row), reward in zip(read_log(log.path), rewards, strict=True):
            index = indices.get(row.source, len(indices))
            is_new = index == len(indices)
            source = self.tokenizer.encode_source(row.source) if is_new else self.source_ids[index]
            actions, cap = actions_of(self.tokenizer, row), length_cap(len(source), self.max_length)
            if not source or max(len(source), len(actions) - 1) > MAX_TRAINING_TOKENS:
                dropped.append(number)
                continue
            if is_new:
                indices[row.source] = index
                self.source_ids.append(array("i", source))  # a list takes up to nine times more
            if len(actions) - 1 > cap:
                cut.append(number)
            if math.isnan(row.log_prob) and log.line_without_log_prob is None:
                log.line_without_log_prob = number
            log.add_episode(index, actions[:cap], reward, row.log_prob)
        too_long = f"a side is longer than {MAX_TRAINING_TOKENS} tokens"
        require(bool(indices), f"{log.path} has no row to train on: {too_long}.")
        for numbers, what in (
            (dropped, f"are dropped, because {too_long}"),
            (cut, "are cut at the length cap, which --max-length raises"),
        ):
            if numbers:
                warn(
                    f"{log.path}: {len(numbers):,} of {len(rewards):,} rows {what}. "
                    f"The first is on line {numbers[0]}."
                )
        return list(indices)


def read_ratings(path: Path) -> np.ndarray:
    """Each row's rating. Reading them checks the whole file."""
    require(
        path.is_file() or not path.exists(), f"{path} is read twice, so it must be a plain file."
    )
    ratings = np.fromiter((row.rating for _, row in read_log(path)), np.float64)
    require(len(ratings) > 0, f"{path} holds no rows.")
    return ratings


def actions_of(tokenizer: Tokenizer, row: LogRow) -> list[int]:
    """A row's actions and its end token: those that were sampled, if they are this model's."""
    tokens = row.tokens
    if tokens and all(0 <= each < tokenizer.vocab_size for each in tokens):
        *ends_early, has_ended = tokenizer.end_mask[tokens].tolist()
        is_playable = not any(ends_early) and tokenizer.pad_id not in tokens[:-1]
        if is_playable and tokenizer.decode(tokens) == row.translation:
            return tokens if has_ended else [*tokens, tokenizer.eos_id]
    return [*tokenizer.encode(row.translation), tokenizer.eos_id]


def no_log_prob(path: Path, line: int | None, user: str) -> str:
    return (
        f"{path}, line {line}: no log_prob. {user} needs each translation's log-probability under "
        "the system that wrote it. expert-iteration, dpo, cpo and q-learning learn without."
    )
