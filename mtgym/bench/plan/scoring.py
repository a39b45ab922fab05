"""What a task's runs are scored on: its test sets, decodings and metrics."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from mtgym.bench.plan.config import Config, TaskEntry, TestEntry, placed, require_distinct
from mtgym.bench.plan.inputs import Inputs, digest, named_inputs
from mtgym.bench.results import CORE_METRICS
from mtgym.data import Corpus, Task, load_task
from mtgym.errors import require
from mtgym.metrics import make_metric
from mtgym.models.history import History
from mtgym.search import make_decoding
from mtgym.training.runs.leaks import require_unread
from mtgym.training.runs.provenance import readable


@dataclass(frozen=True)
class TestSet:
    label: str
    corpus: Corpus
    split: str
    other_task: str | None

    def place(self, own: Task) -> tuple[Task, str]:
        """The task and the split by which an environment finds it."""
        return load_task(self.other_task, own.pair) if self.other_task else own, self.split

    @property
    def key(self) -> str:
        """A hash of its sentences, and of any further columns."""
        return self.corpus.digest + (self.corpus.columns_digest or "")


@dataclass(frozen=True)
class Spelled:
    """A decoding or a metric."""

    label: str
    key: str
    """A hash of the label, and of the files that it names."""

    @classmethod
    def of(cls, label: str, inputs: Inputs | None = None) -> "Spelled":
        identity = [label, [digest(paths) for paths in (inputs or {}).values()]]
        return cls(label, hashlib.sha256(json.dumps(identity).encode()).hexdigest())


@dataclass(frozen=True)
class Scoring:
    tests: tuple[TestSet, ...]
    decodings: tuple[Spelled, ...]
    metrics: tuple[Spelled, ...]
    selects_highest: bool
    decodes_tuned_runs: bool
    """Whether a run that was tuned for a beam meets `decodings` too."""
    inputs: Inputs

    def require_unseen(self, history: History, task: Task) -> None:
        """Refuse a model that has read the task's dev or test, or a further test set."""
        require_unread(history, task)
        require_unread(history, task, self.further_tests(task))

    def further_tests(self, task: Task) -> dict[str, Corpus]:
        """The test sets that training does not keep clear of, as it does of dev and test."""
        kept_clear = (n for n in task.main_split_names if n.startswith(("dev", "test")))
        own = {corpus.digest for name in kept_clear if (corpus := readable(task, name))}
        return {
            f"the test set {t.label}": t.corpus for t in self.tests if t.corpus.digest not in own
        }


def plan_scoring(config: Config, entry: TaskEntry, task: Task) -> Scoring:
    inputs: Inputs = {}

    def spelled(label: str) -> Spelled:
        inputs.update(own := named_inputs(label))
        return Spelled.of(label, own)

    with placed("decode"):
        made = [make_decoding(text) for text in config.decodings]
        require_distinct(tuple(map(str, made)), "decode")
        decodings = tuple(spelled(str(each)) for each in made)
        require(
            not (config.gold and any("length_penalty=dev" in each.label for each in decodings)),
            "With a hidden gold, dev's references may tune nothing. Give length_penalty a number.",
        )
    with placed("metrics"):
        further = (name for name in (config.gold, config.chooser) if name and name != "reward")
        names = dict.fromkeys([*CORE_METRICS, *config.metrics, *further])
        higher = {name: make_metric(name).higher_is_better for name in names}
        metrics = tuple(map(spelled, names))
    with placed("tests"):
        tests = tuple(test_set(each, task) for each in entry.tests)
        labels = [test.label for test in tests]
        require(bool(tests), "Name at least one test set.")
        require(len(set(labels)) == len(labels), f"Two of {labels} are called alike. Add a label.")
    selects_highest = higher.get(config.chooser or "bleu", True)
    scoring = Scoring(tests, decodings, metrics, selects_highest, bool(config.decode), inputs)
    with placed("decode"):
        for each in made:
            if each.trained_on:  # a reranker's model
                scoring.require_unseen(each.trained_on, task)
    return scoring


def test_set(given: str | TestEntry, own: Task) -> TestSet:
    entry = TestEntry(split=given) if isinstance(given, str) else given
    task = load_task(entry.task, own.pair) if entry.task else own
    named = f"{Path(task.name).name} {entry.split}" if entry.task else entry.split
    corpus = task.split(entry.split)
    require(all(corpus.references), f"{corpus.origin} has no references to score against.")
    return TestSet(entry.label or named, corpus, entry.split, entry.task)
