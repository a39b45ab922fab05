"""A split with its tokenizer: source ids, length caps, and which pairs training may draw."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mtgym.data.corpus import Corpus
from mtgym.data.cutting import plain
from mtgym.data.length_cap import LEAST_RATIO, length_cap, measure_ratio, out_of_reach
from mtgym.data.split_names import stated_splits
from mtgym.data.tasks import DEFAULT_TASK, Task, load_task
from mtgym.data.tokenizers.given import given_tokenizer
from mtgym.data.tokenizers.tokenizer import Tokenizer
from mtgym.errors import MtgymError, require, require_within, warn

MAX_TRAINING_TOKENS = 256
_LARGEST_CAP = 100_000
_TRAINING_SPLITS = ("train", "warmup")


def require_cap(max_length: int | None) -> None:
    if max_length is not None:
        require_within("max_length", max_length, 1, _LARGEST_CAP)


def held_out_sources(task: Task, corpus: Corpus) -> NDArray[np.bool_]:
    """Return (N,) True for each source of `corpus` that is also in the task's dev or a test split.

    Case, spacing and Unicode forms are ignored. A held-out split is not compared with the others.
    """
    held_out = []
    for name in task.main_split_names:
        stated = stated_splits(name)
        if name.startswith("test") or (stated and "train" not in stated):
            with suppress(MtgymError):  # nothing is scored on a file that cannot be read
                held_out.append(task.split(name))
    if corpus in held_out:
        return np.zeros(len(corpus), np.bool_)
    known = {plain(source) for each in held_out for source in each.sources} - {""}
    return np.array([plain(source) in known for source in corpus.sources])


class Dataset:
    """One split of a task, tokenized for an environment or a training run to draw from.

    Args:
        task: A `Task`, or a name or folder as for `load_task`.
        pair: The translation direction, such as `de-en`.
        split: The split's name, as for `Task.split`.
        tokenizer: A `Tokenizer`, a tokenizer of `transformers`, or a kind to learn as in
            `Task.tokenizer`. By default the task's own kind.
        max_length: The most actions in an episode, the end token included. By default the task's
            own cap if it has one, or else `length_ratio` times the source's tokens plus 10.
        bleu_tokenize: sacreBLEU's tokenizer for rewards and scores, if not the target language's.
        length_ratio: By default the least, from 2, that fits 99.5% of the references of `train`.
        draws_held_out: Also draw pairs whose source is in dev or test, as a resumed run must if it
            began that way.
    """

    length_ratio = LEAST_RATIO
    """Without `max_length`, the actions that each token of a source adds to its cap."""

    def __init__(
        self,
        task: str | Path | Task = DEFAULT_TASK,
        *,
        pair: str | None = None,
        split: str = "train",
        tokenizer: str | Tokenizer | None = None,
        max_length: int | None = None,
        bleu_tokenize: str | None = None,
        length_ratio: int | None = None,
        draws_held_out: bool = False,
    ) -> None:
        require_cap(max_length)
        self.task = load_task(task, pair)
        """The task that the split belongs to."""
        self.split = split.lower()
        """The split's name as it was given, in lower case."""
        self.corpus = self.task.split(split)
        """The split's N sources and their references, as text."""
        self.tokenizer = given_tokenizer(self.task, tokenizer)
        """Converts between text and token ids."""
        self.max_length = max_length or self.task.max_length
        """The length cap of every episode, or None if it depends on the source's length."""
        self.length_ratio = length_ratio or measure_ratio(self.task, self.tokenizer) or LEAST_RATIO
        self._draws_held_out = draws_held_out
        self.bleu_tokenize = bleu_tokenize
        """sacreBLEU's tokenizer for rewards and scores. None leaves it to the target language."""

    @cached_property
    def source_ids(self) -> list[list[int]]:
        """Each source's token ids."""
        return [self.tokenizer.encode_source(text) for text in self.corpus.sources]

    @cached_property
    def source_lengths(self) -> NDArray[np.int64]:
        """(N,) the number of tokens in each source."""
        return np.array([len(ids) for ids in self.source_ids])

    @cached_property
    def caps(self) -> NDArray[np.int64]:
        """(N,) the most actions in each source's episode, the end token included."""
        return np.array([self.cap(len(ids)) for ids in self.source_ids])

    def __len__(self) -> int:
        return len(self.corpus)

    def cap(self, source_tokens: int) -> int:
        """Return the most actions, the end token included, for a source of this many tokens."""
        return length_cap(self.tokenizer, source_tokens, self.max_length, self.length_ratio)

    @cached_property
    def drawable(self) -> NDArray[np.int64]:
        """The indices of the sentences that random draws choose from.

        In a task folder, a pair is left out if its source is also in dev or test. In `train`,
        `warmup` and any split without references, so is one with a side that is blank or longer
        than 256 tokens. A warning says how many.
        """
        kept, origin = np.ones(len(self), np.bool_), self.corpus.origin
        is_training = self.split in _TRAINING_SPLITS or not self.corpus.has_references
        unwanted = {}
        # A built-in task keeps its published splits.
        if Path(self.task.name).is_absolute() and not self._draws_held_out:
            unwanted["the source is also in dev or test"] = held_out_sources(self.task, self.corpus)
        if is_training:
            fit = np.array([self._fit_for_training(index) for index in range(len(self))])
            unwanted[f"a side is blank or longer than {MAX_TRAINING_TOKENS} tokens"] = ~fit
        for cause, dropped in unwanted.items():
            kept &= ~dropped
            require(bool(kept.any()), f"{origin} has no pair to train on: {cause}.")
            if dropped.any():
                warn(
                    f"{origin}: {dropped.sum():,} of {len(self):,} pairs dropped from training, "
                    f"because {cause}. The first is pair {dropped.argmax() + 1}."
                )
        indices = np.flatnonzero(kept)
        if is_training and self.corpus.has_references:
            for share, problem in self.reach(indices):
                if share:
                    warn(f"{origin}: {problem}")
        return indices

    def reach(self, indices: NDArray[np.int64]) -> list[tuple[float, str]]:
        """Internal: `out_of_reach` for these sentences."""
        references = [self.corpus.references[index] for index in indices.tolist()]
        return out_of_reach(self.tokenizer, references, self.caps[indices].tolist())

    @cached_property
    def source_width(self) -> int:
        """The padded width of a source in observations, in tokens.

        It is the longest usable source in the task's main splits and this one, so that observations
        have the same shape on all the main splits.
        """
        longest = 1 if self.split in _TRAINING_SPLITS else int(self.source_lengths.max(initial=1))
        for name in self.task.main_split_names:
            try:
                corpus = self.task.split(name)
            except MtgymError as error:  # a stray file must not make the other splits unusable
                warn(f"The split {name} is ignored: {error}")
                continue
            lengths = (
                self.source_lengths.tolist()
                if corpus is self.corpus
                else [len(self.tokenizer.encode_source(text)) for text in corpus.sources]
            )
            if name in _TRAINING_SPLITS:
                lengths = [length for length in lengths if length <= MAX_TRAINING_TOKENS]
            longest = max([longest, *lengths])
        return longest

    def _fit_for_training(self, index: int) -> bool:
        return 0 < len(self.source_ids[index]) <= MAX_TRAINING_TOKENS and all(
            # No text has more tokens than bytes, so most need no encoding.
            text
            and (
                len(text.encode()) < MAX_TRAINING_TOKENS
                or len(self.tokenizer.encode(text)) <= MAX_TRAINING_TOKENS
            )
            for text in self.corpus.references[index]
        )
