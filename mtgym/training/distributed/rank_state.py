"""What each rank has of its own: joining it after an update, and keeping it in a checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from mtgym.errors import require, warn
from mtgym.models.storage import copy_to_cpu, digest
from mtgym.training.budget import Spent
from mtgym.training.distributed.ranks import OPTIMISER_STEP, Ranks
from mtgym.training.method import BaseMethod, Method
from mtgym.training.run_state import RunState

_SAME_ON_EVERY_RANK = ("spent", "stopped", "drawn", "optimizer")
_ALONE = "so torchrun cannot spread it. Run it without torchrun."


def require_spreadable(method: BaseMethod, ranks: Ranks) -> None:
    if isinstance(method, Method):
        ranks.share(method.batch_size)
    else:
        require(ranks.count == 1, f"{type(method).__name__} has no batch to share, {_ALONE}")


def join_update(run: RunState, before: Spent) -> dict[str, float]:
    """Sum what the ranks have spent since `before`, and return the mean of what they logged.

    The method's floats are averaged too, so a running baseline is that of the whole batch.
    """
    method, context, ranks, logged = run.method, run.context, run.ranks, run.take_log()
    if ranks.count == 1 or not isinstance(method, Method):
        run.budget.set(run.budget.spent)
        return logged
    require(
        ranks.last_place == OPTIMISER_STEP,
        f"{type(method).__name__} made an update without context.optimize, {_ALONE}",
    )
    floats = {
        name: value
        for name, value in vars(method).items()
        if isinstance(value, float) and not name.startswith("_")
    }
    own = len(ranks.share(method.batch_size)), asdict(run.budget.spent), context.stopped
    shares, spent, stopped, logs, states = zip(
        *ranks.meet("the end of an update", (*own, logged, floats)), strict=True
    )
    totals = {
        unit: start + sum(each[unit] - start for each in spent)
        for unit, start in asdict(before).items()
    }
    run.budget.set(replace(Spent(**totals), steps=run.budget.spent.steps))
    context.stopped = any(stopped)
    means = _weighted_means(states, shares)
    for name in floats:
        setattr(method, name, means[name])
    return _weighted_means(logs, shares)


def gather_state(run: RunState) -> dict[str, Any]:
    """Rank 0's state, and under `other_ranks` the parts in which each other rank's differs."""
    state, ranks = run.state_dict(), run.ranks
    if ranks.count == 1:
        return state | {"other_ranks": []}
    # Frozen copies, value heads and critics are large and alike, so they are kept once.
    digests = {name: digest(value) for name, value in state["method"].items()}
    leaders = ranks.meet("a checkpoint", digests)[0]
    own = {name: part for name, part in state.items() if name not in _SAME_ON_EVERY_RANK}
    own["method"] = {
        name: value for name, value in state["method"].items() if digests[name] != leaders.get(name)
    }
    return state | {"other_ranks": ranks.meet("a checkpoint", copy_to_cpu(own))[1:]}


def restore_state(run: RunState, state: dict[str, Any]) -> None:
    """Load this rank's state. A new rank gets rank 0's method, and new random streams."""
    ranks = run.ranks
    saved: list[dict[str, Any]] = [{"method": {}}, *state["other_ranks"]]
    if len(saved) != ranks.count and state["spent"]["steps"]:
        warn(
            f"The number of ranks goes from {len(saved)} to {ranks.count}, so the run draws other "
            "samples than it would have."
        )
    if ranks.rank < len(saved):
        own = saved[ranks.rank]
    else:
        fresh = run.state_dict().items()
        own = {name: part for name, part in fresh if name not in _SAME_ON_EVERY_RANK}
        own["method"] = {}
    run.load_state_dict(state | own | {"method": state["method"] | own["method"]})


def _weighted_means(records: Sequence[dict[str, float]], shares: Sequence[int]) -> dict[str, float]:
    """Each name's mean over the records that have it. Equal values stay exactly as they are."""
    means = {}
    for name in dict.fromkeys(name for record in records for name in record):
        present = [
            (each[name], share) for each, share in zip(records, shares, strict=True) if name in each
        ]
        first = present[0][0]
        mean = sum(value * share for value, share in present) / sum(share for _, share in present)
        means[name] = first if all(value == first for value, _ in present) else mean
    return means
