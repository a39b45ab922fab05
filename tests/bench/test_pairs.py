"""Methods against each other."""

import csv
import math
from dataclasses import replace
from pathlib import Path

import pytest
import sacrebleu

from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.curves import Look, learning_curves
from mtgym.bench.report.tables import pairs_table
from mtgym.bench.suite import Suite
from mtgym.data import load_task
from mtgym.search import Translator
from small_benchmarks import HEAD, METHODS, TASK, in_this_process

BASELINES = Path(__file__).parents[1] / "fixtures/baselines-study-format-1"
SHAPED = """
[[methods]]
method = "reinforce"
settings = { batch_size = 4, baseline = "none", lr = 0.01 }
show.shaping = ["potential", "none"]
"""


def test_a_difference_is_sacrebleus_with_both_methods_at_one_width(project, cli):
    config = project.home / "bench.toml"
    config.write_text(HEAD + "beams = [1, 3]\n" + TASK + METHODS)
    with in_this_process():
        said = cli("bench", config, "--out", project.out).out
    assert "method against method" in " ".join(said.split())
    test = load_task(project.home / "my corpus", "de-en").split("test")
    references = [[each[0] for each in test.references]]

    def mean_bleu(name):
        runs = {path.parent for path in project.out.glob(f"runs/{name}-*/test-beam-3-*.json")}
        written = [Translator.load(run, last=True).translate(test.sources, beam=3) for run in runs]
        assert len(written) == 2
        return sum(sacrebleu.corpus_bleu(each, references).score for each in written) / 2

    with (project.out / "report/pairs.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["method"], row["against"], row["decoding"]) == ("Mine", "mert", "beam(3)")
    assert float(row["difference"]) == pytest.approx(mean_bleu("mine") - mean_bleu("mert"))


def test_greedy_output_is_never_set_against_a_tuned_beam(unbroken):
    (section,) = analyse(unbroken.results)
    assert section.pairs == []
    assert "greedy unless tuned" in section.title
    assert any('add "beam(3)" to decode' in caution for caution in cautions(unbroken.results))


def test_a_shaped_method_stands_beside_its_unshaped_self(project):
    (section,) = analyse(project.again(HEAD + TASK + SHAPED)[0])
    labels = ["reinforce shaping=potential", "reinforce shaping=none"]
    ((heading, (row,)),) = pairs_table(section).groups.items()
    assert (heading, row[:2]) == ("Sees rewards of prefixes against rewards", labels)
    legends = [
        axes.get_legend()
        for axes in learning_curves(section, [("episodes", "dev_bleu")], Look()).axes
    ]
    assert labels in [[text.get_text() for text in each.get_texts()][:2] for each in legends]


@pytest.mark.parametrize(("methods", "pairs"), [(8, 28), (9, 8)])
def test_of_many_methods_only_the_first_is_listed(unbroken, methods, pairs):
    (task,) = unbroken.results.tasks
    mine = next(row for row in task.rows if row.label == "Mine")
    tuned = next(row for row in task.rows if row.label == "mert")
    rows = (task.rows[0], tuned, *(replace(mine, label=str(n)) for n in range(methods)))
    (section,) = analyse(replace(unbroken.results, tasks=(replace(task, rows=rows),)))
    (listed,) = pairs_table(section).groups.values()
    assert (len(listed), len(section.pairs)) == (pairs, methods * (methods - 1) / 2)
    assert {(pair.difference.mean, pair.difference.holm) for pair in section.pairs} == {(0, 1)}


def test_p_is_corrected_by_holms_steps():
    section = analyse(Suite.open("core", ["shaped"]).results)[0]
    pairs = sorted(section.duels, key=lambda pair: pair.difference.p)
    assert len(pairs) == math.comb(len(section.rivals[0]), 2)
    floor = 0.0
    for rank, pair in enumerate(pairs):
        floor = max(floor, min((len(pairs) - rank) * pair.difference.p, 1))
        assert pair.difference.holm == pytest.approx(floor)
    assert pairs[0].difference.holm < 1


def test_a_baseline_is_what_every_other_method_is_compared_with():
    results = load_results(BASELINES)
    labels = [row.label for row in results.tasks[0].rows if row.role == "method"]
    table = pairs_table(analyse(replace(results, baseline=labels[2]))[0])
    listed = sorted(row[:2] for rows in table.groups.values() for row in rows)
    assert listed == sorted([label, labels[2]] for label in labels if label != labels[2])


def test_a_warm_start_counts_among_what_a_method_sees():
    table = pairs_table(analyse(load_results(BASELINES.with_name("warm-start-study")))[0])
    assert table.groups and all(" against " in heading for heading in table.groups)
