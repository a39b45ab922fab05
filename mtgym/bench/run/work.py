"""What a worker does with a job: train it, summarise it, and translate and score its tests."""

import contextlib
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from mtgym.bench.plan.jobs import MOVABLE, Job, JsonFile, LogJob, MethodJob, ScriptJob
from mtgym.bench.plan.scoring import TestSet
from mtgym.bench.plan.upgrade import was_finished
from mtgym.bench.results import CHECKPOINTS, CORE_METRICS, OWN_DECODING
from mtgym.bench.results.significance import contributions
from mtgym.bench.run.playing import Outcome, play_model, play_untrained, stored
from mtgym.bench.run.scripts.script_run import run_script, seed_globally
from mtgym.bench.run.summary import SPENT, dev_scores, metric_of, summarise, untrained_start
from mtgym.data import Corpus, load_task
from mtgym.errors import MtgymWarning
from mtgym.metrics import Metric
from mtgym.models.decoder_classes import load_decoder_class
from mtgym.search import Translator
from mtgym.training import RunFolder, collect, load_method, train

Report = Callable[[dict[str, Any]], None]


def execute(job: Job, report: Report) -> None:
    """Do what is left of a job. `report` gets each record, and warnings as `{"notice": text}`."""
    job.require_unchanged()
    with contextlib.chdir(job.home), warnings.catch_warnings():
        warnings.simplefilter("always", MtgymWarning)
        warnings.showwarning = lambda message, *_, **__: report({"notice": str(message)})
        seed_globally(job.settings.seed)  # or forked workers would all draw alike
        if job.settings.decoder_class:  # once it is defined, its checkpoints open
            load_decoder_class(job.settings.decoder_class)
        models = _Models(job)
        if not job.is_trained():
            _train(job, models, report)
        if job.is_scored:
            _score(job, models)


class _Models:
    """A job's `last` and `best` models, which are opened when first needed."""

    def __init__(self, job: Job) -> None:
        self._job, self._open = job, cache(partial(_translator, job))
        self.task = load_task(str(job.settings.task), job.settings.pair)

    def translators(self) -> dict[str, Translator]:
        """Return both models by name, or nothing if they are scored by playing."""
        plays = self._job.settings.env or self._open("last").checkpoint.problem
        return {} if plays else {name: self._open(name) for name in CHECKPOINTS}

    def outcome(self, checkpoint: str, test: TestSet, decoding: str) -> Outcome:
        job = self._job
        if decoding != OWN_DECODING:
            return Outcome(self._open(checkpoint).translate(test.corpus.sources, decode=decoding))
        if isinstance(job, MethodJob):
            return play_model(job, self._open(checkpoint).checkpoint, *test.place(self.task))
        return play_untrained(job, *test.place(self.task))


def relocate(run: RunFolder, job: Job) -> None:
    """Point a run's description at this job's paths, where the same files now lie."""
    if run.exists():
        description = run.description()
        paths = {name: getattr(job.settings, name) for name in MOVABLE}
        run.move_task(paths["task"])
        run.describe(description | {"settings": description["settings"] | paths})


def _train(job: Job, models: _Models, report: Report) -> None:
    if isinstance(job, LogJob):
        collect(job.log, job.settings, **job.method_settings)
        return
    if isinstance(job, ScriptJob):
        run_script(job, models.task, report)
        return
    dev = TestSet("dev", models.task.split("dev"), "dev", None)
    if isinstance(job, MethodJob):
        run = RunFolder(job.folder)
        if not was_finished(run.path):
            relocate(run, job)
            method = load_method(str(job.method))(**job.method_settings)
            train(method, run.path, job.settings, resume=True, on_step=report)
        records = run.metrics()
    else:
        outcome = models.outcome("last", dev, OWN_DECODING if job.settings.env else "greedy")
        records = [dict.fromkeys(SPENT, 0) | dev_scores(job, dev.corpus, outcome)]
    job.summary.write(summarise(job, records, models.translators(), dev.corpus.sources))


def _score(job: Job, models: _Models) -> None:
    scoring = job.scoring
    metrics = {each: metric_of(job, each) for each in scoring.metrics}
    dev = job.summary.read()["curve"].get(f"dev_{job.select_by}", [0])  # a start is unpaid
    last_is_best = dev[-1] == (max if scoring.selects_highest else min)(dev)
    for test in scoring.tests:
        for decoding in job.decodings():
            if not (translations := job.translations(test, decoding)).path.exists():
                last = models.outcome("last", test, decoding.label)
                best = last if last_is_best else models.outcome("best", test, decoding.label)
                translations.write(stored(last, best))
            for each, metric in metrics.items():
                if not (file := job.statistics(test, decoding, each)).path.exists():
                    is_core = each.label in CORE_METRICS
                    file.write(_statistics(metric, translations, test.corpus, is_core))


def _statistics(
    metric: Metric, translations: JsonFile, test: Corpus, is_core: bool
) -> dict[str, Any]:
    about = {
        "signature": metric.signature(test.references),
        "higher_is_better": bool(metric.higher_is_better),
    }

    @cache  # the best checkpoint is often the last
    def rows(hypotheses: tuple[str, ...]) -> list[list[float]]:
        found = metric.statistics(hypotheses, test.references, sources=test.sources)
        return (found if is_core else contributions(metric, found).round(9)[:, None]).tolist()

    written = translations.read()
    return {"about": about, **{name: rows(tuple(written[name])) for name in CHECKPOINTS}}


def _translator(job: Job, checkpoint: str) -> Translator:
    if not isinstance(job, MethodJob):
        return Translator(untrained_start(job))
    features = load_method(str(job.method))(**job.method_settings).decoding_features
    last, device = checkpoint == "last", job.settings.device
    translator = Translator.load(job.folder, last=last, device=device, features=features)
    translator.checkpoint.task = str(job.settings.task)  # its folder may have moved
    return translator
