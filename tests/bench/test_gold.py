"""A gold metric that is logged and reported, and chooses nothing."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

from mtgym import MtgymError
from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.curves import Look, learning_curves
from mtgym.bench.report.tables import gold_table
from mtgym.training import RunFolder
from small_benchmarks import HEAD, TASK

GOLD = 'gold = "chrf"\nrewards = ["proxy.py:mute"]\ncontrols.skyline = false\n'
METHODS = """
[[methods]]
method = "rloo"
settings = { batch_size = 4, kl = 0.0 }
choose.lr = [0.0, 0.03]

[[methods]]
script = "proxy.py:idle"
"""
PROXY = """
def mute(source, hypothesis, references):
    return -len(hypothesis)

def idle(trial):
    return lambda sources: ["The dog"] * len(sources)
"""


def test_the_proxy_chooses_settings_and_checkpoints_though_the_gold_falls(project, cli):
    (project.home / "proxy.py").write_text(PROXY)
    results, _ = project.again(HEAD + GOLD + TASK + METHODS)
    assert results.failures == {}
    *_, rloo, script = results.tasks[0].rows
    assert rloo.settings["lr"] == 0.03
    proxy, gold = (rloo.curve(name).mean(axis=0) for name in ("dev_reward", "dev_chrf"))
    assert proxy[-1] > proxy[0] and gold[-1] < gold[0]
    assert rloo.trials[1].dev_score == rloo.runs[0].curve["dev_reward"][-1]
    (section,) = analyse(results)
    start, *_, agent, _ = section.entries
    assert agent.score("best", "chrf").mean < start.score("best", "chrf").mean
    assert script.runs[0].curve["dev_reward"] == (-len("The dog"),)
    for run in map(RunFolder, project.out.glob("runs/self-training-*")):
        settings = run.description()["settings"]
        assert settings["select_by"] == "bleu" or "mute" in settings["reward"]

    assert cli("report", project.out).status == 0
    assert (project.out / "report/gold-1.pdf").exists()
    assert "peak gold" in (project.out / "report/tables.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("head", "method", "message"),
    [
        ('select_by = "chrf"', 'method = "rloo"', "drop select_by"),
        ('decode = ["beam(2, length_penalty=dev)"]', 'method = "rloo"', "length_penalty"),
        ("", 'method = "mert"', "hidden gold"),
        ("", 'method = "rloo"\nchoose.reward = ["bleu", "chrf"]', "Put reward in show"),
    ],
)
def test_what_would_let_the_gold_choose_is_refused(project, head, method, message):
    with pytest.raises(MtgymError, match=message):
        project.again(f'{HEAD}gold = "chrf"\n{head}\n{TASK}[[methods]]\n{method}')


@pytest.mark.parametrize(("gold", "peak"), [("chrf", 1), ("ter", 2)])
def test_the_peak_is_the_best_of_the_mean_curve(gold, peak):
    results = load_results(Path(__file__).parents[1] / "fixtures/benchmark-format-2")
    task = results.tasks[0]
    row = next(row for row in task.rows if row.label == "Mine")
    golds, kl = [(30, 36, 20, 37), (30, 40, 24, 21)], (0, 1, 2, 4)
    curve = {"episodes": (0, 1, 2, 3), "dev_kl": kl, "dev_reward": (0.1, 0.2, 0.3, 0.4)}
    runs = tuple(replace(row.runs[0], curve=curve | {f"dev_{gold}": each}) for each in golds)
    rows = task.rows[0], replace(row, runs=runs)
    section = analyse(replace(results, tasks=(replace(task, rows=rows),)))[0]
    expected = [kl[peak], fmean(each[peak] for each in golds)]

    ((_, *cells),) = gold_table(section, gold).groups["Rewards only"]
    means = [float(re.match(r"\S+", cell)[0]) for cell in cells]
    assert means == [expected[0], curve["dev_reward"][peak], expected[1], 4, 0.4, 29]
    (axes,) = learning_curves(section, [("dev_kl", f"dev_{gold}")], Look(), gold).axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 30], [1, 38], [2, 22], [4, 29]]
    assert axes.collections[-1].get_offsets().tolist() == [expected]
