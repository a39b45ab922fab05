"""What a method works with: the decoder, the sources, the environment, the optimiser, the log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike
from torch import Tensor

from mtgym.data import Dataset
from mtgym.envs.rules import PART_PREFIX
from mtgym.errors import require
from mtgym.models import Checkpoint, Predictions, Sequences
from mtgym.search import sample
from mtgym.training.budget import Budget, Spent
from mtgym.training.environment import RunEnvironment
from mtgym.training.metered_reward import metered
from mtgym.training.offline.logged_feedback import LogDataset
from mtgym.training.rollout import Batch, Rollout, play, to_rollout
from mtgym.training.settings import RunSettings
from mtgym.training.source_stream import SourceStream
from mtgym.training.step_log import StepLog

Item = TypeVar("Item")


class _SaysWhatItReads(Protocol):
    @property
    def reads_references(self) -> bool: ...


class Context:
    """A method's view of its run. The trainer creates it, and hands it to every call."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: RunSettings,
        *,
        rng: np.random.Generator,
        sources: SourceStream,
        environment: RunEnvironment,
        budget: Budget,
        log: StepLog,
        optimize: Callable[[Callable[[Any], Tensor], Sequence[Any]], None],
        method: _SaysWhatItReads,
    ) -> None:
        self.checkpoint, self.dataset, self.settings = checkpoint, dataset, settings
        self.decoder = checkpoint.decoder
        self.tokenizer, self.device = self.decoder.tokenizer, self.decoder.device
        self.rng = rng
        """The method's own generator, which is saved with the run."""
        self.reward = metered(environment.reward, budget.meter)
        """What the environment pays from. Each hypothesis that it scores costs an episode."""
        self.feedback = dataset.feedback if isinstance(dataset, LogDataset) else None
        """With `--log`, the store of its episodes. The dataset is then the log's sources."""
        self.stopped = False
        """A method sets this when it has converged, to end the run before its budget does."""
        self._sources, self._environment, self._budget = sources, environment, budget
        self._log, self._optimize, self._method = log, optimize, method

    @property
    def spent(self) -> Spent:
        """The steps, episodes, reward calls and CPU seconds used so far."""
        return self._budget.view()

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, from 0 to 1."""
        return self._budget.progress

    @property
    def envs(self) -> VectorEnv:
        """The wrapped vector environment, with autoreset disabled. It counts what is played."""
        return self._environment.envs

    def charge(self, episodes: int, *, rewarded: bool = False) -> None:
        """Count sequences that were searched or trained on, but never played or scored.

        Args:
            rewarded: Count each as a reward call too, as when a stored reward is used again.
        """
        require(episodes >= 0, f"A charge must not be negative, got {episodes}.")
        with self._budget.declaring():
            self._budget.meter.add(episodes, episodes * rewarded)

    def batch(self, indices: ArrayLike) -> Batch:
        indices = np.asarray(indices, np.int64)
        sources = [self.dataset.source_ids[index] for index in indices.tolist()]
        caps = torch.from_numpy(self.dataset.caps[indices]).to(self.device)
        return Batch(indices, Sequences.from_lists(sources, self.device), caps)

    def next_batch(self, size: int) -> Batch:
        """The next sources of an endless series of shuffled passes over the split.

        Under `torchrun` it returns this rank's share of them.
        """
        # Only here does a reward's history move. If it moved within an update, a sample would
        # change what its siblings and its greedy baseline are paid, and bias the gradient.
        self._environment.reward.settle()
        return self.batch(self._sources.take(size))

    def rollout(
        self,
        batch: Batch,
        *,
        samples: int = 1,
        temperature: float = 1.0,
        prefixes: Sequences | None = None,
    ) -> Rollout:
        """Sample episodes from the decoder, without dropout, play them and log how they went."""
        drawn = sample(
            self.decoder,
            batch.sources,
            batch.caps,
            samples=samples,
            temperature=temperature,
            prefixes=prefixes,
        )
        rollout = self.play(batch, drawn.sequences, log=True)
        mask = rollout.mask
        self.log(entropy=drawn.entropy[:, : mask.shape[1]][mask].mean())
        return replace(rollout, log_probs=drawn.log_probs[:, : mask.shape[1]] * mask)

    def play(self, batch: Batch, sequences: Sequences, *, log: bool = False) -> Rollout:
        """Take K given sequences for each source through the environment, at an episode each."""
        each, left_over = divmod(len(sequences), len(batch))
        require(not left_over, "Each source needs the same number of sequences.")
        indices = batch.indices.repeat(each)
        with self._budget.declaring():
            played = play(self.envs, indices, sequences)
        rollout = to_rollout(batch, sequences, played)
        if log:
            self.log(reward=rollout.totals.mean(), score=rollout.scores.mean())
            parts = (key for key in played.endings if key.startswith(PART_PREFIX))
            self.log(**{key: played.endings[key].mean() for key in parts})
            self.log_length_ratio(batch, rollout.sequences)
        return rollout

    def references(self, batch: Batch, *, charge: bool = True) -> Sequences:
        """One reference for each source, drawn uniformly, at an episode each.

        Like any episode, it stops with the end token or at its cap.

        Args:
            charge: False if they, or what is made of them, will be played or charged instead.
        """
        require(
            self._method.reads_references,
            f"{type(self._method).__name__} reads references, so it must set reads_references.",
        )
        self.charge(len(batch) * charge)
        choices = [self.dataset.corpus.references[index] for index in batch.indices.tolist()]
        picks = self.rng.integers([len(each) for each in choices]).tolist()
        encode, end = self.tokenizer.encode, self.tokenizer.eos_id
        targets = [[*encode(each[pick]), end] for each, pick in zip(choices, picks, strict=True)]
        capped = [ids[:cap] for ids, cap in zip(targets, batch.caps.tolist(), strict=True)]
        return Sequences.from_lists(capped, self.device)

    def predict(self, batch: Batch, targets: Sequences, *, dropout: bool = False) -> Predictions:
        """Teacher-force K targets for each source, with gradients."""
        self.decoder.train(dropout)
        try:
            return self.decoder.score(batch.sources, targets)
        finally:
            self.decoder.eval()

    def optimize(self, loss_of: Callable[[Item], Tensor], items: Sequence[Item]) -> None:
        """One optimiser step on the mean of `loss_of(item)`."""
        self._optimize(loss_of, items)

    def log(self, **values: float | Tensor) -> None:
        """Add to this step's line of `metrics.jsonl`. Repeated names are averaged."""
        self._log.add(**values)

    def log_length_ratio(self, batch: Batch, sequences: Sequences) -> None:
        """Log tokens written over the first references' tokens, both with the end token."""
        references = self.dataset.corpus.references
        if not references[0]:  # a split of sources alone
            return
        wanted = [len(self.tokenizer.encode(references[i][0])) + 1 for i in batch.indices.tolist()]
        self.log(length_ratio=sequences.lengths.float().mean() / float(np.mean(wanted)))
