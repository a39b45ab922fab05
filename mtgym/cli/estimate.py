"""`mtgym estimate`."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from mtgym.cli import parse
from mtgym.cli.model_options import ModelOptions
from mtgym.data import printable
from mtgym.training import estimate_value
from mtgym.training.offline.logged_feedback import columns_taken
from mtgym.training.offline.value_estimate import require_other_rows


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Estimate a model's mean rating from a log of another policy's rated translations.

    This is off-policy evaluation by importance weighting. It prints the estimate, a confidence
    interval and the effective sample size.
    """

    log: Path
    """A JSON Lines or CSV file of translations, each with its rating and its log-probability under
    the policy that sampled it, as `mtgym collect` writes."""
    columns: str | None = None
    """The log's columns where several could be meant, as in translation=prediction."""
    temperature: float = 0.8
    """The policy to evaluate samples from softmax(logits / temperature). 0 is greedy decoding."""
    confidence: float = 0.95
    """The confidence level of the interval, between 0 and 1."""
    json: bool = False
    """Print the result as one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "estimate", arguments)
    print(printable(columns_taken(options.log, options.columns)), file=sys.stderr)
    require_other_rows(options.run, options.log, options.columns)
    found = estimate_value(
        options.load(options.pair).checkpoint,
        options.log,
        temperature=options.temperature,
        confidence=options.confidence,
        columns=options.columns,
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
