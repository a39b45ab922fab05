"""Tune feature weights on any system's n-best list."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mtgym import require
from mtgym.cli import parse, print_json, print_table
from mtgym.data import read_references
from mtgym.metrics import make_metric
from mtgym.rewards import MetricReward, segmentation_for
from mtgym_baselines.mert.line_search import maximize
from mtgym_baselines.mert.nbest_file import decoder_weights, pool_of, read_nbest
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.plot import plot_sweep
from mtgym_baselines.mert.sweep import sweep

_TITLES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}


@dataclass(frozen=True)
class Options:
    """Tune feature weights on a Moses n-best list by minimum error rate training.

    It prints the weights under which the top-ranked translations have the best corpus score. The
    list may come from any system. To tune an mtgym model, use `mtgym train mert`.
    """

    nbest: Path
    """The n-best list in Moses format, plain or .gz, with at most 2,000,000 hypotheses and 200
    features."""
    ref: tuple[str, ...] = ()
    """A file of reference translations, one a line. At least one is needed; repeat the flag for
    more. A blank line is a missing reference."""
    metric: Literal["bleu", "chrf", "ter"] = "bleu"
    """The corpus score to optimise."""
    pair: str | None = None
    """The language pair, as in en-zh. Its target language chooses BLEU's tokenizer."""
    tokenize: str | None = None
    """sacreBLEU's tokenizer for BLEU. Use none for text that is already tokenised. By default the
    target language's, or 13a."""
    lowercase: bool = False
    """Ignore case in BLEU and chrF. TER always does."""
    restarts: int = 20
    """Random starting points for the search, besides the weights that best reproduce the list's
    total scores."""
    seed: int = 0
    """Seed of the search. The same seed gives the same weights."""
    json: bool = False
    """Print the result as one JSON object."""
    plot: Path | None = None
    """Plot the corpus score along the last search direction to this .png, .svg or .pdf file."""

    def __post_init__(self) -> None:
        require(self.restarts >= 0, f"restarts must be 0 or more, got {self.restarts}.")
        require(self.seed >= 0, f"seed must be 0 or more, got {self.seed}.")
        require(
            self.tokenize in (None, "13a") or self.metric == "bleu",
            f"--tokenize belongs to BLEU, and {self.metric} has its own rules.",
        )
        if path := self.plot:
            is_picture = path.suffix.lower() in (".png", ".svg", ".pdf")
            require(is_picture, f"The plot's name must end with .png, .svg or .pdf, got {path}.")
            require(path.parent.is_dir(), f"Cannot write {path}: there is no folder {path.parent}.")


def run(arguments: list[str]) -> None:
    options = parse(Options, "mert", arguments)
    references = read_references(options.ref)
    segmentation = segmentation_for(options.pair, options.tokenize).fitted(references)
    metric = make_metric(options.metric, lowercase=options.lowercase).adapted(segmentation)
    objective, title = Objective(MetricReward(metric)), _TITLES[options.metric]
    nbest = read_nbest(options.nbest, len(references))
    pool = pool_of(nbest, references, objective)
    rng = np.random.default_rng(options.seed)
    best = maximize(pool, objective, decoder_weights(nbest), rng, restarts=options.restarts)

    tuned = float(metric.score(pool.rerank(best.weights)))
    first = float(metric.score(pool.statistics[pool.bounds[:-1]].sum(axis=0)))
    signature = metric.signature(references)
    if options.json:
        print_json(
            {
                options.metric: tuned,
                "weights": best.weights.tolist(),
                "features": nbest.names,
                f"first_entries_{options.metric}": first,
                "signature": signature,
                "sentences": len(references),
                "hypotheses": len(pool),
            }
        )
    else:
        # In full, since rounded weights may rank differently.
        rows = zip(nbest.names, map(repr, best.weights.tolist()), strict=True)
        print_table(["feature", "weight"], rows)
        print(f"{title} {tuned:.2f}  {signature}")
        print(
            f"{len(references):,} sentences, {len(pool):,} distinct hypotheses; "
            f"their first entries score {first:.2f}"
        )
    if options.plot:
        line = sweep(pool, objective, best.weights, best.direction)
        scores = 100 * (line.values if metric.higher_is_better else 1 - line.values)
        plot_sweep(line, scores, tuned, title, options.plot)
