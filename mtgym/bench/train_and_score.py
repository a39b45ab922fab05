"""What a worker does with a job: train, summarise, decode test."""

import contextlib
import errno
import json
import statistics
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mtgym.bench.planned_run import Job, JobFiles
from mtgym.bench.results import CHECKPOINTS, metrics_for
from mtgym.data import Task, load_task
from mtgym.errors import MtgymError, MtgymWarning
from mtgym.metrics import Bleu
from mtgym.models import Checkpoint
from mtgym.plugins import forget_users_code
from mtgym.search import Translator, greedy
from mtgym.training import RunFolder, load_method, train

Report = Callable[[dict[str, Any]], None]

PATH_SETTINGS = ("task", "init", "reward", "shaping", "wrapper")
_SPENT = ("steps", "episodes", "reward_calls", "seconds")
_ENTROPY_SENTENCES = 200


def execute(job: Job, report: Report, folder: Path | None = None) -> None:
    """`report` gets each record of the run, and each warning as `{"notice": text}`."""
    run = RunFolder(folder or job.folder)
    files = JobFiles(run.path)
    if folder is None:  # a cluster's node has copies, which were checked when they were sent
        job.require_unchanged()
    forget_users_code()  # a worker serves many runs, which must not share a reward's state
    with contextlib.chdir(job.home), warnings.catch_warnings():
        warnings.simplefilter("always", MtgymWarning)
        warnings.showwarning = lambda message, *_, **__: report({"notice": str(message)})
        task = load_task(str(job.settings.task), job.settings.pair)
        if not files.is_trained():
            if job.method:
                _train(job, run, report)
            run.path.mkdir(parents=True, exist_ok=True)
            files.write_summary(_summarise(job, run, task))
        for beam in files.missing_beams(job.beams):
            dev = files.summary()["curve"]["dev_bleu"]
            last = _decode_test(job, run, task, beam, last=True)
            best = last if dev[-1] == max(dev) else _decode_test(job, run, task, beam, last=False)
            files.write_test(beam, {"last": last, "best": best})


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


def _summarise(job: Job, run: RunFolder, task: Task) -> dict[str, Any]:
    translators = {name: _translator(job, run, last=name == "last") for name in CHECKPOINTS}
    dev = task.split("dev")
    if job.method:
        records = run.metrics()
    else:
        hypotheses = translators["last"].translate(dev.sources)
        bleu = Bleu(tokenize=job.settings.bleu_tokenize).corpus_score(hypotheses, dev.references)
        records = [{**dict.fromkeys(_SPENT, 0), "dev_bleu": bleu}]
    evaluated = [record for record in records if "dev_bleu" in record]
    return {
        "seed": job.settings.seed,
        **{name: records[-1][name] for name in _SPENT},
        "curve": {
            name: [record[name] for record in evaluated]
            for name in ("episodes", "seconds", "dev_bleu")
        },
        "logged": _logged_means(records),
        "entropy": {name: _entropy(each, dev.sources) for name, each in translators.items()},
        "warnings": [record["warning"] for record in records if "warning" in record],
        "tuned_beam": translators["last"].checkpoint.beam,
    }


def _logged_means(records: list[dict[str, Any]]) -> dict[str, float]:
    """What the method logged, averaged over its updates."""
    values: dict[str, list[float]] = {}
    for record in records:
        for name, value in record.items():
            is_trainers = name in (*_SPENT, "progress", "episodes_per_second")
            if isinstance(value, float) and not is_trainers and not name.startswith("dev_"):
                values.setdefault(name, []).append(value)
    return {name: statistics.fmean(each) for name, each in values.items()}


@torch.no_grad()
def _entropy(translator: Translator, sources: list[str]) -> float:
    """Nats a token along the greedy output. A logged entropy depends on a method's temperature."""
    decoder, total, tokens = translator.checkpoint.decoder, 0.0, 0
    spread = sources[:: -(-len(sources) // _ENTROPY_SENTENCES)]
    for _, batch, caps in translator.batches(spread, 1):
        written = greedy(decoder, batch, caps)
        total += decoder.score(batch, written).entropy().sum().item()
        tokens += int(written.lengths.sum())
    return total / max(tokens, 1)


def _decode_test(job: Job, run: RunFolder, task: Task, beam: int, *, last: bool) -> dict[str, Any]:
    test = task.split("test")
    hypotheses = _translator(job, run, last=last).translate(test.sources, beam=beam)
    return {
        "hypotheses": hypotheses,
        "statistics": {
            name: metric.statistics(hypotheses, test.references).tolist()
            for name, metric in metrics_for(job.settings.bleu_tokenize).items()
        },
    }


def _translator(job: Job, run: RunFolder, *, last: bool) -> Translator:
    settings = job.settings
    if job.method is None:
        start = Checkpoint.load(str(settings.init), device=settings.device)
        return Translator(
            replace(start, max_length=settings.max_length, log_linear=None, beam=None)
        )
    is_log_linear = load_method(job.method).family == "log-linear"
    features = job.method_settings.get("feature", ()) if is_log_linear else ()
    return Translator.load(run.path, last=last, device=settings.device, features=features)
