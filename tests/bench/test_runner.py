"""What a benchmark runs, what it reuses, and what it refuses."""

import json
import shutil

import pytest
import sacrebleu

from mtgym import MtgymError, MtgymWarning
from mtgym.bench import load_results
from mtgym.bench.report.analysis import analyse
from mtgym.bench.report.cautions import cautions
from mtgym.bench.report.tables import scores_table
from mtgym.bench.results.storage import without_sentences
from mtgym.bench.run.stages import run_benchmark
from mtgym.data import load_task
from mtgym.search import Translator
from mtgym.training import RunFolder
from small_benchmarks import HEAD, METHODS, TASK, in_this_process, untimed

RLOO = '\n[[methods]]\nmethod = "rloo"\nsettings.batch_size = 4\n'


def rows_of(results):
    return {row.label: row for row in results.tasks[0].rows}


def described(out):
    return {path.parent: json.loads(path.read_bytes()) for path in out.glob("runs/*/run.json")}


def test_every_run_shares_one_warm_start_and_one_budget(unbroken):
    runs = described(unbroken.out)
    (warm,) = (path for path, run in runs.items() if run["settings"]["init"] == "none")
    assert runs.pop(warm)["settings"]["split"] == "warmup"
    assert {run["settings"]["init"] for run in runs.values()} == {str(RunFolder(warm).best)}
    assert {run["settings"]["episodes"] for run in runs.values()} == {96}
    assert {(run["method"], run["settings"]["split"]) for run in runs.values()} == {
        ("mle", "warmup"),
        ("self-training", "train"),
        ("mle", "train"),
        ("Mine", "train"),
        ("mert", "train"),
    }


def test_settings_are_chosen_on_dev_and_only_they_meet_test(unbroken):
    runs = {p: run for p, run in described(unbroken.out).items() if run["method"] == "Mine"}
    on_dev = {
        run["method_settings"]["lr"]: RunFolder(path).metrics()[-1]["dev_bleu"]
        for path, run in runs.items()
        if run["settings"]["seed"] == 1
    }
    assert len(set(on_dev.values())) == 2
    best = max(on_dev, key=on_dev.get)
    assert rows_of(unbroken.results)["Mine"].settings["lr"] == best
    for path, run in runs.items():
        assert any(path.glob("test-*")) == (run["method_settings"]["lr"] == best)


def test_reported_scores_are_sacrebleus_of_each_checkpoint(unbroken):
    test = load_task(unbroken.config.parent / "my corpus", "de-en").split("test")
    references = [[each[0] for each in test.references]]
    oracles = {
        "bleu": sacrebleu.corpus_bleu,
        "chrf": sacrebleu.corpus_chrf,
        "ter": sacrebleu.corpus_ter,
    }
    entries = {entry.label: entry for entry in analyse(unbroken.results)[0].entries}
    checked = 0
    for path, run in described(unbroken.out).items():
        if run["method"] in ("Mine", "mert") and any(path.glob("test-*")):
            for checkpoint in ("last", "best"):
                written = Translator.load(path, last=checkpoint == "last").translate(test.sources)
                for metric, oracle in oracles.items():
                    scores = entries[run["method"]].scored[checkpoint, metric].scores
                    expected = oracle(written, references).score
                    assert scores[run["settings"]["seed"] - 1] == pytest.approx(expected)
                    checked += 1
    assert checked == 24


def test_a_method_is_judged_by_the_strongest_control_and_a_tuned_beam_by_the_untuned(unbroken):
    entries = {entry.label: entry for entry in analyse(unbroken.results)[0].entries}
    bleu = {label: entry.score("last", "bleu").mean for label, entry in entries.items()}
    strongest = max(bleu[label] for label in ("warm start", "more mle", "self-training"))
    assert entries["Mine"].gain("last", "bleu").mean == pytest.approx(bleu["Mine"] - strongest)
    beams = [label for label in bleu if label.startswith("warm start, beam 3")]
    assert len(beams) == 2 and entries["mert"].against["last"] == max(beams, key=bleu.get)
    assert entries["mert"].spent("reward_calls") == entries["mert"].spent("episodes") > 0
    assert [entries[label].sees for label in ("Mine", "mert", "skyline (mle)")] == [
        "rewards",
        "dev and warmup references",
        "train references",
    ]


def test_a_moved_project_needs_no_work_and_a_new_method_only_its_own(project, unbroken):
    results, started = project.again()
    assert (started, results) == ([], unbroken.results)
    relabelled = METHODS.replace('"mert"\n', '"mert"\nlabel = "Och"\n')
    results, started = project.again(HEAD + TASK + RLOO + relabelled)
    assert started == ["rloo, seed 1", "rloo, seed 2"]
    assert "Och" in rows_of(results)


@pytest.mark.parametrize("changed", ["agent.py", "bench_helper.py", "reward.py", "bench.toml"])
def test_a_changed_file_or_setting_is_trained_again(project, changed):
    path = project.home / changed
    path.write_text(path.read_text().replace("batch_size = 4", "batch_size = 6") + "# changed\n")
    _, started = project.again()
    assert len(started) >= 3
    assert all(label.startswith("Mine") for label in started)


def test_a_changed_corpus_reuses_nothing(project, unbroken):
    with (project.home / "my corpus/test.tsv").open("a", encoding="utf-8") as file:
        file.write("Der Hund isst.\tThe dog eats.\n")
    assert project.again()[1] == unbroken.started


def test_a_budget_of_its_own_is_marked(project, unbroken):
    (section,) = analyse(unbroken.results)
    assert "unequal budgets" not in section.title
    results, _ = project.again(HEAD + TASK + METHODS + RLOO + "settings.steps = 2\n")
    assert [run.steps for run in rows_of(results)["rloo"].runs] == [2, 2]
    table = scores_table(analyse(results)[0])
    budgets = {row[0].split()[0]: row[2] for rows in table.groups.values() for row in rows}
    assert (budgets["rloo"], budgets["Mine"]) == ("2 steps", "96 episodes")
    assert "unequal budgets" in table.title
    assert any("budgets are unequal" in caution for caution in cautions(results))


def test_one_failing_seed_is_reported_and_its_row_has_no_figures(project, unbroken, cli):
    (project.home / "broken.py").write_text(
        "from mtgym_agents.rloo import LeaveOneOut\n"
        "class Broken(LeaveOneOut):\n"
        "    def setup(self, context):\n"
        "        super().setup(context)\n"
        "        1 / (context.settings.seed - 1)\n"
    )
    config = project.home / "bench.toml"
    config.write_text(HEAD + TASK + '[[methods]]\nmethod = "broken.py:Broken"\n' + METHODS)
    with in_this_process():
        done = cli("bench", config, "--out", project.out)
    assert done.status == 1
    assert "Failed: Broken, seed 1: ZeroDivisionError" in done.out
    assert "broken.py" in done.err
    scores = json.loads((project.out / "report/report.json").read_bytes())["scores"]
    assert {row["method"] for row in scores} >= {"Mine", "mert"}
    assert "Broken" not in {row["method"] for row in scores}
    assert project.again()[1] == ["Broken, seed 1"]


def test_an_interrupted_change_does_not_pass_for_the_new_results(project, cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mtgym.bench.run.work.train", interrupt)
    monkeypatch.setattr("mtgym.cli.report.write_report", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        project.again(HEAD + TASK + RLOO)
    assert "earlier configuration" in cli("report", project.out).err


def test_folders_that_are_not_the_benchmarks_to_write_are_refused(project, unbroken):
    config = project.home / "bench.toml"
    with RunFolder(project.out / "runs").locked(), pytest.raises(MtgymError, match="Another"):
        run_benchmark(config, project.out)
    with pytest.raises(MtgymError, match="not empty"):
        run_benchmark(config, project.home)
    shutil.rmtree(project.out / "runs")
    with pytest.raises(MtgymError, match="without their runs"):
        run_benchmark(config, project.out)
    assert load_results(project.out) == without_sentences(unbroken.results)


def test_earlier_results_are_kept_unless_the_new_ones_hold_them_all(project, unbroken):
    def kept():
        return [untimed(load_results(each)) for each in sorted(project.out.glob("earlier/*"))]

    shutil.rmtree(next(project.out.glob("runs/mine-seed2-*")))
    assert (len(project.again()[1]), kept()) == (1, [])
    with pytest.warns(MtgymWarning, match="kept in .*earlier/1"):
        second, _ = project.again(HEAD + TASK + METHODS.replace("batch_size = 4", "batch_size = 6"))
    assert kept() == [untimed(without_sentences(unbroken.results))]
    with (project.home / "reward.py").open("a") as file:  # the same configuration, other code
        file.write("# changed\n")
    with pytest.warns(MtgymWarning, match="earlier/2"):
        project.again()
    assert kept()[1:] == [untimed(without_sentences(second))]


def test_a_method_with_a_teacher_is_ranked_apart(project):
    (project.home / "pupil.py").write_text(
        "from mtgym_agents.rloo import LeaveOneOut\n"
        "class Pupil(LeaveOneOut):\n    uses_teacher = True\n"
    )
    results, _ = project.again(HEAD + TASK + RLOO + RLOO.replace("rloo", "pupil.py:Pupil"))
    groups = {entry.label: entry.group for entry in analyse(results)[0].entries}
    assert "teacher" in groups["Pupil"] and groups["Pupil"] != groups["rloo"]
