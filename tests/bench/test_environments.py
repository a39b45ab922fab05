"""Benchmarks in other environments than plain translation, and under wrappers."""

import re
import shutil
from pathlib import Path
from statistics import fmean

import pytest
import sacrebleu

from mtgym import MtgymError
from mtgym.bench import run_benchmark
from mtgym.bench.plan.config import parse_config
from mtgym.bench.plan.tasks import make_plan
from mtgym.bench.report.analysis import analyse
from mtgym.data import load_task
from mtgym.models.checkpoint_files import SHIPPED
from mtgym.plugins import load_object
from mtgym.training import RunFolder, evaluate
from small_benchmarks import TASK, in_this_process

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = "episodes = 64\nseeds = [1]\nevaluations = 1\n"
EDITING = '[[tasks]]\nenv = "post_editing.py:PostEditing"\nenv_options.edit_cost = 0.5\n'
RLOO = '[[methods]]\nmethod = "rloo"\nsettings.batch_size = 4\n'
SCRIPTS = """
import numpy as np
from gymnasium.vector import VectorObservationWrapper

class EveryNth:
    def __init__(self, n):
        self.n = n

    def reset(self):
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return int(self.steps % self.n == 0)

def drops(trial, n):
    return EveryNth(n)
drops.learns = False

def spends(trial):
    envs = trial.make_vec(4)
    envs.reset()
    while not trial.exhausted:
        envs.step(envs.action_space.sample())
    return lambda observation: 0

def inflates(trial):
    from gymnasium.wrappers import TransformReward
    trial.score_with(lambda env: TransformReward(env, lambda paid: paid + 100))
    return spends(trial)

def stock(trial):
    from stable_baselines3 import PPO
    return PPO("MlpPolicy", trial.make_env(), n_steps=16, batch_size=16, n_epochs=1).learn(16)

def model(trial):
    return trial.warm_start()

def echo(trial):
    return lambda sources: sources

class Blind(VectorObservationWrapper):
    def observations(self, seen):
        length = np.minimum(seen["source_length"], 1)
        return seen | {"source": 3 * np.sign(seen["source"]), "source_length": length}
"""


def script(name, more=""):
    return f'[[methods]]\nscript = "own.py:{name}"\nlabel = "{name}"\n{more}\n'


@pytest.fixture
def config(tmp_path):
    shutil.copy(EXAMPLES / "post_editing.py", tmp_path)
    shutil.copytree(EXAMPLES / "drafts", tmp_path / "drafts")
    (tmp_path / "own.py").write_text(SCRIPTS)

    def write(text):
        (tmp_path / "bench.toml").write_text(HEAD + text)
        return tmp_path / "bench.toml"

    return write


def entries_of(results):
    assert results.failures == {}
    return {entry.label: entry for entry in analyse(results)[0].entries}


def test_a_users_problem_ranks_methods_and_scripts_with_its_statistic(config, tmp_path, cli):
    tuned, fixed = RLOO + "choose.lr = [0, 0.05]\n", script("drops", "show.n = [2, 3]")
    path, out = config(EDITING + tuned + fixed + script("spends")), tmp_path / "out"
    with in_this_process():
        results = run_benchmark(path, out)
    entries, test = entries_of(results), load_task(tmp_path / "drafts", "es-en").split("test")
    assert [label for label, each in entries.items() if each.row.role != "method"] == [
        "untrained",
        "rloo, shuffled",
    ]
    drafts = [draft.split() for draft in test.columns["draft"]]
    for label, n in (("untrained", 1000), ("spends", 1000), ("drops n=2", 2), ("drops n=3", 3)):
        kept = [" ".join(w for i, w in enumerate(draft, 1) if i % n) for draft in drafts]
        bleu = sacrebleu.corpus_bleu(kept, [[each[0] for each in test.references]]).score
        assert entries[label].score("last", "bleu").mean == pytest.approx(bleu)
        edits = fmean(len(draft) // n for draft in drafts)
        assert entries[label].statistics["edits"] == pytest.approx([edits])
    assert 60 < entries["spends"].spent("episodes") <= 64
    assert entries["drops n=2"].row.runs[0].warnings == ()

    row = entries["rloo"].row
    runs = {
        run.description()["method_settings"]["lr"]: run
        for run in map(RunFolder, out.glob("runs/rloo-*"))
        if not run.description()["settings"]["shuffle_rewards"]
    }
    assert [each.dev_score for each in row.trials] == [
        runs[lr].metrics()[-1]["dev_reward"] for lr in (0, 0.05)
    ]
    alone = evaluate(runs[row.runs[0].settings["lr"]].last)
    assert entries["rloo"].score("last", "bleu").mean == pytest.approx(alone.scores.bleu)
    assert entries["rloo"].statistics["edits"] == pytest.approx([alone.statistics["edits"]])
    assert "edits" in cli("report", out).out


def test_a_changed_environment_or_option_gives_new_runs(config, tmp_path):
    def folders(text):
        (task,) = make_plan(config(text + RLOO), tmp_path / "runs").tasks
        return {
            task.started(job).folder for job in (task.untrained, task.rows[0].candidates[0].job)
        }

    first = folders(EDITING)
    assert folders(EDITING) == first
    assert not folders(EDITING.replace("0.5", "0.25")) & first
    with (tmp_path / "post_editing.py").open("a") as file:
        file.write("# changed\n")
    assert not folders(EDITING) & first


def test_one_row_may_play_a_shortlist_of_the_tasks_warm_start(project):
    start = next(p for p in project.out.glob("runs/mle-seed0-*"))
    (project.home / "own.py").write_text(SCRIPTS)
    task = f'[[tasks]]\ntask = "my corpus"\npair = "de-en"\ninit = "{start}"\n'
    shortlist = 'settings.env = "mtgym/Shortlist-v0"\n'
    rows = RLOO + shortlist + "show.env_options.k = [2, 3]\n"
    rows += script("spends", shortlist) + script("stock", shortlist)
    entries = entries_of(project.again(HEAD + "controls = false\n" + task + rows)[0])
    assert list(entries) == ["warm start", "rloo k=2", "rloo k=3", "spends", "stock"]
    assert entries["spends"].score("last", "chrf") == entries["warm start"].score("last", "chrf")
    assert entries["stock"].spent("episodes") > 0


def test_a_row_with_another_frozen_model_than_the_warm_start_is_ranked_apart(config, tmp_path):
    rows = RLOO + 'settings.env = "mtgym/Shortlist-v0"\n'
    rows += 'show.env_options.init = ["pretrained", "other.safetensors"]\n'
    shutil.copy(SHIPPED["pretrained"], tmp_path / "other.safetensors")
    (task,) = make_plan(config("controls = false\n" + rows), tmp_path / "runs").tasks
    assert [row.candidates[0].uses_teacher for row in task.rows] == [False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RLOO, "bleu"),
        (EDITING + RLOO, "reward"),
        ("[[tasks]]\n" + EDITING + RLOO, "BLEU, or in an env the reward"),
        (RLOO + 'settings.env = "mtgym/Shortlist-v0"', "BLEU, or in an env the reward"),
        ('select_by = "chrf"\n[[tasks]]\n' + EDITING + RLOO, "chrf"),
    ],
)
def test_the_results_say_what_chose_the_settings(text, words):
    assert parse_config(HEAD + text).chooser_in_words == words


def test_a_wrapper_that_hides_the_source_acts_when_a_run_is_scored(project):
    (project.home / "own.py").write_text(SCRIPTS)
    blind = 'settings.wrapper = "own.py:Blind"\n'
    rows = RLOO + "settings.lr = 0\n" + blind + script("model", blind) + script("echo", blind)
    results, _ = project.again(HEAD + "controls = false\n" + TASK + rows)
    assert ["score_with" in each for each in results.failures.values()] == [True]
    chrf = {e.label: e.score("last", "chrf").mean for e in analyse(results)[0].entries if e.scored}
    assert chrf["rloo"] == chrf["model"] != chrf["warm start"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDITING + '[[methods]]\nmethod = "mert"', "methods[1]: mert cannot train with --env"),
        ('[[methods]]\nmethod = "mle"\nsettings.wrapper = "own.py:Blind"', "changes the source"),
        (EDITING + 'init = "pretrained"\n' + RLOO, "goes in env_options.init"),
        (EDITING + "env_options.cost = 1\n" + RLOO, "unexpected keyword argument 'cost'"),
        (EDITING + RLOO + "choose.env_options.edit_cost = [0, 1]", "in show"),
        (EDITING + RLOO + 'choose.reward = ["bleu", "chrf"]', "Put reward in show"),
        (EDITING + RLOO + 'settings.env = "none"', "move the task's env"),
        (RLOO + "settings.env_options.k = 2", "needs an env"),
        ('[[tasks]]\nenv = "mtgym/Shortlst-v0"\n' + RLOO, "Shortlist"),
    ],
)
def test_a_mistake_is_refused_in_one_line_before_anything_trains(config, tmp_path, text, message):
    with pytest.raises(MtgymError, match=re.escape(message)) as refusal:
        run_benchmark(config(text), tmp_path / "out")
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_returns_rank_an_environment_and_no_wrapper_raises_them(config, tmp_path):
    path = config(EDITING + "translations = true\n" + script("spends") + script("inflates"))
    with in_this_process():
        (task,) = run_benchmark(path, tmp_path / "out").tasks
    assert task.ranked_by == "return"
    env = load_object(f"{tmp_path}/post_editing.py:PostEditing")
    env = env(task=tmp_path / "drafts", pair="es-en", split="test", edit_cost=0.5)
    returns, texts = [], []
    for index in range(task.tests["test"].sentences):
        env.reset(options={"index": index})
        total, ended = 0, False
        while not ended:
            _, paid, ended, _, info = env.step(0)
            total += paid
        returns.append(total)
        texts.append(info["hypothesis"])
    assert [row.label for row in task.rows] == ["untrained", "spends", "inflates"]
    for (run,) in (row.runs for row in task.rows):
        stored = task.statistics(run, "test", "own", "last", "return")[:, 0]
        assert stored == pytest.approx(returns, abs=1e-6)
        assert task.translations(run, "test", "own") == texts


def test_rows_that_are_paid_differently_are_not_ranked_by_their_returns(config, tmp_path):
    path = config(EDITING + script("spends", "show.env_options.edit_cost = [0.1, 0.5]"))
    with in_this_process():
        (task,) = run_benchmark(path, tmp_path / "out").tasks
    assert (task.ranked_by, list(task.tests["test"].metrics)) == ("bleu", ["bleu", "chrf", "ter"])
    with pytest.raises(MtgymError, match="translations = true"):
        task.translations(task.rows[0].runs[0], "test", "own")
