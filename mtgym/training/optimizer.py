"""The optimiser step that all methods share: accumulation, clipping and the schedule."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from mtgym.errors import require
from mtgym.training.method import Method

Item = TypeVar("Item")

_DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}


def lr_factor(schedule: str, warmup: float, progress: float) -> float:
    """The share of the peak rate at this share of the budget. Warm-up starts at a tenth."""
    if progress < warmup:
        return 0.1 + 0.9 * progress / warmup
    return _DECAYS[schedule]((progress - warmup) / (1 - warmup))


class Optimizer:
    def __init__(self, method: Method, groups: list[dict[str, Any]]) -> None:
        self._method = method
        self._peaks = [group.get("lr", method.lr) for group in groups]
        shared: dict[str, Any] = {"lr": method.lr, "weight_decay": method.weight_decay}
        self.torch: torch.optim.Optimizer
        if method.optimizer == "adam":
            self.torch = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True, **shared)
        elif method.optimizer == "rmsprop":
            self.torch = torch.optim.RMSprop(groups, **shared)
        else:
            self.torch = torch.optim.SGD(groups, **shared)

    def step(
        self, loss_of: Callable[[Item], Tensor], items: Sequence[Item], progress: float
    ) -> dict[str, float]:
        """Descend the mean loss over the items, with one item's graph in memory at a time."""
        method = self._method
        self.torch.zero_grad()
        total = 0.0
        for item in items:
            loss = loss_of(item)
            require(
                isinstance(loss, Tensor) and loss.numel() == 1,
                f"{type(method).__name__}'s loss must be a tensor of one number.",
            )
            if loss.requires_grad:
                (loss / len(items)).backward()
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
