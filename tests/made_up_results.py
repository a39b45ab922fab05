"""Results whose true means are known, of tasks that are ranked by their return."""

import numpy as np

from mtgym.bench.results import MetricResults, Results, Row, Run, TaskResults, TestResults

ROLES = {"untrained": "start", "shuffled": "control"}
_BLEU_ROW = [8, 8, 7, 5, 3, 2, 8, 7, 6, 5]


def made_up_task(label, means, *, seed=0, luck=0.01, sentences=40, question=""):
    """`means` has each row's true return, or a list with that of each of its five seeds."""
    rng, rows, returns = np.random.default_rng(seed), [], []
    difficulty = rng.normal(0, 0.1, sentences)
    for name, mean in means.items():
        role, runs = ROLES.get(name, "method"), []
        levels = [mean] if role == "start" else mean + rng.normal(0, luck, 5)
        for number, level in enumerate(levels, 1):
            runs.append(_run(number, level, [len(returns)] * sentences, role))
            returns.append(level + difficulty + rng.normal(0, 0.02, sentences))
        budget = None if role == "start" else ("episodes", 800)
        about = {"method": name, "settings": {}, "reads_references": False, "budget": budget}
        rows.append(Row(label=name, role=role, runs=tuple(runs), **about))
    variants = {
        "bleu": [[_BLEU_ROW] * len(returns)] * sentences,
        "return": np.transpose(returns)[..., None].tolist(),
    }
    metrics = {
        name: MetricResults(signature="", higher_is_better=True, variants=each)
        for name, each in variants.items()
    }
    tests = {"test": TestResults(sentences=sentences, digest=label, metrics=metrics)}
    about = {"env": "made-up", "question": question, "ranked_by": "return"}
    return TaskResults(label=label, track="feedback", rows=tuple(rows), tests=tests, **about)


def made_up(*tasks, suite="example, version 2"):
    return Results(
        title="Made up",
        suite=suite,
        config="",
        versions={"mtgym": "0"},
        seeds=(1, 2, 3, 4, 5),
        decodings=("greedy",),
        logged=(),
        failures={},
        tasks=tasks,
    )


def _run(seed, level, indices, role):
    """Its dev curve rises in a straight line from zero, and ends at its true return."""
    progress = np.ones(1) if role == "start" else np.linspace(0, 1, 9)
    curve = {"episodes": 800 * progress, "seconds": progress, "dev_reward": level * progress}
    by_metric = dict.fromkeys(("bleu", "return"), indices)
    return Run(
        seed=seed,
        steps=8,
        episodes=800,
        reward_calls=800,
        seconds=1.0,
        curve={name: tuple(values.tolist()) for name, values in curve.items()},
        logged={},
        entropy={},
        warnings=(),
        own_decoding="own",
        test={"test": {"own": dict.fromkeys(("last", "best"), by_metric)}},
    )
