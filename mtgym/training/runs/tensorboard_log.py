"""A run's `metrics.jsonl`, mirrored for TensorBoard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from mtgym.errors import require
from mtgym.training.runs.run_folder import RunFolder


def require_tensorboard() -> None:
    require(
        find_spec("tensorboard") is not None,
        "Logging to TensorBoard needs an extra: pip install 'mtgym[tensorboard]'",
    )


@contextmanager
def mirror(folder: RunFolder) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Write the records so far, and yield the function that adds one.

    They supersede older events. After a kill those may lack steps, or hold lost ones.
    """
    from torch.utils.tensorboard import SummaryWriter  # an extra, and slow to import

    path, opened = folder.path / "tensorboard", time.time()

    def add(record: dict[str, Any]) -> None:
        for name, value in record.items():
            if isinstance(value, int | float) and name != "steps":
                # The relative time axis then shows the CPU seconds of training.
                writer.add_scalar(name, value, record["steps"], opened + record["seconds"])

    # purge_step makes TensorBoard forget the older events. Deleting their file would stall one
    # that is already watching.
    with SummaryWriter(str(path), purge_step=0, flush_secs=10) as writer:
        for record in folder.metrics():
            add(record)
        yield add
