"""`mtgym evaluate`."""

from dataclasses import dataclass

from mtgym.cli import parse
from mtgym.cli.display import print_scores
from mtgym.cli.metric_options import MetricOptions
from mtgym.cli.model_options import ModelOptions
from mtgym.training import evaluate
from mtgym.training.evaluation import pair_for


@dataclass(frozen=True)
class Options(MetricOptions, ModelOptions):
    """Translate every sentence of a split once, and print corpus BLEU, chrF and TER."""

    task: str | None = None
    """A task's name or folder. By default the run's own."""
    split: str = "test"
    """The split to translate."""
    beam: int | None = None
    """The beam's width. Without it, a tuned run uses its own and any other is greedy."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    result = evaluate(
        options.load(pair_for(options.run, options.task, options.pair)),
        task=options.task,
        pair=options.pair,
        split=options.split,
        beam=options.beam,
        bleu=options.bleu(),
    )
    print_scores(result.scores, as_json=options.json)
