"""The result of one check."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    name: str
    passed: bool
    message: str
    figures: dict[str, Any] = field(default_factory=dict)
