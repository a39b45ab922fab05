"""Writing a log of a model's own rewarded samples."""

import math
from collections.abc import Iterator
from pathlib import Path

from mtgym.data.feedback_log import LogRow, Preference, json_line
from mtgym.data.lines import DECOMPRESSORS
from mtgym.errors import require
from mtgym.files import partial_path
from mtgym.training.method import BaseMethod
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import start_new
from mtgym.training.runs.run_folder import locked
from mtgym.training.settings import RunSettings

_ROWS = 256
_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx", ".zip", ".zst", ".tar", ".7z", ".lz4")


def collect(
    out: str | Path,
    settings: RunSettings,
    *,
    samples: int = 1,
    temperature: float = 0.8,
    pairs: bool = False,
) -> int:
    """Sample translations from a model, and write them with their rewards as a JSON Lines log.

    The log can be trained on with `RunSettings.log`, or passed to `estimate_value`.

    Args:
        out: The file to write, such as `log.jsonl` or `log.jsonl.xz`. It must not exist yet.
        settings: The model (`init`), the data, the reward, and the number of `episodes`, which is
            required.
        samples: Episodes for each source, on each pass over the split.
        temperature: The sampling temperature, above 0.
        pairs: Write which of every two samples of a source the reward prefers, in place of their
            rewards. A pair costs two episodes, and a tie is left out.

    Returns:
        The number of rows that were written.
    """
    path = Path(out).expanduser()
    require_collectable(settings.episodes or 0, samples, temperature)
    if pairs:
        episodes, samples = settings.episodes or 0, max(samples, 2)
        require(not (episodes % 2 or samples % 2), "For pairs, episodes and samples must be even.")
    rated = _rows(settings, samples, temperature)
    rows: Iterator[LogRow | Preference] = _preferences(rated) if pairs else rated
    compress = DECOMPRESSORS.get(path.suffix.lower())
    kind = (path.with_suffix("") if compress else path).suffix.lower()
    require(kind not in _OTHER_FORMATS, f"{path}: name it FILE.jsonl, or FILE.jsonl.xz.")
    unfinished, taken = partial_path(path), f"{path} already exists. Choose a new file."
    require(not path.exists(), taken)
    with locked(lock := Path(f"{unfinished}.lock"), f"writing {path}. Choose another --out"):
        try:
            require(not path.exists(), taken)  # the lock's last holder may just have finished
            with (compress or open)(unfinished, "wt", encoding="utf-8", newline="\n") as file:
                written = sum(bool(file.write(json_line(row))) for row in rows)
            require(written > 0, "Every pair was a tie. Raise --temperature or --episodes.")
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
    return written


def _rows(settings: RunSettings, samples: int, temperature: float) -> Iterator[LogRow]:
    sampler, left = BaseMethod(), settings.episodes or 0
    context = RunState(sampler, *start_new(sampler, settings)).context
    sources = context.dataset.corpus.sources
    while left:
        each = min(samples, left)
        batch = context.next_batch(max(min(left, _ROWS) // each, 1))
        rollout = context.rollout(batch, samples=each, temperature=temperature)
        assert rollout.log_probs is not None
        yield from map(
            LogRow,
            [sources[index] for index in batch.indices.repeat(each).tolist()],
            rollout.hypotheses,
            _rounded(rollout.totals.flatten().tolist()),
            _rounded(rollout.log_probs.sum(dim=1).tolist()),
            rollout.sequences.tolist(),
        )
        left -= len(rollout.sequences)


def _preferences(rows: Iterator[LogRow]) -> Iterator[Preference]:
    for two in zip(rows, rows, strict=True):
        worse, better = sorted(two, key=lambda row: row.rating)
        if better.rating > worse.rating and better.translation != worse.translation:
            yield Preference(better.source, better.translation, worse.translation)


def require_collectable(episodes: int, samples: int, temperature: float) -> None:
    require(episodes > 0, "Say how many episodes to collect.")
    require(samples >= 1, f"samples must be at least 1, got {samples}.")
    require(0 < temperature < math.inf, f"temperature must be positive, got {temperature}.")


def _rounded(values: list[float]) -> list[float]:
    """Round to the 7 digits that float32 has."""
    return [float(f"{value:.7g}") for value in values]
