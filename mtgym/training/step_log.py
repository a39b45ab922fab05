"""What is logged during one update."""

from collections import defaultdict

from torch import Tensor


class StepLog:
    def __init__(self) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)

    def add(self, **values: float | Tensor) -> None:
        for name, value in values.items():
            self._values[name].append(value.item() if isinstance(value, Tensor) else float(value))

    def take(self) -> dict[str, float]:
        """Each name's mean since the last call."""
        means = {name: sum(values) / len(values) for name, values in self._values.items()}
        self._values.clear()
        return means
