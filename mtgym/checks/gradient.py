"""Measuring a policy-gradient estimator against the exact gradient on `tiny`."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from mtgym.checks.check_result import Finding
from mtgym.data import Dataset, Tokenizer
from mtgym.models import Checkpoint, Sequences, TableDecoder
from mtgym.training import Context, Method, RunSettings, load_method
from mtgym.training.budget import Spent
from mtgym.training.run_state import RunState

CONFIDENCE = 0.999
_EPISODES = 50_000
_FEWEST_UPDATES, _MOST_UPDATES = 40, 1000
_NOISIEST = 4  # well beyond the error of a variance that is measured on 40 updates
_BASELINES = ("none", "average", "leave-one-out", "greedy", "learned")
_REGULARISERS = ("entropy", "kl", "likelihood_mix")


@dataclass(frozen=True)
class Interval:
    low: float
    mean: float
    high: float

    @classmethod
    def of_mean(cls, samples: Tensor) -> "Interval":
        mean, error = samples.mean().item(), samples.std().item() / math.sqrt(len(samples))
        half = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(samples) - 1)) * error
        return cls(mean - half, mean, mean + half)

    @property
    def holds_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def __str__(self) -> str:
        return f"{self.mean:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


def table_checkpoint(*, spread: float, seed: int = 0) -> Checkpoint:
    """A table for `tiny` with random logits of this deviation."""
    dataset = Dataset("tiny")
    assert dataset.max_length is not None
    decoder = TableDecoder(dataset.tokenizer, dataset.source_ids, dataset.max_length)
    decoder.table.data.normal_(0, 1, generator=torch.Generator().manual_seed(seed)).mul_(spread)
    return Checkpoint(decoder, "tiny", dataset.task.pair, dataset.max_length)


def all_episodes(tokenizer: Tokenizer, cap: int) -> list[list[int]]:
    """List every episode. Each stops at the end token or the cap, and takes no masked action."""
    end = tokenizer.eos_id
    words = [a for a in np.flatnonzero(tokenizer.action_mask()).tolist() if a != end]
    return [[*start, end][:cap] for n in range(cap + 1) for start in product(words, repeat=n)]


def check_gradient(method: Method, settings: RunSettings) -> list[Finding]:
    """Bias and variance of one update's gradient, with the regularisers turned off."""
    off: dict[str, Any] = dict.fromkeys(method.settings().keys() & _REGULARISERS, 0)
    method = replace(method, accumulate=1, **off)
    samples, temperature = getattr(method, "samples", 1), getattr(method, "temperature", 1.0)
    updates = int(np.clip(_EPISODES / method.batch_size / samples, _FEWEST_UPDATES, _MOST_UPDATES))
    exact = _exact_gradient(method, temperature, settings)
    estimates = _estimates(method, updates, settings)
    if len(estimates) < _FEWEST_UPDATES // 2:
        return [Finding("bias", False, "Its updates send the decoder no gradient.")]

    variances = {"this agent": estimates.var(dim=0).sum().item()}
    shared: dict[str, Any] = {"samples": samples, "temperature": temperature, "kl": 0.0}
    shared["batch_size"] = method.batch_size
    for baseline in _BASELINES:
        if samples > 1 or baseline != "leave-one-out":
            shared["baseline"] = baseline
            rival = load_method("reinforce")(**shared)
            assert isinstance(rival, Method)
            variances[baseline] = (
                _estimates(rival, _FEWEST_UPDATES, settings).var(dim=0).sum().item()
            )
    relative = {name: value / exact.square().sum().item() for name, value in variances.items()}
    bias = _bias(method, estimates, exact)
    return [bias, _variance(relative, bias, f"{method.batch_size} sources x {samples} samples")]


def _variance(relative: dict[str, float], bias: Finding, size: str) -> Finding:
    """Fail an estimator that is far noisier than REINFORCE with no baseline at all."""
    # Scaling a gradient scales its noise too. Of the scales that fit, take the most lenient.
    scale = 1 + bias.figures["along"]["high"]
    passed = scale <= 0 or relative["this agent"] / scale**2 <= _NOISIEST * relative["none"]
    verdict = (
        ""
        if passed
        else f"It is over {_NOISIEST} times as noisy as using no baseline: check the baseline's "
        "sign and size. "
    )
    listed = ", ".join(f"{name} {value:.2f}" for name, value in relative.items())
    message = (
        f"{verdict}One update's variance over the squared exact gradient, beside the baselines of "
        f"reinforce at {size}: {listed}."
    )
    return Finding("variance", passed, message, relative, measured=scale > 0)


def _bias(method: Method, estimates: Tensor, exact: Tensor) -> Finding:
    """The mean error along the exact gradient and across it, as shares of its length."""
    direction = exact / exact.norm()
    errors = (estimates - exact) / exact.norm()
    along = Interval.of_mean(errors @ direction)
    # Half of the updates find the worst direction, and the other half measure it without bias.
    sideways = errors - torch.outer(errors @ direction, direction)
    worst = torch.nn.functional.normalize(sideways[::2].mean(dim=0), dim=0)
    across = Interval.of_mean(sideways[1::2] @ worst)

    # An inherited excuse would cover whatever mistake the subclass adds.
    excuse = getattr(method, "known_bias", None) if "known_bias" in vars(type(method)) else None
    measured = True
    if along.high < -1:
        passed, verdict = False, "The gradient points the wrong way: check the loss's sign."
    elif along.holds_zero and across.holds_zero and along.low < -1:
        measured = False
        passed, verdict = True, "Not measured: the noise could hide even a gradient of 0."
    elif along.holds_zero and across.holds_zero:
        passed, verdict = True, "No bias found against the exact gradient."
    elif excuse and along.low > -1:
        passed, verdict = True, f"The gradient is biased, as declared: {excuse}."
    else:
        passed = False
        verdict = (
            "The gradient is biased. Usual causes: a baseline that depends on the sample it is "
            "subtracted from, dividing by a length or a deviation, or a loss that is not the "
            "mean over episodes."
        )
    message = (
        f"{verdict} Bias along the exact gradient {along}, across it {across}; "
        f"{CONFIDENCE:.1%} intervals over {len(estimates)} updates."
    )
    return Finding(
        "bias", passed, message, {"along": vars(along), "across": vars(across)}, measured
    )


def _context(method: Method, settings: RunSettings) -> Context:
    """Return a context that stays half way through its budget, so that all updates are alike."""
    settings = replace(settings, steps=2)
    state = RunState(method, table_checkpoint(spread=0.7), Dataset("tiny"), settings)
    state.budget.set(Spent(steps=1))
    return state.context


def _exact_gradient(method: Method, temperature: float, settings: RunSettings) -> Tensor:
    """∇ of the mean over sources of Σ p(y) · total(y), over every hypothesis y."""
    context = _context(replace(method), settings)
    batch = context.batch(np.arange(len(context.dataset)))
    everything = all_episodes(context.tokenizer, int(batch.caps.max()))
    rollout = context.play(batch, Sequences.from_lists(everything * len(batch)))
    log_probs = context.predict(batch, rollout.sequences).at_temperature(temperature).log_probs
    expected = log_probs.sum(dim=1).exp() @ rollout.totals.flatten() / len(batch)
    (gradient,) = torch.autograd.grad(expected, list(context.decoder.parameters()))
    return gradient.flatten().double()


def _estimates(method: Method, updates: int, settings: RunSettings) -> Tensor:
    """(U, P) each update's first ascent direction. The decoder stays fixed; value heads learn."""
    method = replace(method, schedule="constant", lr_warmup=0.0, lr=max(method.lr, 0.01))
    context = _context(method, settings)
    seen: list[Tensor] = []

    def intercept(table: Tensor) -> None:
        assert table.grad is not None
        seen.append(-table.grad.flatten().double())
        table.grad = None

    (table,) = context.decoder.parameters()
    table.register_post_accumulate_grad_hook(intercept)
    estimates = []
    for _ in range(updates + _FEWEST_UPDATES // 2):
        # Independent draws of sources, so that the updates are independent too.
        sources = context.rng.integers(len(context.dataset), size=method.batch_size)
        method.update(context, [context.batch(sources)])
        estimates += seen[:1]
        seen.clear()
    settled = estimates[_FEWEST_UPDATES // 2 :]  # running means and value heads start cold
    return torch.stack(settled) if settled else torch.zeros(0)
