"""What a policy would be rated, from a log of another policy's translations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np
import torch
from numpy.typing import NDArray

from mtgym.data.feedback_log import LogRow
from mtgym.errors import require, warn
from mtgym.models import Checkpoint, Sequences
from mtgym.search import greedy
from mtgym.training.offline.endings import text_log_probs
from mtgym.training.offline.logged_feedback import LOG_ROWS, Log, actions_of, no_log_prob
from mtgym.training.runs.run_folder import RunFolder, file_digest

Floats = NDArray[np.float64]

_ROWS = 64
_FEW_EFFECTIVE_ROWS = 30
_LARGEST_LOG_WEIGHT = 300.0  # its square is still finite


@dataclass(frozen=True)
class ValueEstimate:
    """An off-policy estimate of a policy's mean rating on a log's sources, on the log's scale.

    A row's importance weight is its translation's probability under the policy, divided by that
    under the policy which wrote the log.
    """

    value: float
    """The empirical likelihood estimate, which uses the fact that weights have a mean of 1."""
    low: float
    """The lower end of the confidence interval."""
    high: float
    """The upper end of the confidence interval."""
    confidence: float
    """The interval's confidence level, such as 0.95."""
    ips: float
    """The inverse propensity estimate, the mean of weight · rating.

    It is unbiased, but varies more than `value`.
    """
    effective_sample_size: float
    """Roughly how many of the policy's own samples the log is worth.

    It is `(Σ weight)² / Σ weight²`.
    """
    rows: int
    """The number of rows in the log."""
    mean_rating: float
    """The log's mean rating, which estimates the value of the policy that wrote it."""


def estimate_value(
    run: str | Path | Checkpoint,
    log: str | Path,
    *,
    temperature: float = 0.8,
    confidence: float = 0.95,
    columns: str | None = None,
) -> ValueEstimate:
    """Estimate a model's mean rating from a log of another policy's rated translations.

    Args:
        run: A `Checkpoint`, or anything that `Checkpoint.load` opens.
        log: The log's file. Each row needs the `log_prob` with which its translation was sampled.
            A log that the model was trained on is refused.
        temperature: The temperature at which the model would sample. 0 is greedy decoding.
        confidence: The level of the confidence interval.
        columns: The log's columns where several could be meant, as in `translation=mt`.
    """
    require(0 <= temperature < math.inf, f"temperature must be 0 or more, got {temperature}.")
    require(0 < confidence < 1, f"confidence must be between 0 and 1, got {confidence}.")
    checkpoint = run if isinstance(run, Checkpoint) else Checkpoint.load(run)
    require(
        checkpoint.log_linear is None,
        "Tuned feature weights rank translations and give no probabilities, so a log cannot "
        "estimate them. Estimate the run that was tuned.",
    )
    path = Path(log).expanduser()
    found = Log(path, columns)
    require(not found.is_paired, f"{path} holds preferences, and an estimate needs ratings.")
    samples = [each.sample for each in checkpoint.history if each.split == LOG_ROWS and each.sample]
    require(not found.overlaps(samples), _its_own_log(path))
    if not isinstance(run, Checkpoint):
        require_other_rows(run, path, columns)
    for number, (row,) in found.lines:
        require(not math.isnan(row.log_prob), no_log_prob(path, number, "The estimate"))
    rows = [row for _, (row,) in found.lines]
    own = [
        _log_probs(checkpoint, rows[i : i + _ROWS], temperature) for i in range(0, len(rows), _ROWS)
    ]
    log_weights = np.concatenate(own) - [row.log_prob for row in rows]
    weights = np.exp(log_weights.clip(max=_LARGEST_LOG_WEIGHT))
    require(bool(weights.max() ** 2), f"The policy would write none of the translations in {path}.")
    estimate = from_weights(weights, found.ratings.ravel(), confidence)
    if estimate.effective_sample_size < _FEW_EFFECTIVE_ROWS:
        warn(
            f"The effective sample size is only {estimate.effective_sample_size:.1f}, so the log "
            "says little about this policy."
        )
    return estimate


def require_other_rows(run: str | Path, log: Path, columns: str | None) -> None:
    """Compare a log with the run's own file. A history holds only a sample of its rows, if any."""
    path, log = Path(run).expanduser(), log.expanduser()
    folder = RunFolder(path.parent if path.is_file() else path)
    if folder.exists() and (digest := folder.description()["log_digest"]):
        require(digest != file_digest(log), _its_own_log(log))
        settings = folder.description()["settings"]
        if digest == file_digest(settings["log"]):
            trained_on = Log(Path(settings["log"]), settings["columns"])
            require(not Log(log, columns).overlaps([trained_on.hashes]), _its_own_log(log))


def _its_own_log(log: Path) -> str:
    return (
        f"The model was trained on rows of {log}, so the estimate would be too high. Give "
        "--log rows that were held out, as from `mtgym collect --split dev`."
    )


def from_weights(weights: Floats, ratings: Floats, confidence: float) -> ValueEstimate:
    """Empirical likelihood (Karampatziakis, Langford and Mineiro, 2020).

    It reweights the rows as little as it can, under the constraint that the weights' mean is 1.
    What the policy writes and the log never shows may have any rating within the log's range,
    which is where a normal interval goes wrong.
    """
    lowest, spread = ratings.min(), np.ptp(ratings) or 1.0
    unit = (ratings - lowest) / spread
    tilt, misfit = _maximise(lambda b: np.log1p(b * (weights - 1)).mean(), 0, 1)
    tilted = weights / (1 + tilt * (weights - 1))
    allowed = misfit + NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / (2 * len(weights))
    return ValueEstimate(
        value=float(tilted @ ratings / tilted.sum()),
        low=float(lowest + spread * _least_value(weights, unit, allowed)),
        high=float(lowest + spread * (1 - _least_value(weights, 1 - unit, allowed))),
        confidence=confidence,
        ips=float((weights * ratings).mean()),
        effective_sample_size=float(weights.sum() ** 2 / np.square(weights).sum()),
        rows=len(weights),
        mean_rating=float(ratings.mean()),
    )


def _least_value(weights: Floats, rewards: Floats, allowed: float) -> float:
    """min Σ qᵢwᵢrᵢ where Σ qᵢ ≤ 1, Σ qᵢwᵢ ≤ 1 and −mean log(n qᵢ) ≤ allowed, by its dual:

    max over β, γ ≥ 0 of exp(mean log(γ + β wᵢ + wᵢrᵢ) − allowed) − β − γ
    """

    def best_over_gamma(log_beta: float) -> float:
        beta = math.exp(log_beta)
        paid = weights * (beta + rewards)

        def dual(log_gamma: float) -> float:
            gamma = math.exp(log_gamma)
            return math.exp(np.log(gamma + paid).mean() - allowed) - beta - gamma

        return _maximise(dual, -16, 10)[1]

    return max(_maximise(best_over_gamma, -16, 10)[1], 0.0)


def _maximise(function: Callable[[float], float], low: float, high: float) -> tuple[float, float]:
    """Where a function with one peak is highest, and its height there."""
    from scipy.optimize import minimize_scalar  # slow to import

    found = minimize_scalar(lambda x: -function(x), bounds=(low, high), options={"xatol": 1e-6})
    return found.x, -found.fun


@torch.no_grad()
def _log_probs(checkpoint: Checkpoint, rows: list[LogRow], temperature: float) -> Floats:
    """Return each translation's log-probability, or −inf if the policy cannot write it."""
    decoder, tokenizer = checkpoint.decoder, checkpoint.decoder.tokenizer
    ids = [tokenizer.encode_source(row.source) for row in rows]
    caps = [checkpoint.cap(len(each)) for each in ids]
    actions, have_ids = zip(*(actions_of(tokenizer, row) for row in rows), strict=True)
    targets = [each[:cap] for each, cap in zip(actions, caps, strict=True)]
    sources = Sequences.from_lists(ids, decoder.device)
    if temperature:
        scored = decoder.score(sources, Sequences.from_lists(targets, decoder.device))
        any_end = [not each for each in have_ids]
        steps = text_log_probs(scored.at_temperature(temperature), tokenizer, any_end)
        log_probs, written = steps.sum(dim=1).tolist(), targets
    else:
        written = greedy(decoder, sources, torch.tensor(caps, device=decoder.device)).tolist()
        pairs = zip(written, targets, have_ids, strict=True)
        log_probs = [-math.inf if has_ids and a != b else 0.0 for a, b, has_ids in pairs]
    writable = [
        tokenizer.decode(y) == row.translation for y, row in zip(written, rows, strict=True)
    ]
    return np.where(writable, log_probs, -np.inf)
