"""A benchmark's results: what they hold, and how they are gathered, stored and merged."""

from mtgym.bench.results.merging import merge
from mtgym.bench.results.schema import (
    CHECKPOINTS,
    CORE_METRICS,
    OWN_DECODING,
    WARM_START,
    Example,
    Results,
    Role,
    Row,
    Run,
    TaskResults,
    Track,
    Try,
    control_decoding,
    spelled,
)
from mtgym.bench.results.storage import (
    FILE_NAME,
    load_results,
    save_anew,
    save_results,
    without_sentences,
)

__all__ = [
    "CHECKPOINTS",
    "CORE_METRICS",
    "FILE_NAME",
    "OWN_DECODING",
    "WARM_START",
    "Example",
    "Results",
    "Role",
    "Row",
    "Run",
    "TaskResults",
    "Track",
    "Try",
    "control_decoding",
    "load_results",
    "merge",
    "save_anew",
    "save_results",
    "spelled",
    "without_sentences",
]
