"""The method protocol: a settings dataclass and an update."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin, get_type_hints

from torch import Tensor, nn

from mtgym.errors import MtgymError, require, unknown_name
from mtgym.models import Checkpoint
from mtgym.training.context import Context
from mtgym.training.rollout import Batch, Rollout
from mtgym.training.runs.start_defaults import plain, usual_batch, usual_rate

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_MOST_SEQUENCES = 1_000_000
_SMALLEST, _LARGEST, _LARGEST_COUNT = 1e-30, 1e30, 1e18  # what float32 and int64 can work with


@dataclass(kw_only=True)
class BaseMethod:
    """The base class of training methods, for those that need no optimiser from the trainer.

    Subclass it with `@dataclass(kw_only=True)` and write `update`. Its fields become command-line
    flags. What `setup` and later calls assign to `self` is its state, which the trainer saves and
    restores. Attributes whose names start with `_` are not saved.
    """

    family: ClassVar[str] = "custom"
    """The group that the method is listed under, such as `value-based`.

    With `policy-gradient`, `mtgym check` also measures its gradient against the exact one.
    """
    default_episodes: ClassVar[int] = 80_000
    """The budget in episodes when the run's settings give none."""
    needs_warm_start: ClassVar[bool] = True
    """Whether it starts from a task's shipped warm start, and warns of random weights."""
    learns_offline: ClassVar[bool] = False
    """Whether it can learn from a log of rated translations (`--log`), in `context.feedback`."""
    learns_from_pairs: ClassVar[bool] = False
    """Whether the log may hold preferences. Each is a source with two episodes, paid 1 and 0."""

    _start = "trained"  # the kind of initial model, as `for_start` records it

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for setting in fields(self):
            hint, value = hints[setting.name], getattr(self, setting.name, None)
            if get_origin(hint) is Literal and value not in get_args(hint):
                raise unknown_name(setting.name, value, map(str, get_args(hint)))

    def require_positive(self, *names: str) -> None:
        """Raise `MtgymError` unless each named setting is finite and above 0.

        Call it from `__post_init__`.
        """
        for name in names:
            value = getattr(self, name)
            require(0 < value < math.inf, f"{name} must be positive, got {value}.")
            _require_representable(name, value)

    def require_non_negative(self, *names: str) -> None:
        """Raise `MtgymError` unless each named setting is finite and at least 0."""
        for name in names:
            value = getattr(self, name)
            require(0 <= value < math.inf, f"{name} must be 0 or more, got {value}.")
            _require_representable(name, value)

    @property
    def reads_references(self) -> bool:
        """Whether it learns from reference translations, and not only from rewards.

        It must be True to call `context.references`. Benchmarks rank the two kinds separately.
        """
        return False

    @property
    def uses_teacher(self) -> bool:
        """Whether it learns from another model, such as one that was trained on references.

        Benchmarks rank such methods in a group of their own.
        """
        return False

    @property
    def plays_any_problem(self) -> bool:
        """Whether it learns only from `context.rollout`, and not by searching or from references.

        Only such a method can train with `--env`, or under a wrapper that changes the source.
        """
        interacts = self.family in ("custom", "policy-gradient", "value-based")
        return interacts and not self.reads_references

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """The `(lowest, highest)` value of each setting that a benchmark's tuning may try.

        A range that starts above 0 is searched on a log scale. The built-in agents declare three:
        the learning rate, the pull towards the initial model, and exploration.
        """
        return {}

    def pull_range(self, factor: float = 1.0) -> tuple[float, float]:
        """Return the range to tune the weight of a KL penalty in, for rewards from 0 to 1.

        From random weights the penalty is an entropy bonus, and the range is ten times lower.

        Args:
            factor: How many times larger the method's advantages are than differences of rewards.
        """
        low, high = (0.0005, 0.01) if self._start in ("random", "env") else (0.005, 0.1)
        return low * factor, high * factor

    @property
    def departure(self) -> str:
        """One sentence on how it differs from the published algorithm, or "" if it does not.

        A benchmark's report prints it beside the method's row.
        """
        return ""

    def setup(self, context: Context) -> None:
        """Create the method's state, such as a critic, before the first update.

        It also runs when a run is resumed, before the saved state is loaded.
        """

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        """Perform one training step. The trainer calls this until the budget is spent.

        Args:
            context: The run's model, data and environment.
            batches: Empty for a `BaseMethod`. Draw sources with `context.next_batch`.
        """
        raise MtgymError(f"{type(self).__name__} must define update().")

    def decoded_checkpoint(self, context: Context) -> Checkpoint:
        """Return the checkpoint to evaluate and save, by default `context.checkpoint`.

        Return a copy with `log_linear` or `beam` set to have it decoded with them.
        """
        return context.checkpoint

    @property
    def decoding_features(self) -> tuple[str, ...]:
        """`FILE.py:FUNCTION` for each user's feature that is needed to decode its checkpoints."""
        return ()

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        """Return (R, T) the critic's estimate of the return from each state, or None.

        Override it in a method that has a critic, so that `mtgym inspect` can show the values.
        """
        return None

    def settings(self) -> dict[str, Any]:
        """Return the method's settings, which are its constructor's arguments, by name."""
        return {each.name: plain(getattr(self, each.name)) for each in fields(self) if each.init}

    def state_dict(self) -> dict[str, Any]:
        """Return the state to save: every attribute whose name does not start with `_`.

        An attribute that has `load_state_dict`, such as a module, is saved as its `state_dict()`.
        """
        return {
            name: value.state_dict() if hasattr(value, "load_state_dict") else value
            for name, value in self._state().items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the state that `state_dict` returned. `setup` must have run first."""
        for name, saved in state.items():
            current = getattr(self, name, None)
            if current is not None and hasattr(current, "load_state_dict"):
                current.load_state_dict(saved)
            elif isinstance(current, nn.Parameter):
                current.data.copy_(saved)
            elif isinstance(current, dict) and isinstance(saved, dict):
                refilled = copy.copy(current)  # a defaultdict or a Counter stays one
                refilled.clear()
                refilled.update(saved)
                setattr(self, name, refilled)
            else:
                setattr(
                    self, name, saved.to(current.device) if isinstance(current, Tensor) else saved
                )

    def _state(self) -> dict[str, Any]:
        """Return the public attributes, with the settings, which a method may anneal."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@dataclass(kw_only=True)
class Method(BaseMethod):
    """The base class of methods that learn by gradient steps. Subclass it and write `loss`.

    The trainer optimises the decoder, and any `nn.Module` that is assigned to `self`.
    """

    batch_size: int = usual_batch(32)
    """The number of source sentences in a batch."""
    accumulate: int = 1
    """The number of batches whose gradients are averaged into one update."""
    lr: float = usual_rate(5e-4)
    """The peak learning rate."""
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    """The optimiser. Adam uses betas of 0.9 and 0.98; SGD has no momentum."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate changes after warm-up. Linear and cosine end at 0."""
    lr_warmup: float = 0.02
    """The share of the budget over which the learning rate first rises."""
    weight_decay: float = 0.0
    """The weight decay. Under Adam it is decoupled from the gradient, as in AdamW."""
    clip_norm: float = 1.0
    """The largest gradient norm of each parameter group. 0 turns clipping off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("batch_size", "accumulate")
        self.require_non_negative("lr", "weight_decay", "clip_norm")
        require(0 <= self.lr_warmup < 1, f"lr_warmup must be in [0, 1), got {self.lr_warmup}.")
        samples = getattr(self, "samples", 1)
        sequences = self.batch_size * self.accumulate * (samples if isinstance(samples, int) else 1)
        require(
            sequences <= _MOST_SEQUENCES,
            f"An update would take {sequences:,} sequences, and the limit is {_MOST_SEQUENCES:,}. "
            "Lower batch_size, accumulate or samples.",
        )

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """The settings that a benchmark may tune: `lr`, from a quarter to four times its value."""
        return {"lr": (self.lr / 4, self.lr * 4)}

    def loss(self, context: Context, batch: Batch) -> Tensor:
        """Return the scalar loss to minimise on one batch of sources."""
        raise MtgymError(f"{type(self).__name__} must define loss() or update().")

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        """Take one optimiser step on the mean `loss` of the `accumulate` batches.

        Override this to take several optimiser steps in an update, or none.
        """
        context.optimize(lambda batch: self.loss(context, batch), batches)

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        """Return the optimiser's parameter groups. Each is clipped separately, and may set `lr`.

        By default the decoder is one group, and each trainable module or parameter that is a public
        attribute of the method is another.
        """
        seen: set[Tensor] = set()
        groups = []
        for value in (context.decoder, *self._state().values()):
            parameters = list(value.parameters()) if isinstance(value, nn.Module) else [value]
            own = [
                each
                for each in parameters
                if isinstance(each, nn.Parameter) and each.requires_grad and each not in seen
            ]
            seen.update(own)
            if own:
                groups.append({"params": own})
        return groups


def _require_representable(name: str, value: float) -> None:
    largest = _LARGEST_COUNT if isinstance(value, int) else _LARGEST
    require(value <= largest, f"{name} must be at most {largest:g}, got {value}.")
    require(not 0 < value < _SMALLEST, f"{name} is too close to 0 for float32, at {value}.")


def frozen_copy(module: ModuleT) -> ModuleT:
    """Return a deep copy of a module, in evaluation mode and with gradients turned off.

    Use it for a reference policy or a target network. As an attribute of a method, it is saved with
    the run but not optimised.
    """
    return copy.deepcopy(module).requires_grad_(False).eval()
