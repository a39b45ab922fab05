"""Running a script, and taking its policy's translations while the policy exists."""

import random
import shutil
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.scoring import Spelled
from mtgym.bench.results import CHECKPOINTS, OWN_DECODING
from mtgym.bench.run.scripts.policies import as_translator, own_translations
from mtgym.bench.run.scripts.trial import Trial, spent_by
from mtgym.bench.run.summary import dev_scores, summarise, untrained_start
from mtgym.data import Task
from mtgym.envs import TranslationEnv
from mtgym.errors import warn
from mtgym.models import Checkpoint
from mtgym.plugins import load_object


def run_script(job: Job, task: Task, report: Callable[[dict[str, Any]], None]) -> None:
    """Start afresh, since a script keeps no checkpoint. The summary is written last."""
    shutil.rmtree(job.folder, ignore_errors=True)
    script = _ScriptRun(job, task, report)
    policy = script.train()
    translator = as_translator(policy, script.start)
    if translator:
        job.scoring.require_unseen(translator.checkpoint.history, task)
    decodings = job.scoring.decodings if translator else (Spelled.of(OWN_DECODING),)
    for test in job.scoring.tests:
        for decoding in decodings:
            written = script.translate(policy, _split_name(test.label), decoding.label)
            job.translations(test, decoding).write(dict.fromkeys(CHECKPOINTS, written))
    translators = dict.fromkeys(CHECKPOINTS, translator) if translator else {}
    summary = summarise(job, script.records, translators, task.split("dev").sources)
    job.summary.write(summary | {"own_decoding": None if translator else OWN_DECODING})


def seed_globally(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    random.seed(seed % 2**32)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.manual_seed(seed % 2**32)


class _ScriptRun:
    def __init__(self, job: Job, task: Task, report: Callable[[dict[str, Any]], None]) -> None:
        self._job, self._report, settings = job, report, job.settings
        # With the test sets among its splits, observations are wide enough for their sources.
        tests = {_split_name(test.label): test.corpus for test in job.scoring.tests}
        self.task = task.with_splits(tests)
        self.start = untrained_start(job)
        self.arguments: dict[str, Any] = {
            "tokenizer": self.start.decoder.tokenizer,
            "max_length": settings.max_length,
            "bleu_tokenize": settings.bleu_tokenize,
        }
        self.wrapper: Callable[[TranslationEnv], Any] = lambda env: env
        self.records: list[dict[str, Any]] = []

    def train(self) -> Any:
        job, seed = self._job, self._job.settings.seed
        seed_globally(seed)
        main = load_object(str(job.method))
        self._trial = Trial(job.settings, self)
        policy = main(self._trial, **job.method_settings)
        spent = spent_by(self._trial)
        if self.records and self.records[-1]["episodes"] == spent["episodes"]:
            self.records.pop()  # the policy that is returned is the one that counts
        self.evaluate(policy)
        if not spent["episodes"]:
            self.records[-1]["warning"] = message = (
                "The script played no episode of its trial, so nothing that it learned from "
                "was counted."
            )
            warn(message)
        return policy

    def translate(self, policy: Any, split: str, decode: str = "greedy") -> list[str]:
        def make_env() -> Any:
            unpaid: dict[str, Any] = {"reward": lambda *_: 0.0, "show_references": False}
            return self.wrapper(TranslationEnv(self.task, split=split, **self.arguments | unpaid))

        sources, translator = self.task.split(split).sources, as_translator(policy, self.start)
        # Scoring must not move the streams that training draws from.
        streams = random.getstate(), np.random.get_state()  # noqa: NPY002
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            if translator:
                decoder = translator.checkpoint.decoder
                was_training = decoder.training
                decoder.eval()
                written = translator.translate(sources, decode=decode)
                decoder.train(was_training)
            else:
                written = own_translations(policy, sources, make_env)
        random.setstate(streams[0])
        np.random.set_state(streams[1])  # noqa: NPY002
        return written

    def warm_start(self) -> Checkpoint:
        return untrained_start(self._job)

    def evaluate(self, policy: Any) -> None:
        record = {**spent_by(self._trial), "progress": self._trial.progress}
        scores = dev_scores(self._job, self.task.split("dev"), self.translate(policy, "dev"))
        self.records.append(record | scores)
        self._report(self.records[-1])


def _split_name(label: str) -> str:
    return f"scored {label.encode().hex()}"
