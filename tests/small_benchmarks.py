"""A benchmark that takes seconds, and what two of them must share to count as the same."""

import itertools
import shutil
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from unittest.mock import patch

from mtgym.bench.run import stages as runner
from mtgym.bench.run.work import execute
from mtgym.bench.run.workers import Failure
from mtgym.models import TransformerConfig
from mtgym.training import RunFolder, RunSettings, load_method, train
from run_outcomes import weights

HEAD = """
episodes = 96
seeds = [1, 2]
tuning_seeds = [1]
evaluations = 2
"""
TASK = """
[[tasks]]
task = "my corpus"
pair = "de-en"
max_length = 8
[tasks.warm_start]
steps = 30
evaluations = 2
tokenizer = "words"
settings = { batch_size = 16, lr = 0.02 }
model = { width = 16, heads = 2, feed_forward = 32, encoder_layers = 1, decoder_layers = 1 }
"""
METHODS = """
[[methods]]
method = "agent.py:Mine"
settings = { batch_size = 4, reward = "reward.py:short" }
choose.lr = [0.0, 0.01]

[[methods]]
method = "mert"
settings = { beam = 3, restarts = 1 }
"""
AGENT = """
import os
import time
from dataclasses import dataclass
from pathlib import Path

from bench_helper import centred
from mtgym.training import PolicyGradient


@dataclass(kw_only=True)
class Mine(PolicyGradient):
    def advantages(self, context, rollout):
        marker = os.environ.get("STALL_MARKER")
        is_due = (context.settings.seed, context.spent.steps) == (2, 4)
        if marker and is_due and not Path(marker).exists():  # one step after a checkpoint
            Path(marker).write_text(f"{os.getpid()} {os.environ.get('NODE')}")
            time.sleep(600)
        return centred(rollout.totals)
"""
FILES = {
    "agent.py": AGENT,
    "bench_helper.py": "def centred(totals):\n    return totals - totals.mean(1, keepdim=True)\n",
    "reward.py": "def short(source, hypothesis, references):\n"
    "    return len(set(hypothesis.split()) & set(references[0].split())) / 5\n",
}


def write_project(folder, config=HEAD + TASK + METHODS):
    """A corpus, a user's files and a configuration, whose path is returned."""
    nouns = {"Hund": "dog", "Mann": "man", "Vogel": "bird", "Bär": "bear", "Fisch": "fish"}
    verbs = {"schläft": "sleeps", "isst": "eats", "singt": "sings", "wartet": "waits"}
    places = {"hier": "here", "dort": "there", "oft": "often"}
    lines = [
        f"Der {noun} {verb} {place}.\tThe {nouns[noun]} {verbs[verb]} {places[place]}.\n"
        for noun, verb, place in itertools.product(nouns, verbs, places)
    ]
    corpus = folder / "my corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    dev, test = lines[1::5], lines[2::5]
    train = [line for line in lines if line not in dev + test]
    for split, rows in {"train": train, "dev": dev, "test": test}.items():
        (corpus / f"{split}.tsv").write_text("".join(rows), encoding="utf-8")
    for name, text in (FILES | {"bench.toml": config}).items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "bench.toml"


def in_this_process(started=None):
    """Saves each test a worker's imports. `started` gets the label of each job."""

    def run(jobs, _on_report):
        for job in jobs:
            (started if started is not None else []).append(job.label)
            try:
                yield job, execute(job, lambda record: None)
            except Exception as error:
                yield job, Failure.of(error)

    return patch.object(runner, "_workers", lambda *_: nullcontext(run))


def stalled(marker):
    """Wait for the agent to stall, and return its process and its node."""
    wait_until(lambda: marker.exists() and marker.read_text())
    process, node = marker.read_text().split()
    return int(process), node


def wait_until(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def models(out):
    """The weights of every run that met test."""
    tested = {path.parent for path in out.glob("runs/*/test-*")}
    return sorted(weights(run).tolist() for run in map(RunFolder, tested) if run.exists())


def untimed(results):
    def strip(value):
        if isinstance(value, dict):
            return {key: strip(item) for key, item in value.items() if key != "seconds"}
        return [strip(item) for item in value] if isinstance(value, list | tuple) else value

    return strip(asdict(results))


SUITE = """
suite = "small"
episodes = 64
trials = 2
seeds = [1, 2]
evaluations = 1
decode = ["greedy", "beam(2, length_penalty=dev)"]
baseline = "rloo"
controls.mle = false
controls.self_training = false
controls.skyline.settings = {{ lr = 0.01, batch_size = 32, episodes = 1600 }}
tasks = [
    {{ label = "tatoeba-core", task = '{corpus}', pair = "de-en", init = '{init}' }},
    {{ label = "second", task = '{corpus}', pair = "de-en", init = '{init}', tests = ["dev"] }},
]
methods = [{{ method = "rloo", settings.batch_size = 4 }}]
"""


def write_suite(folder):
    """A suite in the shape of `core`, with its results."""
    write_project(folder)
    model = TransformerConfig(width=16, heads=2, feed_forward=32, encoder_layers=1)
    corpus = str(folder / "my corpus")
    settings = RunSettings(
        task=corpus, pair="de-en", split="warmup", tokenizer="words", model=model, max_length=8
    )
    mle = load_method("mle")(lr=0.02)
    start = train(mle, folder / "start", replace(settings, steps=30, evaluations=1))
    config = SUITE.format(corpus=corpus, init=start.best)
    (folder / "suite.toml").write_text(config, encoding="utf-8")
    with in_this_process():
        assert runner.run_benchmark(folder / "suite.toml", folder / "out").failures == {}
    shutil.copy(folder / "out/results.json.xz", folder)
    return folder
