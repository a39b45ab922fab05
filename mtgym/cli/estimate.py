"""`mtgym estimate`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from mtgym.cli import parse
from mtgym.cli.model_options import ModelOptions
from mtgym.training import estimate_value


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Estimate how a run's translations would be rated, from a log of another policy's."""

    log: Path
    """Rated samples with their log-probabilities, as JSON Lines or CSV."""
    temperature: float = 0.8
    """The policy samples from softmax(logits / temperature). 0 is greedy decoding."""
    confidence: float = 0.95
    """How often the interval covers the true value."""
    json: bool = False
    """Print one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "estimate", arguments)
    found = estimate_value(
        options.load(options.pair).checkpoint,
        options.log,
        temperature=options.temperature,
        confidence=options.confidence,
    )
    if options.json:
        print(json.dumps(asdict(found)))
        return
    print(
        f"value                  {found.value:.4g}\n"
        f"{f'{found.confidence * 100:g}% interval':<23}{found.low:.4g} to {found.high:.4g}\n"
        f"effective sample size  {found.effective_sample_size:,.0f} of {found.rows:,} rows\n"
        f"the log's mean rating  {found.mean_rating:.4g}"
    )
