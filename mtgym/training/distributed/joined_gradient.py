"""The gradient of a whole batch, from each rank's share of it."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mtgym.training.distributed.ranks import Ranks


class JoinedGradient:
    """DistributedDataParallel over the optimiser's parameters, whichever modules they are in.

    It must exist before any loss does: it overwrites the parameters with rank 0's, and notes
    which of them each backward pass reaches.
    """

    def __init__(self, parameters: Sequence[Tensor], ranks: Ranks) -> None:
        self._ranks = ranks
        ranks.meet("the optimiser's start", None)
        with ranks.communicating():
            # A critic's warm-up leaves the actor unused. The option also fixes the order of the
            # sums, which would otherwise change after a process's first step and so on resuming.
            self._parallel = DistributedDataParallel(
                _LossOf(parameters), find_unused_parameters=True
            )

    def backward(self, loss: Tensor) -> None:
        """Add this gradient to those accumulated so far, and average the sum over the ranks."""
        with self._ranks.communicating():
            self._parallel(loss).backward()


class _LossOf(nn.Module):
    """Passes on a finished loss, in whose graph DistributedDataParallel finds the parameters."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        super().__init__()
        self.trained = nn.ParameterList(parameters)
        # The first lets a rank whose loss is a constant take part. Without the second, torch
        # warns that the search for unused parameters was needless.
        self.always_used, self.never_used = (
            nn.Parameter(parameters[0].new_zeros(())) for _ in range(2)
        )

    def forward(self, loss: Tensor) -> Tensor:
        return loss + 0 * self.always_used
