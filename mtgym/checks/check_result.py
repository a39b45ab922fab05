"""The result of one check."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    name: str
    passed: bool
    message: str
    figures: dict[str, Any] = field(default_factory=dict)
    measured: bool = True
    """False if the check could not be made. It has then not failed, and shows nothing."""
