"""`mtgym check-reward`."""

import sys
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from mtgym.checks.reward import RewardCheck, check_reward
from mtgym.cli import parse
from mtgym.cli.display import print_json, print_table
from mtgym.data import printable
from mtgym.data.tasks import DEFAULT_TASK

_EXAMPLE_WIDTH = 32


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
    """The most tokens in a translation. By default twice the source's tokens plus 10."""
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
    result = check_reward(
        options.reward,
        options.shaping,
        options.wrapper,
        task=options.task,
        pair=options.pair,
        tokenizer=options.tokenizer,
        max_length=options.max_length,
        bleu_tokenize=options.bleu_tokenize,
    )
    if options.json:
        print_json(asdict(result))
    else:
        _show(result)
    if options.strict and result.has_findings:
        sys.exit(1)


def _show(result: RewardCheck) -> None:
    print_table(
        ["policy", "reward", "total paid", "≥ reference", "example"],
        [
            [
                each.policy,
                f"{each.reward:.3f}",
                f"{each.total:.3f}",
                f"{each.matches_reference:.0%}",
                textwrap.shorten(each.example, _EXAMPLE_WIDTH, placeholder="…"),
            ]
            for each in result.earnings
        ],
        f"Means over {result.sentences} training sentences",
    )
    for line in _verdicts(result):
        print(printable(line))


def _verdicts(result: RewardCheck) -> Iterator[str]:
    if result.references_over_cap or result.references_unspellable:
        yield (
            f"Out of reach: {100 * result.references_over_cap:.3g}% of the references exceed the "
            f"cap, and {100 * result.references_unspellable:.3g}% cannot be spelled."
        )
    if result.hackable_by:
        yield f"Hackable. Paid at least as much as the reference: {', '.join(result.hackable_by)}."
    else:
        yield "Every degenerate policy is paid less than the reference."
    if result.tempted_by:
        yield f"Tempting. Paid more than a flawed translation: {', '.join(result.tempted_by)}."

    if result.keeps_total:
        yield "The total is kept: every episode's steps add up to its reward."
    else:
        yield f"The total is changed: it differs from the reward by up to {result.largest_gap:.3g}."

    if result.tiny_error:
        yield f"The optimal policy could not be checked on tiny. {result.tiny_error}"
    elif result.keeps_optimal_policy and result.hackable_by:
        yield "The sentences of tiny are too short to show the hack: its optimal policy is kept."
    elif result.keeps_optimal_policy:
        yield "On tiny, the optimal policy is kept: the best-paid episodes have the best reward."
    else:
        yield "On tiny, the optimal policy is changed:"
    for each in result.changed_optima:
        yield (
            f"  for {each.source!r} the reward prefers {each.best_by_reward!r}, but nothing is "
            f"paid more than {each.best_by_total!r}, whose reward is {each.reward_lost:.3g} lower."
        )
