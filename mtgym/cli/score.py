"""`mtgym score`."""

import sys
from dataclasses import dataclass

from tyro.conf import Positional

from mtgym.cli import parse
from mtgym.cli.display import print_scores
from mtgym.cli.metric_options import MetricOptions
from mtgym.data import read_lines, read_references
from mtgym.data.lines import iterate_lines, warn_if_decomposed
from mtgym.metrics import Chrf, score_corpus


@dataclass(frozen=True)
class Options(MetricOptions):
    """Print corpus BLEU, chrF and TER, as sacreBLEU computes them."""

    hyp: Positional[str]
    """The translations, one a line, or - for standard input."""
    ref: tuple[str, ...] = ()
    """A file of references. Repeat the flag for more; a blank line is a missing reference."""
    chrf_word_order: int = 0
    """2 gives chrF++."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "score", arguments)
    if options.hyp == "-":
        name = "standard input"
        hypotheses = list(iterate_lines(sys.stdin.buffer, name))
    else:
        name, hypotheses = options.hyp, read_lines(options.hyp)
    warn_if_decomposed(name, hypotheses)
    references = read_references(options.ref, aligned_with=(name, hypotheses))
    chrf = Chrf(word_order=options.chrf_word_order)
    scores = score_corpus(hypotheses, references, bleu=options.bleu(), chrf=chrf)
    print_scores(scores, as_json=options.json)
