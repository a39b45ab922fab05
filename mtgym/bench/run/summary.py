"""What a benchmark keeps of a run's training: its costs, its dev curve and its warnings."""

import statistics
from dataclasses import replace
from typing import Any

import torch

from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.scoring import Spelled
from mtgym.bench.results import OWN_DECODING
from mtgym.bench.run.playing import Outcome
from mtgym.data import Corpus
from mtgym.metrics import Metric, make_metric
from mtgym.models import Checkpoint
from mtgym.rewards import make_reward
from mtgym.scoring import segmentation_for
from mtgym.search import Translator, greedy

SPENT = ("steps", "episodes", "reward_calls", "seconds")
_ENTROPY_SENTENCES = 200


def summarise(
    job: Job, records: list[dict[str, Any]], translators: dict[str, Translator], dev: list[str]
) -> dict[str, Any]:
    """Summarise a run from the records of `metrics.jsonl`, and its `last` and `best` models.

    A policy that plays or decodes by itself has no translators.
    """
    evaluated = [record for record in records if "dev_bleu" in record]
    numbers = (n for each in evaluated for n, v in each.items() if isinstance(v, int | float))
    own: str | None = OWN_DECODING
    if last := translators.get("last"):
        own = str(last.decoding) if last.checkpoint.beam else None
    return {
        "seed": job.settings.seed,
        **{name: records[-1][name] for name in SPENT},
        "curve": {n: [e.get(n) for e in evaluated] for n in numbers if n != "episodes_per_second"},
        "logged": _logged_means(records),
        "entropy": {name: _entropy(each, dev) for name, each in translators.items()},
        "warnings": [record["warning"] for record in records if "warning" in record],
        "own_decoding": own,
    }


def dev_scores(job: Job, dev: Corpus, outcome: Outcome) -> dict[str, float]:
    """Return a script's or a warm start's dev scores, under the names that the trainer logs."""
    settings, written, paid = job.settings, outcome.hypotheses, outcome.reward
    scores = {
        each.label: metric_of(job, each).corpus_score(written, dev.references, sources=dev.sources)
        for each in job.scoring.metrics
        if each.label in ("bleu", job.select_by, *settings.metric)
    }
    if paid is None and job.select_by == "reward" and job.method:
        reward = make_reward(settings.reward, {"device": settings.device})
        reward.adapt_to(segmentation_for(settings.pair, settings.bleu_tokenize))
        paid = float(reward.preview(dev.sources, written, dev.references).scores.mean())
    scores |= {} if paid is None else {"reward": paid}
    scores |= {f"statistics/{name}": mean for name, mean in outcome.statistics.items()}
    return {f"dev_{name}": score for name, score in scores.items()}


def metric_of(job: Job, metric: Spelled) -> Metric:
    segmentation = segmentation_for(job.settings.pair, job.settings.bleu_tokenize)
    return make_metric(metric.label, device=job.settings.device).adapted(segmentation)


def untrained_start(job: Job) -> Checkpoint:
    """The warm start as a run begins with it."""
    settings = job.settings
    start = Checkpoint.load(
        str(settings.init), device=settings.device, decoder_class=settings.decoder_class
    )
    names = ("task", "pair", "max_length", "bleu_tokenize")
    shared: dict[str, Any] = {name: getattr(settings, name) for name in names}
    return replace(start, training=None, log_linear=None, beam=None, **shared)


def _logged_means(records: list[dict[str, Any]]) -> dict[str, float]:
    """What the method logged, averaged over its updates."""
    values: dict[str, list[float]] = {}
    for record in records:
        for name, value in record.items():
            is_trainers = name in (*SPENT, "progress", "episodes_per_second")
            if isinstance(value, float) and not is_trainers and not name.startswith("dev_"):
                values.setdefault(name, []).append(value)
    return {name: statistics.fmean(each) for name, each in values.items()}


@torch.no_grad()
def _entropy(translator: Translator, sources: list[str]) -> float:
    """Return the mean entropy along the greedy output, in nats a token at temperature 1."""
    decoder, total, tokens = translator.checkpoint.decoder.eval(), 0.0, 0
    spread = sources[:: -(-len(sources) // _ENTROPY_SENTENCES)]
    for _, batch, caps in translator.batches(spread, 1):
        written = greedy(decoder, batch, caps)
        total += decoder.score(batch, written).entropy().sum().item()
        tokens += int(written.lengths.sum())
    return total / max(tokens, 1)
