"""What a worker does with a job: train it, summarise it, and translate and score its tests."""

import contextlib
import errno
import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from mtgym.bench.plan.job_files import JobFiles
from mtgym.bench.plan.jobs import COLLECT, Job
from mtgym.bench.results import CHECKPOINTS, CORE_METRICS
from mtgym.bench.run.scripts.script_run import run_script
from mtgym.bench.run_summary import SPENT, dev_scores, metric_of, summarise, untrained_start
from mtgym.bench.significance import contributions
from mtgym.data import Corpus, load_task
from mtgym.errors import MtgymError, MtgymWarning
from mtgym.metrics import Metric
from mtgym.models import Checkpoint
from mtgym.models.decoder_classes import load_decoder_class
from mtgym.plugins import forget_users_code
from mtgym.search import Translator
from mtgym.training import RunFolder, collect, load_method, train

Report = Callable[[dict[str, Any]], None]
Open = Callable[[str], Translator]
"""From `last` or `best` to that model."""

_MOST_KNOWN_ROWS = 100_000

PATH_SETTINGS = (
    "task",
    "init",
    "log",
    "reward",
    "shaping",
    "wrapper",
    "select_by",
    "decoder_class",
)


def execute(job: Job, report: Report, folder: Path | None = None) -> None:
    """`report` gets each record of the run, and each warning as `{"notice": text}`."""
    run = RunFolder(folder or job.folder)
    files, model = JobFiles(run.path), cache(partial(_translator, job, run))
    if folder is None:  # a cluster's node has copies, which were checked when they were sent
        job.require_unchanged()
    forget_users_code()  # a worker serves many runs, which must not share a reward's state
    with contextlib.chdir(job.home), warnings.catch_warnings():
        warnings.simplefilter("always", MtgymWarning)
        warnings.showwarning = lambda message, *_, **__: report({"notice": str(message)})
        if job.settings.decoder_class:  # once it is defined, its checkpoints open
            load_decoder_class(job.settings.decoder_class)
        task = load_task(str(job.settings.task), job.settings.pair)
        if job.is_script:
            if not job.has_translations(files):
                run_script(job, run, task, report)
        elif job.method == COLLECT:
            if not files.log.exists():
                collect(files.log, job.settings, **job.method_settings)
            files.summary.write({})
        elif not files.summary.exists():
            dev = task.split("dev")
            if job.method:
                _train(job, run, report)
                records = run.metrics()
            else:
                scores = dev_scores(job, dev, model("last").translate(dev.sources))
                records = [dict.fromkeys(SPENT, 0) | scores]
            models = {name: model(name) for name in CHECKPOINTS}
            files.summary.write(summarise(job, records, models, dev.sources))
        if job.is_scored:
            _score(job, files, model)


def relocate(run: RunFolder, job: Job) -> None:
    """Make a run name this job's paths. They hold the same content as those it began with."""
    if not run.exists():
        return
    description = run.description()
    paths = {name: getattr(job.settings, name) for name in PATH_SETTINGS}
    moved = description | {
        "settings": description["settings"] | paths,
        "method_settings": description["method_settings"] | job.method_settings,
    }
    moved = json.loads(json.dumps(moved, default=str))
    if moved == description:
        return
    if paths["task"] != description["settings"]["task"]:
        for path in filter(Path.is_file, (run.best, run.last)):
            replace(Checkpoint.load(path), task=paths["task"]).save(path)
    run.describe(moved)


def _train(job: Job, run: RunFolder, report: Report) -> None:
    relocate(run, job)
    method = load_method(str(job.method))(**job.method_settings)
    try:
        train(method, run.path, job.settings, resume=True, on_step=report)
    except MtgymError as error:
        if isinstance(error.__cause__, OSError) and error.__cause__.errno == errno.ENOSPC:
            raise error.__cause__ from None  # without the trainer's advice to add --resume
        raise


def _score(job: Job, files: JobFiles, model: Open) -> None:
    scoring = job.scoring
    metrics = {each: metric_of(job, each) for each in scoring.metrics}
    dev = files.summary.read()["curve"][f"dev_{scoring.select_by}"]
    last_is_best = dev[-1] == (max if scoring.selects_highest else min)(dev)
    for test in scoring.tests:
        for decoding in job.decodings(files):
            translations, sources = files.translations(test, decoding), test.corpus.sources
            if not translations.exists():
                best = last = model("last").translate(sources, decode=decoding.text)
                if not last_is_best:
                    best = model("best").translate(sources, decode=decoding.text)
                translations.write({"last": last, "best": best})
            for each, metric in metrics.items():
                if not (file := files.statistics(test, decoding, each)).exists():
                    is_core = each.label in CORE_METRICS
                    file.write(_statistics(metric, translations.read(), test.corpus, is_core))


def _statistics(
    metric: Metric, written: dict[str, list[str]], test: Corpus, is_core: bool
) -> dict[str, Any]:
    @cache
    def rows(hypotheses: tuple[str, ...]) -> list[list[float]]:
        if is_core:
            return _remembered_rows(metric, hypotheses, test)
        found = metric.statistics(hypotheses, test.references, sources=test.sources)
        return contributions(metric, found).round(9)[:, None].tolist()

    about = {
        "signature": metric.signature(test.references),
        "higher_is_better": bool(metric.higher_is_better),
    }
    return {"about": about, **{name: rows(tuple(written[name])) for name in CHECKPOINTS}}


def _remembered_rows(metric: Metric, hypotheses: tuple[str, ...], test: Corpus) -> list[Any]:
    """Runs from one warm start write much the same, and TER is slow."""
    known = _known_rows(metric.signature(test.references), test.digest)
    if len(known) > _MOST_KNOWN_ROWS:
        known.clear()
    if new := [each for each in enumerate(hypotheses) if each not in known]:
        found = metric.statistics([text for _, text in new], [test.references[i] for i, _ in new])
        known.update(zip(new, found, strict=True))
    return [known[each].tolist() for each in enumerate(hypotheses)]


@lru_cache(6)
def _known_rows(_signature: str, _test_digest: str) -> dict[tuple[int, str], Any]:
    return {}


def _translator(job: Job, run: RunFolder, checkpoint: str) -> Translator:
    if job.method is None:
        return Translator(untrained_start(job))
    features = load_method(job.method)(**job.method_settings).decoding_features
    last, device = checkpoint == "last", job.settings.device
    translator = Translator.load(run.path, last=last, device=device, features=features)
    translator.checkpoint.task = str(job.settings.task)  # its folder may have moved
    return translator
