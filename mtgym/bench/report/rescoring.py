"""Ranking by another metric, which scores the stored translations if the results lack it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mtgym.bench.plan.config import parse_config
from mtgym.bench.plan.environments import task_of
from mtgym.bench.plan.scoring import test_set
from mtgym.bench.results import MetricResults, Results, TaskResults, TestResults
from mtgym.bench.results.merging import CONFIG_SEPARATOR
from mtgym.bench.results.significance import contributions
from mtgym.data import Corpus
from mtgym.errors import MtgymError, require
from mtgym.metrics import Metric, make_metric
from mtgym.metrics.base import FloatArray
from mtgym.scoring import segmentation_for


@dataclass(frozen=True, kw_only=True)
class _Rescored(MetricResults):
    """A new metric's additive statistics, which are read as each sentence's contribution."""

    metric: Metric

    def of(self, indices: Iterable[int]) -> FloatArray:
        return contributions(self.metric, super().of(indices))[:, None]


def ranked_by(results: Results, name: str) -> Results:
    """Return the results with every task ranked by this metric."""

    def with_metric(task: TaskResults, test: TestResults) -> TestResults:
        if name in test.metrics:
            return test
        require(test.texts is not None, f"{task.label} keeps no translations to score with {name}.")
        corpus, pair = _corpus(results, task, test)
        (tokenize,) = re.findall(r"tok:(\w\w-mecab|[^|]+)", test.metrics["bleu"].signature)
        metric = make_metric(name).adapted(segmentation_for(pair, tokenize))
        places = [place for place, texts in enumerate(test.texts) for _ in texts]
        sources = [corpus.sources[place] for place in places]
        references = [corpus.references[place] for place in places]
        written = [text for texts in test.texts for text in texts]
        rows = iter(metric.statistics(written, references, sources=sources).tolist())
        added = _Rescored(
            signature=metric.signature(corpus.references),
            higher_is_better=metric.higher_is_better,
            variants=[[next(rows) for _ in texts] for texts in test.texts],
            metric=metric,
        )
        return replace(test, metrics=test.metrics | {name: added})

    tasks = (
        replace(t, ranked_by=name, tests={k: with_metric(t, test) for k, test in t.tests.items()})
        for t in results.tasks
    )
    return replace(results, tasks=tuple(tasks))


def _corpus(results: Results, task: TaskResults, test: TestResults) -> tuple[Corpus, str | None]:
    """Find a test set's text and language pair through the configuration, by the text's hash."""
    configs = map(parse_config, results.config.split(CONFIG_SEPARATOR))
    for entry in (each for c in configs for each in c.tasks if each.label in ("", task.label)):
        own = task_of(entry)
        for corpus in (test_set(each, own).corpus for each in entry.tests):
            if corpus.digest == test.digest:
                return corpus, own.pair
    raise MtgymError(f"The test set of {task.label} has changed since these results were made.")
