"""All that a run holds between updates. A method sees it only through its `Context`."""

import math
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mtgym.data import Dataset
from mtgym.models import Checkpoint
from mtgym.training.budget import Budget, Spent
from mtgym.training.context import Context
from mtgym.training.distributed.ranks import Ranks
from mtgym.training.environment import RunEnvironment
from mtgym.training.method import BaseMethod, Method
from mtgym.training.optimizer import Optimizer
from mtgym.training.precision import use_bfloat16
from mtgym.training.run_meter import are_repeats_free
from mtgym.training.settings import RunSettings
from mtgym.training.source_stream import SourceStream


class RunState:
    """A run's method, budget, environment and optimiser. Creating it runs the method's `setup`."""

    def __init__(
        self,
        method: BaseMethod,
        checkpoint: Checkpoint,
        dataset: Dataset,
        settings: RunSettings,
        ranks: Ranks | None = None,
        *,
        wrappers_act: bool = True,
    ) -> None:
        self.method, self.ranks = method, ranks or Ranks()
        # Separate streams, so that every method meets the same sentences under one seed.
        for_torch, for_method, for_env, for_order = (
            int(seed) for seed in np.random.SeedSequence(settings.seed).generate_state(4)
        )
        torch.manual_seed(for_torch)
        rank = self.ranks.rank
        own = np.random.SeedSequence(settings.seed, spawn_key=(rank,)).generate_state(3).tolist()

        size = method.batch_size if isinstance(method, Method) else 1
        unit, amount = settings.budget or ("episodes", method.default_episodes)
        self.budget = Budget(
            unit, amount, size / len(self.ranks.share(size)), is_strict=settings.strict_budget
        )
        self.environment = RunEnvironment(
            dataset,
            settings,
            self.budget.meter,
            seed=own[2] if rank else for_env,
            gamma=getattr(method, "gamma", 1.0),
            show_references=method.reads_references,
            wrappers_act=wrappers_act,
        )
        self.budget.meter.frees_repeats = are_repeats_free(settings, self.environment.true_reward)
        self.sources = SourceStream(dataset, for_order, self.ranks)
        self.logged: dict[str, list[float]] = {}
        rng = np.random.default_rng(for_method)
        self.context = Context(self, checkpoint, dataset, settings, rng)
        if settings.precision == "bfloat16":
            use_bfloat16(checkpoint.decoder)
        method.setup(self.context)
        if rank:  # only now, so that every rank has built the same heads and critics
            torch.manual_seed(own[0])
            rng.bit_generator.state = np.random.default_rng(own[1]).bit_generator.state

    def update(self) -> None:
        """Let the method make one update, and count it as a step."""
        method, context = self.method, self.context
        # A refused charge stops a method anywhere, perhaps with its weights perturbed.
        is_limited = math.isfinite(self.budget.meter.limit)
        weights = context.decoder.parameters() if is_limited else ()
        before = [(each, each.detach().clone()) for each in weights if each.requires_grad]
        with self.budget.updating():
            if isinstance(method, Method):
                batches = [context.next_batch(method.batch_size) for _ in range(method.accumulate)]
            else:
                batches = []
                self.environment.reward.settle()
            method.update(context, batches)
        if self.budget.meter.is_closed:
            for weight, kept in before:
                weight.detach().copy_(kept)

    def take_log(self) -> dict[str, float]:
        """Return the mean of each name that was logged since the last call."""
        logged, self.logged = self.logged, {}
        return {name: sum(values) / len(values) for name, values in logged.items()}

    def state_dict(self) -> dict[str, Any]:
        context = self.context
        return {
            "spent": asdict(self.budget.spent),
            "meter": self.budget.meter.state_dict(),
            "stopped": context.stopped,
            "drawn": self.sources.drawn,
            "method": self.method.state_dict(),
            "optimizer": self.optimizer.torch.state_dict() if self.optimizer else None,
            **self.environment.state_dict(),
            "numpy": context.rng.bit_generator.state,
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if context.device.type == "cuda" else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        context = self.context
        self.budget.set(Spent(**state["spent"]))
        self.budget.meter.load_state_dict(state["meter"])
        context.stopped, self.sources.drawn = state["stopped"], state["drawn"]
        self.method.load_state_dict(state["method"])
        if self.optimizer:
            self.optimizer.torch.load_state_dict(state["optimizer"])
        self.environment.load_state_dict(state)
        context.rng.bit_generator.state = state["numpy"]
        torch.set_rng_state(state["torch"])
        if state["cuda"] is not None and context.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"])

    @cached_property
    def optimizer(self) -> Optimizer | None:
        if not isinstance(self.method, Method):
            return None
        return Optimizer(self.method, self.method.parameter_groups(self.context), self.ranks)
