"""`mtgym score`."""

import sys
from dataclasses import dataclass

from tyro.conf import Positional

from mtgym.cli import parse, print_json
from mtgym.cli.scores import MetricOptions, print_score, print_scores
from mtgym.data import read_lines, read_references
from mtgym.data.lines import iterate_lines, require_same_length, warn_if_decomposed
from mtgym.metrics import Chrf, score_corpus
from mtgym.metrics.metric_names import make_metrics
from mtgym.scoring import segmentation_for


@dataclass(frozen=True)
class Options(MetricOptions):
    """Score a file of translations against references.

    By default it prints corpus BLEU, chrF and TER, as sacreBLEU computes them.
    """

    hyp: Positional[str]
    """The file of translations, one a line, or - for standard input."""
    ref: tuple[str, ...] = ()
    """A file of reference translations, one a line. Repeat the flag for more. A blank line is a
    missing reference."""
    pair: str | None = None
    """The language pair, as in en-zh. Its target language chooses how words are split. Without
    it, text that has no spaces is recognised by its script."""
    chrf_word_order: int = 0
    """The longest word n-grams that chrF counts. 0 is plain chrF, and 2 is chrF++."""
    metric: tuple[str, ...] = ()
    """A metric to compute instead of the default three, such as bleu, chrf++, gleu or FILE.py:NAME.
    Repeat the flag for more."""
    source: str | None = None
    """The file of source sentences, one a line, for a --metric that needs them."""


def run(arguments: list[str]) -> None:
    options = parse(Options, "score", arguments)
    if options.hyp == "-":
        name = "standard input"
        hypotheses = list(iterate_lines(sys.stdin.buffer, name))
    else:
        name, hypotheses = options.hyp, read_lines(options.hyp)
    warn_if_decomposed(name, hypotheses)
    bleu, chrf = options.bleu(), Chrf(word_order=options.chrf_word_order)
    metrics = make_metrics(
        {text: {"bleu": bleu, "chrf": chrf}.get(text, text) for text in options.metric}
    )
    references: list[tuple[str, ...]] = [()] * len(hypotheses)
    if options.ref or not metrics or any(each.needs_references for each in metrics.values()):
        references = read_references(options.ref, aligned_with=(name, hypotheses))
    target_text = references if any(references) else [(text,) for text in hypotheses]
    segmentation = segmentation_for(options.pair, options.tokenize).fitted(target_text)
    metrics = {text: metric.adapted(segmentation) for text, metric in metrics.items()}
    if not metrics:
        scores = score_corpus(hypotheses, references, bleu=bleu.adapted(segmentation), chrf=chrf)
        print_scores(scores, as_json=options.json)
        return
    sources = None
    if options.source is not None:
        sources = read_lines(options.source)
        require_same_length((options.source, sources), (name, hypotheses))
    chosen = {
        text: metric.corpus_score(hypotheses, references, sources=sources)
        for text, metric in metrics.items()
    }
    signatures = {text: metric.signature(references) for text, metric in metrics.items()}
    if options.json:
        print_json(chosen | {"sentences": len(hypotheses), "signatures": signatures})
        return
    for text, score in chosen.items():
        print_score(text, score, signatures[text])
