"""`mtgym evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from mtgym.cli import parse
from mtgym.cli.model_options import DecodeOptions
from mtgym.cli.scores import MetricOptions, print_scores
from mtgym.problems.outcomes import SIMULTANEOUS, gain_over_wait_k, write_simuleval
from mtgym.search.translator import count_cut, warn_of_cut
from mtgym.training import evaluate
from mtgym.training.evaluation import pair_for, task_for
from mtgym.training.played_split import problem_of


@dataclass(frozen=True)
class Options(MetricOptions, DecodeOptions):
    """Translate every sentence of a split once, and print corpus BLEU, chrF and TER."""

    task: str | None = None
    """The task to evaluate on, as a name or a folder. By default the run's own."""
    split: str = "test"
    """The split to translate, such as dev or test."""
    metric: tuple[str, ...] = ()
    """An extra metric to print, such as chrf++, gleu or FILE.py:NAME. Repeat the flag for more."""
    env: str | None = None
    """The environment to play in, as an id or FILE.py:FUNCTION. By default the run's own."""
    env_option: tuple[str, ...] = ()
    """An argument of the environment to change, as NAME=VALUE. Repeat the flag for more."""
    wrapper: tuple[str, ...] = ()
    """A wrapper to play under, as FILE.py:FUNCTION. By default the run's own, if they change the
    source. Repeat the flag for more."""
    simuleval: Path | None = None
    """For mtgym/Simultaneous-v0, a folder in which to write SimulEval's instances.log."""
    reward: str | None = None
    """The reward to give an environment of your own. By default the run's."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    translator = options.load(pair_for(options.run, options.task, options.pair))
    same = ("task", "pair", "split", "decode", "beam", "env", "env_option", "wrapper", "reward")
    given = {name: getattr(options, name) for name in same}
    result = evaluate(translator, bleu=options.bleu(), metrics=options.metric, **given)
    if options.simuleval:
        write_simuleval(result, options.simuleval)
    checkpoint, statistics = translator.checkpoint, dict(result.statistics)
    if problem := problem_of(checkpoint, options.env, options.env_option, options.wrapper):
        if problem.env == SIMULTANEOUS:
            statistics["over_wait_k"] = gain_over_wait_k(
                result,
                bleu=options.bleu(),
                task=task_for(checkpoint, options.task, options.pair),
                split=options.split,
                **{"bleu_tokenize": checkpoint.bleu_tokenize} | problem.options,
            )
        print_scores(result.scores, as_json=options.json, statistics=statistics)
        return
    cut = count_cut(result.hypotheses)
    warn_of_cut(cut, len(result.hypotheses))
    print_scores(result.scores, as_json=options.json, cut=cut)
