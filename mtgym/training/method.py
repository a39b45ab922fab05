"""The method protocol: a settings dataclass and an update."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import (
    Any,
    ClassVar,
    Literal,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

from torch import Tensor, nn

from mtgym.errors import MtgymError, require, unknown_name
from mtgym.models import Checkpoint
from mtgym.training.context import Context
from mtgym.training.rollout import Batch, Rollout

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_MOST_SEQUENCES = 2_000_000
_SMALLEST, _LARGEST, _LARGEST_COUNT = 1e-30, 1e30, 1e18  # what float32 and int64 can work with


@dataclass(kw_only=True)
class BaseMethod:
    """A method without the trainer's optimiser. Subclass it as a dataclass and write `update`.

    Its fields become command-line flags. What `setup` and later calls assign to `self` is its
    state, which the trainer saves and restores. Names that start with `_` are left alone.
    """

    family: ClassVar[str] = "custom"
    default_episodes: ClassVar[int] = 80_000
    needs_warm_start: ClassVar[bool] = True
    learns_offline: ClassVar[bool] = False
    """Whether it takes `--log`, and then learns from `context.feedback` without playing."""

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for setting in fields(self):
            hint, value = hints[setting.name], getattr(self, setting.name, None)
            if get_origin(hint) is Literal and value not in get_args(hint):
                raise unknown_name(setting.name, value, map(str, get_args(hint)))

    def require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            require(0 < value < math.inf, f"{name} must be positive, got {value}.")
            _require_representable(name, value)

    def require_non_negative(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            require(0 <= value < math.inf, f"{name} must be 0 or more, got {value}.")
            _require_representable(name, value)

    @property
    def reads_references(self) -> bool:
        """Whether it sees more than rewards. Comparisons keep the two kinds apart."""
        return False

    @property
    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest value of each setting that a benchmark's `trials` search."""
        return {}

    def setup(self, context: Context) -> None:
        """Create the method's state. On resuming this runs too, and is then overwritten."""

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        """One step of the budget. `batches` is empty: draw sources with `context.next_batch`."""
        raise MtgymError(f"{type(self).__name__} must define update().")

    def decoded_checkpoint(self, context: Context) -> Checkpoint:
        """What is saved and scored. A copy with `log_linear` or `beam` is decoded with them."""
        return context.checkpoint

    @property
    def decoding_features(self) -> tuple[str, ...]:
        """FILE.py:FUNCTION for each feature that its checkpoints need. They hold no code."""
        return ()

    def values(self, context: Context, rollout: Rollout) -> Tensor | None:
        """(R, T) its estimate of the return from each state, if it has one, for `mtgym inspect`."""
        return None

    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def state_dict(self) -> dict[str, Any]:
        return {
            name: value.state_dict() if hasattr(value, "load_state_dict") else value
            for name, value in self._state().items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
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
        """Public attributes, the settings included: a method may anneal one in place."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@dataclass(kw_only=True)
class Method(BaseMethod):
    """A method that learns by gradient steps. Subclass it as a dataclass and write `loss`.

    The trainer optimises the decoder, and any `nn.Module` that is assigned to `self`.
    """

    batch_size: int = 32
    """Sources in a batch."""
    accumulate: int = 1
    """Batches whose gradients are averaged into one update."""
    lr: float = 5e-4
    """The peak learning rate."""
    optimizer: Literal["adam", "sgd", "rmsprop"] = "adam"
    """Adam uses betas of 0.9 and 0.98; SGD has no momentum."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls to 0 over the budget."""
    lr_warmup: float = 0.02
    """The share of the budget over which the learning rate first rises."""
    weight_decay: float = 0.0
    """Decoupled from the gradient under Adam."""
    clip_norm: float = 1.0
    """The largest gradient norm. 0 turns clipping off."""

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
        return {"lr": (self.lr / 4, self.lr * 4)}

    def loss(self, context: Context, batch: Batch) -> Tensor:
        """The scalar to minimise on one batch of sources."""
        raise MtgymError(f"{type(self).__name__} must define loss() or update().")

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        """One step of the budget. Override this to take several optimiser steps, or none."""
        context.optimize(lambda batch: self.loss(context, batch), batches)

    def parameter_groups(self, context: Context) -> list[dict[str, Any]]:
        """The optimiser's groups, each clipped on its own. A group may set its own `lr`."""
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
    """A copy that is saved with the method's state, but that the optimiser leaves alone."""
    return copy.deepcopy(module).requires_grad_(False).eval()
