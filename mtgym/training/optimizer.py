"""The optimiser step that all methods share: accumulation, clipping and the schedule."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.training.context import Item
from mtgym.training.distributed.joined_gradient import JoinedGradient
from mtgym.training.distributed.ranks import OPTIMISER_STEP, Ranks
from mtgym.training.method import Method

_DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.AdamW, betas=(0.9, 0.98), fused=True),
    "sgd": torch.optim.SGD,
    "rmsprop": torch.optim.RMSprop,
}


def optimizer_class(name: str) -> Callable[..., torch.optim.Optimizer]:
    """Return the constructor of the torch optimiser for `adam`, `sgd` or `rmsprop`.

    Use it in a method that builds an optimiser of its own. `adam` is AdamW with betas of 0.9 and
    0.98.
    """
    return _OPTIMIZERS[name]


def lr_factor(schedule: str, warmup: float, progress: float) -> float:
    """Return the factor, from 0 to 1, by which the schedule multiplies the peak learning rate.

    Args:
        schedule: `linear`, `cosine` or `constant`, which applies after the warm-up.
        warmup: The share of the budget over which the factor rises from 0.1 to 1.
        progress: The share of the budget that is spent, from 0 to 1.
    """
    if progress < warmup:
        return 0.1 + 0.9 * progress / warmup
    return _DECAYS[schedule]((progress - warmup) / (1 - warmup))


class Optimizer:
    def __init__(self, method: Method, groups: list[dict[str, Any]], ranks: Ranks) -> None:
        self._method, self._ranks = method, ranks
        self._peaks = [group.get("lr", method.lr) for group in groups]
        kind = optimizer_class(method.optimizer)
        self.torch = kind(groups, lr=method.lr, weight_decay=method.weight_decay)
        parameters = [each for group in self.torch.param_groups for each in group["params"]]
        self._joined = JoinedGradient(parameters, ranks) if ranks.count > 1 else None

    def step(
        self, loss_of: Callable[[Item], Tensor], items: Sequence[Item], progress: float
    ) -> dict[str, float]:
        """Descend the mean loss over the items, with one item's graph in memory at a time."""
        method, ranks = self._method, self._ranks
        # Ranks are averaged alike, so a larger share of the batch has to count for more.
        weight = ranks.count * len(ranks.share(method.batch_size)) / method.batch_size
        self.torch.zero_grad()
        total = 0.0
        for number, item in enumerate(items, 1):
            loss = loss_of(item)
            require(
                isinstance(loss, Tensor) and loss.numel() == 1,
                f"{type(method).__name__}'s loss must be a tensor of one number.",
            )
            part = loss / (len(items) / weight)
            if self._joined and number == len(items):
                progress = ranks.meet(OPTIMISER_STEP, progress)[0]
                self._joined.backward(part)
            elif loss.requires_grad:
                part.backward()
            total += loss.item() / len(items)

        factor = lr_factor(method.schedule, method.lr_warmup, progress)
        norms = []
        for group, peak in zip(self.torch.param_groups, self._peaks, strict=True):
            group["lr"] = peak * factor
            norm = torch.nn.utils.clip_grad_norm_(group["params"], method.clip_norm or math.inf)
            norms.append(norm.item())
        require(
            math.isfinite(total + sum(norms)),
            f"The loss ({total}) or its gradient is not finite, so the update was not taken. "
            "Lower --lr, or check the loss.",
        )
        self.torch.step()
        return {"loss": total, "grad_norm": norms[0], "lr": self._peaks[0] * factor}
