"""The result of one check."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    name: str
    """What was checked, such as `seed`, `learning` or `bias`."""
    passed: bool
    """False if the check found a problem. See also `measured`."""
    message: str
    """The result in words."""
    figures: dict[str, Any] = field(default_factory=dict)
    """The numbers behind the result, by name."""
    measured: bool = True
    """False if the check could not be made. `passed` is then True, but proves nothing."""
