"""What a method works with: the decoder, the environment, the optimiser and the log."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike
from torch import Tensor

from mtgym.data import Dataset
from mtgym.envs.rules import PART_PREFIX
from mtgym.errors import require, warn
from mtgym.models import Checkpoint, Predictions, Sequences
from mtgym.rewards import make_reward, make_shaping
from mtgym.search import sample
from mtgym.training.distributed.ranks import Ranks
from mtgym.training.environment import layers, rollout_environment
from mtgym.training.method import Method
from mtgym.training.optimizer import Item, Optimizer
from mtgym.training.precision import use_bfloat16
from mtgym.training.rollout import Batch, Rollout, play, to_rollout
from mtgym.training.settings import RunSettings
from mtgym.training.user_state import restore_objects, save_objects, users_shapings


@dataclass
class Spent:
    """How much of each budget unit a run has used."""

    steps: int = 0
    episodes: int = 0
    reward_calls: int = 0
    seconds: float = 0.0


class Context:
    """One run's view of the world. Creating it seeds torch and runs the method's `setup`."""

    def __init__(
        self,
        method: Method,
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: RunSettings,
        ranks: Ranks | None = None,
    ) -> None:
        self.checkpoint, self.dataset, self.settings = checkpoint, dataset, settings
        self.decoder = checkpoint.decoder
        self.tokenizer, self.device = self.decoder.tokenizer, self.decoder.device
        self.spent = Spent()
        self.stopped = False
        """A method sets this when it has converged, to end the run before its budget does."""
        self._method, self._ranks = method, ranks or Ranks()
        self._episodes_before_update = 0
        self._logged: dict[str, list[float]] = defaultdict(list)

        # Separate streams, so that every method meets the same sentences under one seed.
        for_torch, for_method, for_env, self._order_seed = (
            int(seed) for seed in np.random.SeedSequence(settings.seed).generate_state(4)
        )
        torch.manual_seed(for_torch)
        self.rng = np.random.default_rng(for_method)
        rank = self._ranks.rank
        own = np.random.SeedSequence(settings.seed, spawn_key=(rank,)).generate_state(3).tolist()
        self._env_seed = own[2] if rank else for_env
        self._drawn = 0
        self._order = (-1, np.zeros(0, np.int64))

        self.reward = make_reward(settings.reward)
        """What the environment pays from, so direct calls get the same noise and history."""
        self.reward.reset(self._env_seed)
        self._shaping = make_shaping(settings.shaping, self.reward)
        if self._shaping and self._shaping.gamma != 1:
            warn(
                f"The shaping is for a discount of {self._shaping.gamma}. For an agent that does "
                "not discount, as the built-in ones do not, it changes which translation is best."
            )
        if settings.precision == "bfloat16":
            use_bfloat16(self.decoder)
        method.setup(self)
        if rank:  # only now, so that every rank has built the same heads and critics
            torch.manual_seed(own[0])
            self.rng.bit_generator.state = np.random.default_rng(own[1]).bit_generator.state

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, from 0 to 1."""
        unit, amount = self.settings.budget or ("episodes", self._method.default_episodes)
        spent = getattr(self.spent, unit)
        if unit == "episodes" and self._ranks.count > 1:
            # Until the update ends, the other ranks are taken to spend as much on each source.
            size = self._method.batch_size
            own = len(self._ranks.share(size))
            spent += (spent - self._episodes_before_update) * (size - own) / own
        return min(spent / amount, 1.0)

    def set_spent(self, spent: Spent) -> None:
        """Between updates: what all the ranks together have spent."""
        self.spent, self._episodes_before_update = spent, spent.episodes

    @cached_property
    def envs(self) -> VectorEnv:
        """The wrapped vector environment, with autoreset disabled."""
        return rollout_environment(
            self.dataset, self.reward, self._shaping, self.settings.wrapper, seed=self._env_seed
        )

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
        self.reward.settle()
        drawable, indices = self.dataset.drawable, []
        for row in self._ranks.share(size):
            epoch, offset = divmod(self._drawn + row, len(drawable))
            if epoch != self._order[0]:
                self._order = (
                    epoch,
                    np.random.default_rng([self._order_seed, epoch]).permutation(drawable),
                )
            indices.append(self._order[1][offset])
        self._drawn += size
        return self.batch(indices)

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
        played = play(self.envs, indices, sequences)
        self.spent.episodes += len(sequences)
        self.spent.reward_calls += int(played.lengths.sum()) if self._shaping else len(sequences)
        rollout = to_rollout(batch, sequences, played)
        if log:
            self.log(reward=rollout.totals.mean(), score=rollout.scores.mean())
            parts = (key for key in played.endings if key.startswith(PART_PREFIX))
            self.log(**{key: played.endings[key].mean() for key in parts})
            self.log_length_ratio(batch, rollout.sequences)
        return rollout

    def references(self, batch: Batch) -> Sequences:
        """One reference for each source, drawn uniformly, at an episode each.

        Like any episode, it stops with the end token or at its cap.
        """
        require(
            self._method.reads_references,
            f"{type(self._method).__name__} reads references, so it must set reads_references.",
        )
        self.spent.episodes += len(batch)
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
        self.log(**self._optimizer.step(loss_of, items, self.progress))

    def log(self, **values: float | Tensor) -> None:
        """Add to this step's line of `metrics.jsonl`. Repeated names are averaged."""
        for name, value in values.items():
            self._logged[name].append(value.item() if isinstance(value, Tensor) else float(value))

    def log_length_ratio(self, batch: Batch, sequences: Sequences) -> None:
        """Log tokens written over the first references' tokens, both with the end token."""
        references = self.dataset.corpus.references
        wanted = [len(self.tokenizer.encode(references[i][0])) + 1 for i in batch.indices.tolist()]
        self.log(length_ratio=sequences.lengths.float().mean() / float(np.mean(wanted)))

    def take_log(self) -> dict[str, float]:
        means = {name: sum(values) / len(values) for name, values in self._logged.items()}
        self._logged.clear()
        return means

    def state_dict(self) -> dict[str, Any]:
        on_gpu, wrapped = self.device.type == "cuda", bool(self.settings.wrapper)
        return {
            "spent": asdict(self.spent),
            "stopped": self.stopped,
            "drawn": self._drawn,
            "method": self._method.state_dict(),
            "optimizer": self._optimizer.torch.state_dict(),
            "reward": deepcopy(self.reward.state_dict()),
            "wrappers": save_objects(layers(self.envs)) if wrapped else [],
            "envs": self.envs.np_random.bit_generator.state if wrapped else None,
            "shapings": save_objects(users_shapings(self._shaping)),
            "numpy": self.rng.bit_generator.state,
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if on_gpu else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.set_spent(Spent(**state["spent"]))
        self.stopped, self._drawn = state["stopped"], state["drawn"]
        self._method.load_state_dict(state["method"])
        self._optimizer.torch.load_state_dict(state["optimizer"])
        self.reward.load_state_dict(deepcopy(state["reward"]))
        if self.settings.wrapper:
            restore_objects(layers(self.envs), state["wrappers"], "wrappers")
        if state.get("envs"):  # only wrappers draw from this generator
            self.envs.np_random.bit_generator.state = state["envs"]
        if "shapings" in state:
            restore_objects(users_shapings(self._shaping), state["shapings"], "shapings")
        self.rng.bit_generator.state = state["numpy"]
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and self.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"])

    @cached_property
    def _optimizer(self) -> Optimizer:
        return Optimizer(self._method, self._method.parameter_groups(self), self._ranks)
