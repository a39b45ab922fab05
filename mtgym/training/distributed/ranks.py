"""The processes that `torchrun` starts for one run, and how they keep in step."""

import atexit
import gc
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import distributed

from mtgym.errors import MtgymError, MtgymWarning, require

Value = TypeVar("Value")

OPTIMISER_STEP = "an optimiser step"
_FAILED = "failed"


class Ranks:
    """This process among the others. Without `torchrun` it is alone, and meets nobody."""

    def __init__(self, rank: int = 0, count: int = 1) -> None:
        self.rank, self.count = rank, count
        self.last_place = ""
        self._reachable = True

    @property
    def leads(self) -> bool:
        """Only this rank evaluates and writes."""
        return self.rank == 0

    def share(self, size: int) -> range:
        """This rank's rows of a batch. The first ranks take what does not divide."""
        require(
            self.count == 1 or size >= self.count,
            f"{self.count} ranks cannot share a batch of {size}. Raise --batch-size.",
        )
        each, left_over = divmod(size, self.count)
        start = self.rank * each + min(self.rank, left_over)
        return range(start, start + each + (self.rank < left_over))

    def meet(self, place: str, value: Value) -> list[Value]:
        """Wait for the others at the same place, and return every rank's value, in order."""
        if self.count == 1:
            return [value]
        arrivals, self.last_place = self._exchange(place, value), place
        for rank, (where, content) in enumerate(arrivals):
            if where == _FAILED:
                self._reachable = False
                raise MtgymError(f"Rank {rank} failed: {content}")
        places = [where for where, _ in arrivals]
        if len(set(places)) > 1:
            self._reachable = False
            listed = ", ".join(f"rank {rank} is at {where}" for rank, where in enumerate(places))
            raise MtgymError(
                f"The ranks are out of step: {listed}. Each must see the same run folder, and "
                "call context.optimize as often as the others."
            )
        return [content for _, content in arrivals]

    @contextmanager
    def communicating(self) -> Iterator[None]:
        """Mark a collective call. If it fails, a further exchange could hang, so none is tried."""
        self._reachable = False
        yield
        self._reachable = True

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise one rank's error on all the others, at their next meeting."""
        try:
            yield
        except Exception as error:
            if self.count > 1 and self._reachable:
                self._exchange(
                    _FAILED, str(error) if isinstance(error, MtgymError) else repr(error)
                )
            raise
        self.meet("the end", None)

    def _exchange(self, place: str, value: Any) -> list[tuple[str, Any]]:
        arrivals: list[Any] = [None] * self.count
        try:
            with self.communicating():
                distributed.all_gather_object(arrivals, (place, value))
        except RuntimeError as error:
            raise MtgymError(f"Rank {self.rank} lost contact with the others ({error}).") from error
        return arrivals


@contextmanager
def joined_ranks(device: torch.device) -> Iterator[Ranks]:
    """The ranks of this run. Their process group stays for any later run of the same script."""
    if not _under_torchrun() or int(os.environ["WORLD_SIZE"]) == 1:
        yield Ranks()
        return
    if device.type == "cuda":
        local, found = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        require(local <= found, f"{local} ranks need a GPU each, and this machine has {found}.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not distributed.is_initialized():
        # An optimiser would import it later, and its default arguments would keep the group alive.
        import_module("torch.distributed.nn")
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    ranks = Ranks(distributed.get_rank(), distributed.get_world_size())
    with warnings.catch_warnings(), ranks.failing_together():
        if not ranks.leads:
            warnings.simplefilter("ignore", MtgymWarning)
        yield ranks


def is_leader() -> bool:
    """Whether this process is alone or rank 0, even before the ranks have joined."""
    return not _under_torchrun() or os.environ["RANK"] == "0"


def _under_torchrun() -> bool:
    return distributed.is_available() and distributed.is_torchelastic_launched()


def _leave() -> None:
    """Destroy the process group at exit, or its threads could abort a finished process."""
    if distributed.is_initialized():
        gc.collect()  # finished runs hold the group too
        distributed.destroy_process_group()
