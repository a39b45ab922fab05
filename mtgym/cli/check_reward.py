"""`mtgym check-reward`."""

import sys
import textwrap
from dataclasses import dataclass
from typing import Any

from mtgym.checks.reward import check_reward
from mtgym.cli import parse
from mtgym.cli.display import print_json, print_table
from mtgym.data import Dataset, printable
from mtgym.data.tasks import DEFAULT_TASK

_EXAMPLE_WIDTH = 32
_CHANGED_OPTIMUM = (
    "  for {source!r} the reward prefers {best_by_reward!r}, but nothing is paid more than "
    "{best_by_total!r}, whose reward is {reward_lost:.3g} lower."
)


@dataclass(frozen=True)
class Options:
    """Test a reward and its shaping for loopholes before training on them.

    It shows what degenerate policies earn, such as writing nothing or copying the source. It also
    checks whether shaping and wrappers change the optimal policy, on the task `tiny`, whose
    translations can all be listed.
    """

    reward: str = "bleu"
    """The reward: a name such as bleu or chrf, a weighted sum such as "chrf - 0.5*repetition", or
    your own FILE.py:FUNCTION."""
    shaping: str | None = None
    """Per-token reward shaping: potential, potential(REWARD), bonus(FILE.py:FUNCTION), or a
    weighted sum of these. By default the reward comes only at the end of an episode."""
    wrapper: tuple[str, ...] = ()
    """A function, as FILE.py:FUNCTION, that takes the vector environment and returns it wrapped.
    Repeat the flag for more."""
    task: str = DEFAULT_TASK
    """The task whose training sentences are used: tatoeba, multi30k, tanaka, grammar, tiny or a
    task folder."""
    pair: str | None = None
    """The language pair, source first, as in de-en. By default the task's."""
    tokenizer: str | None = None
    """How text is split into actions: words or subwords, optionally with a vocabulary size, as in
    subwords:8000. By default the task's."""
    max_length: int | None = None
    """The most tokens in a translation. By default as in `mtgym train`."""
    bleu_tokenize: str | None = None
    """sacreBLEU's tokenizer for the reward. By default the target language's."""
    strict: bool = False
    """Exit with status 1 if a degenerate policy earns as much as the reference or more than a
    flawed translation, if the optimal policy changes, or if some references cannot be written
    within the vocabulary and the length limit."""
    json: bool = False
    """Print the result as one JSON object."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "check-reward", arguments)
    data = ("task", "pair", "tokenizer", "max_length", "bleu_tokenize")
    dataset = Dataset(**{name: getattr(options, name) for name in data})
    findings = list(check_reward(dataset, options.reward, options.shaping, options.wrapper))
    figures = {name: value for each in findings for name, value in each.figures.items()}
    if options.json:
        print_json(figures)
    else:
        _show(figures, [each.message for each in findings if each.message])
    if options.strict and not all(each.passed for each in findings):
        sys.exit(1)


def _show(figures: dict[str, Any], messages: list[str]) -> None:
    rows = [
        [
            each["policy"],
            f"{each['reward']:.3f}",
            f"{each['total']:.3f}",
            f"{each['matches_reference']:.0%}",
            textwrap.shorten(each["example"], _EXAMPLE_WIDTH, placeholder="…"),
        ]
        for each in figures["earnings"]
    ]
    title = f"Means over {figures['sentences']} training sentences"
    print_table(["policy", "reward", "total paid", "≥ reference", "example"], rows, title)
    for line in (*messages, *map(_CHANGED_OPTIMUM.format_map, figures["changed_optima"])):
        print(printable(line))
