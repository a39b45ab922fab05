"""What a method works with: the decoder, the sources, the environment, the optimiser, the log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike
from torch import Tensor

from mtgym.data import Dataset
from mtgym.envs.episodes import Episodes, mean_statistics
from mtgym.errors import MtgymError, require
from mtgym.models import Checkpoint, Predictions, Scorer, Sequences
from mtgym.search import sample
from mtgym.training.budget import Budget, Spent
from mtgym.training.environment import RunEnvironment
from mtgym.training.interaction import Actor
from mtgym.training.metered_reward import metered
from mtgym.training.offline.logged_feedback import LogDataset
from mtgym.training.rollout import Batch, Rollout, to_rollout
from mtgym.training.settings import RunSettings

Item = TypeVar("Item")


class Context:
    """Gives a method its run's model, data, environment, optimiser and log.

    The trainer creates it and passes it to the method's functions. Do not construct one yourself.

    Attributes:
        checkpoint (Checkpoint): The model being trained, with its task and length cap.
        dataset (Dataset): The split being trained on.
        settings (RunSettings): The run's settings.
        tokenizer (Tokenizer): The decoder's tokenizer.
        device (torch.device): The device that the decoder is on.
    """

    def __init__(
        self,
        run: Any,  # the RunState, whose module imports this one
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: RunSettings,
        rng: np.random.Generator,
    ) -> None:
        self._run = run
        self._environment: RunEnvironment = run.environment
        self._budget: Budget = run.budget
        self.checkpoint, self.dataset, self.settings = checkpoint, dataset, settings
        self.decoder = checkpoint.decoder
        """The model being trained, which is the policy."""
        self.tokenizer, self.device = self.decoder.tokenizer, self.decoder.device
        self.rng = rng
        """A NumPy generator for the method's own draws. Its state is saved with the run."""
        self.reward = metered(run.environment.reward, run.budget.meter)
        """The run's `Reward`, for scoring text directly, without shaping or wrappers.

        Each hypothesis that it scores counts as one episode and one reward call.
        """
        self.feedback = dataset.feedback if isinstance(dataset, LogDataset) else None
        """With `--log`, an `EpisodeStore` of the logged episodes, and otherwise None.

        Their ratings are scaled to `[0, 1]`, and `dataset` holds the log's sources.
        """
        self.stopped = False
        """Set this to True to end the run after this update, before its budget is spent."""

    @property
    def spent(self) -> Spent:
        """The steps, episodes, reward calls and CPU seconds used so far."""
        return self._budget.spent

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, from 0 to 1."""
        return self._budget.progress

    @property
    def envs(self) -> VectorEnv:
        """The run's vector environment, inside any wrappers and with autoreset disabled.

        Episodes played in it count against the budget. Its `info` holds references only if the
        method's `reads_references` is True. A run on `--log` has none.
        """
        require(
            not (self.settings.env and self.settings.shuffle_rewards),
            "With --env, --shuffle-rewards reaches only context.rollout and context.play, so "
            "context.envs would pay the true rewards.",
        )
        return self._environment.envs

    def charge(self, episodes: int, *, rewarded: bool = False, repeated: bool = False) -> None:
        """Count episodes against the budget that were not played or scored by the reward.

        Use it for sequences that the method searched or trained on by itself.

        Args:
            episodes: The number of sequences.
            rewarded: Count each as a reward call too, as when a stored reward is used again.
            repeated: They are translations that the run has paid for, which may be free under
                `strict_budget`.
        """
        require(episodes >= 0, f"A charge must not be negative, got {episodes}.")
        if repeated and self._budget.meter.frees_repeats:
            self._budget.meter.repeats += episodes
        else:
            self._budget.meter.add(episodes, episodes * rewarded)

    def charge_translations(self, batch: Batch, sequences: Sequences) -> None:
        """Count B · K translations as if they had been played, without calling the reward.

        Under `strict_budget`, repeats are then free as they are for any other method.
        """
        corpus, indices = self.dataset.corpus, batch.indices.repeat(len(sequences) // len(batch))
        self._budget.meter.add_translations(
            [corpus.sources[index] for index in indices],
            [self.tokenizer.decode(ids) for ids in sequences.tolist()],
            [corpus.references[index] for index in indices],
            rewarded=False,
        )

    def batch(self, indices: ArrayLike) -> Batch:
        """Return the batch of the sources with these (B,) indices in `dataset`."""
        indices = np.asarray(indices, np.int64)
        sources = [self.dataset.source_ids[index] for index in indices.tolist()]
        caps = torch.from_numpy(self.dataset.caps[indices]).to(self.device)
        return Batch(indices, Sequences.from_lists(sources, self.device), caps)

    def next_batch(self, size: int) -> Batch:
        """Return the next `size` sources, from repeated shuffled passes over the split.

        It also calls the reward's `settle`. Under `torchrun` it returns this process's share of the
        sources.
        """
        # Only here does a reward's history move. If it moved within an update, a sample would
        # change what its siblings and its greedy baseline are paid, and bias the gradient.
        self._environment.reward.settle()
        return self.batch(self._run.sources.take(size))

    def rollout(
        self,
        batch: Batch,
        *,
        samples: int = 1,
        temperature: float = 1.0,
        prefixes: Sequences | None = None,
        scorer: Scorer | None = None,
        log: bool = True,
    ) -> Rollout:
        """Let the decoder play episodes in the environment, and return them with their rewards.

        Sampling uses no dropout and records no gradients: use `predict` for those. The episodes
        count against the budget, and their mean reward, entropy, length and statistics are logged.

        Args:
            batch: B sources.
            samples: K, the number of episodes for each source.
            temperature: Divides the logits. 0 decodes greedily.
            prefixes: B · K rows of tokens that the episodes are forced to start with.
            scorer: What chooses the actions in the decoder's place, such as an exploring policy.
            log: False logs nothing, as for a baseline's episodes.
        """
        scorer, environment = scorer or self.decoder, self._environment
        if environment.is_interactive:
            require(prefixes is None, "Only an episode of the plain problem can have a prefix.")
            actor = Actor(self.decoder, scorer, temperature)
            episodes, log_probs, entropy = environment.interact(
                actor, batch.indices.repeat(samples)
            )
            rollout = self._as_rollout(batch, episodes, log=log)
        else:  # nothing that is observed depends on the environment, so sample first
            drawn = sample(
                scorer,
                batch.sources,
                batch.caps,
                samples=samples,
                temperature=temperature,
                prefixes=prefixes,
            )
            rollout = self.play(batch, drawn.sequences, log=log)
            log_probs, entropy = drawn.log_probs, drawn.entropy
        mask = rollout.mask
        if log:
            self.log(entropy=entropy[:, : mask.shape[1]][mask].mean())
        return replace(rollout, log_probs=log_probs[:, : mask.shape[1]] * mask)

    def play(self, batch: Batch, sequences: Sequences, *, log: bool = False) -> Rollout:
        """Play given sequences in the environment. Each counts as one episode of the budget.

        Args:
            batch: B sources.
            sequences: B · K rows, with the K of each source together. Each must end with the end
                token or reach its length cap.
            log: Log their mean reward, score and length ratio.
        """
        each, left_over = divmod(len(sequences), len(batch))
        require(not left_over, "Each source needs the same number of sequences.")
        actions, lengths = sequences.tokens.cpu().numpy(), sequences.lengths.cpu().numpy()
        episodes = self._environment.replay(batch.indices.repeat(each), actions, lengths)
        return self._as_rollout(batch, episodes, log=log)

    def references(self, batch: Batch, *, charge: bool = True) -> Sequences:
        """Return one reference for each source, drawn uniformly, as B token sequences.

        Each stops with the end token or at its length cap, and counts as one episode of the budget.
        The method's `reads_references` must be True.

        Args:
            charge: False leaves them uncounted, for a method that will play or `charge` them, or
                sequences made from them.
        """
        require(
            self._run.method.reads_references,
            f"{type(self._run.method).__name__} reads references, so it must set reads_references.",
        )
        self.charge(len(batch) * charge)
        choices = [self.dataset.corpus.references[index] for index in batch.indices.tolist()]
        picks = self.rng.integers([len(each) for each in choices]).tolist()
        encode, end = self.tokenizer.encode, self.tokenizer.eos_id
        targets = [[*encode(each[pick]), end] for each, pick in zip(choices, picks, strict=True)]
        capped = [ids[:cap] for ids, cap in zip(targets, batch.caps.tolist(), strict=True)]
        return Sequences.from_lists(capped, self.device)

    def predict(self, batch: Batch, targets: Sequences, *, dropout: bool = False) -> Predictions:
        """Compute the decoder's distributions along given targets, with gradients.

        This costs none of the budget's episodes.

        Args:
            batch: B sources.
            targets: B · K rows, with the K of each source together, such as `rollout.sequences`.
            dropout: Turn dropout on for this call.
        """
        require(
            targets.observed is not None or not self._environment.is_interactive,
            "Here the environment decides what the policy sees, so it can be asked only about "
            "episodes that were played. Pass a rollout's sequences.",
        )
        self.decoder.train(dropout)
        try:
            return self.decoder.score(batch.sources, targets)
        finally:
            self.decoder.eval()

    def optimize(self, loss_of: Callable[[Item], Tensor], items: Sequence[Item]) -> None:
        """Take one optimiser step on the mean of `loss_of(item)` over the items.

        Gradients are accumulated item by item and clipped, and the learning rate follows its
        schedule. Only a subclass of `Method` has an optimiser.
        """
        if (optimizer := self._run.optimizer) is None:
            raise MtgymError(
                f"{type(self._run.method).__name__} has no optimiser: subclass Method."
            )
        self.log(**optimizer.step(loss_of, items, self._budget.schedule_progress))

    def log(self, **values: float | Tensor) -> None:
        """Log scalars in this update's line of `metrics.jsonl`. Repeated names are averaged."""
        for name, value in values.items():
            number = value.item() if isinstance(value, Tensor) else float(value)
            self._run.logged.setdefault(name, []).append(number)

    def log_length_ratio(self, batch: Batch, sequences: Sequences) -> None:
        """Log `length_ratio`: the sequences' mean length over that of the first references.

        Both count the end token. Nothing is logged for a split without references.
        """
        references = self.dataset.corpus.references
        if not references[0]:  # a split of sources alone
            return
        wanted = [len(self.tokenizer.encode(references[i][0])) + 1 for i in batch.indices.tolist()]
        self.log(length_ratio=sequences.lengths.float().mean() / float(np.mean(wanted)))

    def _as_rollout(self, batch: Batch, episodes: Episodes, *, log: bool) -> Rollout:
        rollout = to_rollout(batch, episodes)
        if log:
            means = mean_statistics(episodes.statistics)
            self.log(reward=rollout.totals.mean(), **mean_statistics(episodes.scores))
            self.log(**{f"statistics/{name}": mean for name, mean in means.items()})
            if not self.settings.env:  # whose actions are no tokens
                self.log_length_ratio(batch, rollout.sequences)
        return rollout
