"""Returns, and estimating them from the decoder's hidden state."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mtgym import require
from mtgym.models import Decoder, Predictions

_WIDTH = 128


class ValueHead(nn.Module):
    """V(hₜ), starting at 0. It reads the decoder without sending it any gradient."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        output = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.layers = nn.Sequential(nn.Linear(decoder.hidden_size, _WIDTH), nn.ReLU(), output)
        self.to(decoder.device)

    def forward(self, predictions: Predictions) -> Tensor:
        """(R, T), 0 at padding."""
        return predictions.spread(self.layers(predictions.hidden.detach())[:, 0])


def discounted_sums(per_step: Tensor, decay: float) -> Tensor:
    """(R, T) Σₗ decayˡ · xₜ₊ₗ. Of rewards, this is the return Gₜ."""
    steps = torch.arange(per_step.shape[1], device=per_step.device)
    return per_step @ (decay ** (steps[:, None] - steps).clamp(min=0)).tril().to(per_step.dtype)


def require_shares(method: object, *names: str) -> None:
    for name in names:
        value = getattr(method, name)
        require(0 <= value <= 1, f"{name} must be in [0, 1], got {value}.")


def explained_variance(values: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """1 − Var(target − value) / Var(target) over real steps; NaN if the targets are all equal."""
    errors, targets = (targets - values).detach()[mask], targets.detach()[mask]
    return 1 - errors.var(correction=0) / targets.var(correction=0)


def additions(parts: Mapping[str, object]) -> str:
    """The end of a `departure`, such as ", and adds a KL penalty", naming the parts in use."""
    used = [name for name, setting in parts.items() if setting]
    return f", and adds {' and '.join(used)}" if used else ""
