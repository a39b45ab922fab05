"""Where the benchmarks' data lies."""

import os
from pathlib import Path

from mtgym.data import Task, load_task

PAIR = "de-en"
CACHE = Path(__file__).parents[2] / ".speed_cache"


def outside_data(name: str) -> Path | None:
    folder = os.environ.get("MTGYM_TEST_DATA")
    return Path(folder, name) if folder and Path(folder, name).is_dir() else None


def multi30k() -> Task:
    return load_task(outside_data("multi30k") or "multi30k", PAIR)
