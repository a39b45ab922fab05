"""Writing a log of a model's own rewarded samples."""

import math
import warnings
from pathlib import Path

from mtgym.data.feedback_log import LogRow
from mtgym.errors import require
from mtgym.files import partial_path
from mtgym.training.initial_model import start_new
from mtgym.training.method import BaseMethod
from mtgym.training.run_state import RunState
from mtgym.training.settings import RunSettings

_ROWS = 256


def collect(
    out: str | Path, settings: RunSettings, *, samples: int = 1, temperature: float = 0.8
) -> None:
    """Sample translations from a model, and write them with their rewards as a JSON Lines log.

    The log can be trained on with `RunSettings.log`, or passed to `estimate_value`.

    Args:
        out: The file to write, such as `log.jsonl`. It must not exist yet.
        settings: The model (`init`), the data, the reward, and the number of `episodes`, which is
            required.
        samples: Episodes for each source, on each pass over the split.
        temperature: The sampling temperature, above 0.
    """
    path, left = Path(out).expanduser(), settings.episodes or 0
    require_collectable(left, samples, temperature)
    require(not path.exists(), f"{path} already exists. Choose a new file.")
    require(path.suffix.lower() not in (".csv", ".tsv", ".gz"), f"{path}: name it FILE.jsonl.")
    sampler = BaseMethod()
    with warnings.catch_warnings():
        # Nothing trains here. A run on a log of dev or test gets a warning of its own.
        warnings.filterwarnings("ignore", "This run trains on")
        context = RunState(sampler, *start_new(sampler, settings)).context
    sources, unfinished = context.dataset.corpus.sources, partial_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with unfinished.open("w", encoding="utf-8", newline="\n") as file:
            while left:
                each = min(samples, left)
                batch = context.next_batch(max(min(left, _ROWS) // each, 1))
                rollout = context.rollout(batch, samples=each, temperature=temperature)
                assert rollout.log_probs is not None
                rows = map(
                    LogRow,
                    [sources[index] for index in batch.indices.repeat(each).tolist()],
                    rollout.hypotheses,
                    _rounded(rollout.totals.flatten().tolist()),
                    _rounded(rollout.log_probs.sum(dim=1).tolist()),
                    rollout.sequences.tolist(),
                )
                file.writelines(row.to_json() + "\n" for row in rows)
                left -= len(rollout.sequences)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def require_collectable(episodes: int, samples: int, temperature: float) -> None:
    require(episodes > 0, "Say how many episodes to collect.")
    require(samples >= 1, f"samples must be at least 1, got {samples}.")
    require(0 < temperature < math.inf, f"temperature must be positive, got {temperature}.")


def _rounded(values: list[float]) -> list[float]:
    """To the digits that float32 has."""
    return [float(f"{value:.7g}") for value in values]
