"""Running a script, and taking its policy's translations while the policy exists."""

import random
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from mtgym.bench.plan.environments import is_played
from mtgym.bench.plan.jobs import Job
from mtgym.bench.plan.scoring import Spelled
from mtgym.bench.results import CHECKPOINTS, OWN_DECODING
from mtgym.bench.run.playing import Outcome, play_model, play_policy, stored
from mtgym.bench.run.scripts.policies import as_translator, own_translations
from mtgym.bench.run.scripts.trial import Trial, spent_by
from mtgym.bench.run.summary import dev_scores, summarise, untrained_start
from mtgym.data import Task
from mtgym.envs import TranslationEnv
from mtgym.errors import MtgymError, require, warn
from mtgym.models import Checkpoint
from mtgym.plugins import load_object
from mtgym.search import Translator


def run_script(job: Job, task: Task, report: Callable[[dict[str, Any]], None]) -> None:
    """Run a script from its beginning, and write its test translations and then its summary."""
    shutil.rmtree(job.folder, ignore_errors=True)
    script = _ScriptRun(job, task, report)
    policy = script.train()
    translator = script.translator(policy)
    if translator:
        job.scoring.require_unseen(translator.checkpoint.history, task)
    plays = job.settings.env or (translator and script.hides_source)
    is_searched = translator and not plays
    for test in job.scoring.tests:
        for decoding in job.scoring.decodings if is_searched else [Spelled.of(OWN_DECODING)]:
            place = test.place(task) if plays else (script.task, _split_name(test.label))
            outcome = script.outcome(policy, *place, decoding.label)
            job.translations(test, decoding).write(stored(outcome, outcome))
    translators = dict.fromkeys(CHECKPOINTS, translator) if translator and is_searched else {}
    job.summary.write(summarise(job, script.records, translators, task.split("dev").sources))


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
        self._start = None if settings.env else untrained_start(job)
        self.arguments: dict[str, Any] = {"bleu_tokenize": settings.bleu_tokenize}
        if self._start:
            tokenizer = self._start.decoder.tokenizer
            self.arguments |= {"tokenizer": tokenizer, "max_length": settings.max_length}
        self.wrapper: Callable[[Any], Any] | None = None
        self.records: list[dict[str, Any]] = []
        self.hides_source = False
        with suppress(MtgymError):  # a script may train on observations of any other form
            self.hides_source = is_played(settings)

    def train(self) -> Any:
        job, seed = self._job, self._job.settings.seed
        seed_globally(seed)
        main = load_object(str(job.method))
        self._trial = Trial(job.settings, self)
        policy = main(self._trial, **job.method_settings)
        spent = spent_by(self._trial)
        if self.records and all(self.records[-1][n] == spent[n] for n in ("episodes", "repeats")):
            self.records.pop()  # the policy that is returned is the one that counts
        self.evaluate(policy)
        if not spent["episodes"] and getattr(main, "learns", True):
            self.records[-1]["warning"] = message = (
                "The script played no episode of its trial, so nothing that it learned from "
                "was counted. If it is a fixed policy, set its function's attribute learns = False."
            )
            warn(message)
        return policy

    def translator(self, policy: Any) -> Translator | None:
        return as_translator(policy, self._start) if self._start else None

    def outcome(self, policy: Any, task: Task, split: str, decode: str = "greedy") -> Outcome:
        # Scoring must not move the streams that training draws from.
        streams = random.getstate(), np.random.get_state()  # noqa: NPY002
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            if self._job.settings.env:
                found = play_policy(self._job, policy, task, split, self.wrapper)
            elif translator := self.translator(policy):
                found = self._of_model(translator, task, split, decode)
            else:
                found = self._of_function(policy, task, split)
        random.setstate(streams[0])
        np.random.set_state(streams[1])  # noqa: NPY002
        return found

    def _of_model(self, translator: Translator, task: Task, split: str, decode: str) -> Outcome:
        decoder = translator.checkpoint.decoder
        was_training = decoder.training
        decoder.eval()
        if self.hides_source:
            found = play_model(self._job, translator.checkpoint, task, split)
        else:
            found = Outcome(translator.translate(task.split(split).sources, decode=decode))
        decoder.train(was_training)
        return found

    def _of_function(self, policy: Any, task: Task, split: str) -> Outcome:
        def make_env() -> Any:
            unpaid: dict[str, Any] = {"reward": lambda *_: 0.0, "show_references": False}
            env = TranslationEnv(task, split=split, **self.arguments | unpaid)
            return self.wrapper(env) if self.wrapper else env

        require(
            bool(self.wrapper) or not self.hides_source,
            "The wrapper changes the source, and this policy would be scored without it. Return a "
            "model, or pass the same wrapper for a single environment to trial.score_with.",
        )
        return Outcome(own_translations(policy, task.split(split).sources, make_env))

    def warm_start(self) -> Checkpoint:
        require(not self._job.settings.env, "A run in an env has no warm start.")
        return untrained_start(self._job)

    def evaluate(self, policy: Any) -> None:
        record = {**spent_by(self._trial), "progress": self._trial.progress}
        scores = dev_scores(
            self._job, self.task.split("dev"), self.outcome(policy, self.task, "dev")
        )
        self.records.append(record | scores)
        self._report(self.records[-1])


def _split_name(label: str) -> str:
    return f"scored {label.encode().hex()}"
