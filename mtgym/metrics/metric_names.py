"""From what a user writes for a metric to a metric object."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mtgym.errors import require, unknown_name
from mtgym.expressions import Term, create, only_term, parse
from mtgym.metrics.base import Metric
from mtgym.metrics.bleu import Bleu
from mtgym.metrics.chrf import Chrf
from mtgym.metrics.gleu import Gleu
from mtgym.metrics.mean import MeanMetric, RewardMean, one_by_one
from mtgym.metrics.ter import Ter
from mtgym.plugins import installed, load_installed, load_object

MetricLike = str | Metric | Callable[..., Any]

_GROUP = "mtgym.metrics"
BUILT_IN_METRICS: dict[str, Callable[..., Metric]] = {
    "bleu": Bleu,
    "chrf": Chrf,
    "chrf++": partial(Chrf, word_order=2),
    "gleu": Gleu,
    "ter": Ter,
}


def metric_names() -> list[str]:
    return [*BUILT_IN_METRICS, *installed(_GROUP)]


def make_metric(metric: MetricLike, /, **defaults: Any) -> Metric:
    """Create a metric from text such as `chrf++`, `bleu(lowercase=true)` or `FILE.py:NAME`.

    The built-in names are `bleu`, `chrf`, `chrf++`, `gleu`, `ter`, and the neural metrics
    `similarity`, `scorer`, `learned` and `log-prob`.

    Args:
        metric: Such text, a `Metric`, a `Reward`, or a function
            `(source, hypothesis, references) -> float`. A reward or a function scores a corpus by
            its mean over the sentences.
        **defaults: Options such as `device`, used if the metric has them and the text does not set
            them.
    """
    if isinstance(metric, str):
        terms = parse(metric, "metric", metric_names())
        return metric_from_term(only_term(terms, metric, "metric"), defaults)
    return _from_object(metric, Term(1.0, repr(metric)), defaults)


def make_metrics(
    metrics: Sequence[str] | Mapping[str, MetricLike], /, **defaults: Any
) -> dict[str, Metric]:
    """Each metric under its key, or under its name as written."""
    require(not isinstance(metrics, str), "Give a list of metrics, not one string.")
    named = metrics if isinstance(metrics, Mapping) else {text: text for text in metrics}
    return {name: make_metric(metric, **defaults) for name, metric in named.items()}


def metric_from_term(term: Term, defaults: Mapping[str, Any]) -> Metric:
    if term.file:
        return _from_object(load_object(term.file), term, defaults)
    if term.name in BUILT_IN_METRICS:
        return create(term, BUILT_IN_METRICS[term.name], defaults)
    if term.name in installed(_GROUP):
        return _from_object(load_installed(_GROUP, term.name), term, defaults)
    raise unknown_name("metric", term.name or term.label, [*metric_names(), "FILE.py:NAME"])


def _from_object(given: Any, term: Term, defaults: Mapping[str, Any]) -> Metric:
    if isinstance(given, type):
        given = create(term, given, defaults)
    else:
        term.require_no_arguments()
    if isinstance(given, Metric):
        return given
    higher_is_better = getattr(given, "higher_is_better", True)
    if hasattr(given, "preview"):  # a reward, which this folder lies below
        return RewardMean(given, higher_is_better=higher_is_better)
    require(callable(given), f"A metric is text, a function, a Metric or a Reward, not {given!r}.")
    return MeanMetric(partial(one_by_one, "metric", given), higher_is_better=higher_is_better)
