"""A run is trained anew when anything that it reads has changed, and only then."""

import json
import shutil

import pytest

from mtgym.bench.plan.tasks import make_plan
from mtgym.models.checkpoint_files import SHIPPED

CODE = """
from dataclasses import dataclass
from mtgym_agents.rloo import LeaveOneOut

@dataclass(kw_only=True)
class Pupil(LeaveOneOut):
    teacher: str = "teacher.bin"
    notes: str = "out/notes"
    glossary: str = "terms"
    root: str = "."

def wrap(envs):
    return envs
"""


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    monkeypatch.setattr("mtgym.bench.plan.rows.make_reward", lambda _: None)  # no real judge
    monkeypatch.setattr("mtgym.bench.plan.rows.make_shaping", lambda *_: None)
    models = "judge/config.json", "judge/deep/model.bin", "teacher.bin"
    for name in (*models, "terms/law/de.txt", "out/notes/out.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "own.py").write_text(CODE)
    (tmp_path / "wrap.py").write_text("from own import wrap\n")

    def plan(method, task=""):
        text = f"episodes = 8\ncontrols = false\n[[methods]]\n{method}\n[[tasks]]\n{task}"
        (tmp_path / "bench.toml").write_text(text)
        (planned,) = make_plan(tmp_path / "bench.toml", tmp_path / "out/runs").tasks
        return (
            planned.rows[0].candidates[0].job
            if task
            else planned.started(planned.rows[0].candidates[0].job)
        )

    return lambda *tables: plan(*tables).folder


@pytest.mark.parametrize(
    ("setting", "changed"),
    [
        ('reward = "scorer(judge)"', "judge/deep/model.bin"),
        ('reward = "bleu + 0.1*noisy(similarity(judge))"', "judge/config.json"),
        ('shaping = "potential(scorer(judge))"', "judge/deep/model.bin"),
        ('wrapper = "wrap.py:wrap"', "own.py"),
        ('teacher = "hf:judge"', "judge/deep/model.bin"),
        ("lr = 0.1", "teacher.bin"),
        ("lr = 0.1", "terms/law/de.txt"),
    ],
)
def test_a_changed_model_or_file_gives_a_new_run(folder_of, tmp_path, setting, changed):
    name = "rloo" if "wrapper" in setting else "own.py:Pupil"
    method = f'method = "{name}"\nsettings.{setting}'
    before = folder_of(method)
    (tmp_path / "out/notes/out.txt").write_text("what the method wrote")
    assert folder_of(method) == before
    with (tmp_path / changed).open("a") as file:
        file.write("\n# changed")
    assert folder_of(method) != before


def test_a_file_in_a_scripts_table_of_settings_counts(folder_of, tmp_path):
    (tmp_path / "loop.py").write_text("def main(trial, files): ...\n")
    script = 'script = "loop.py:main"\nsettings.files.teacher = "teacher.bin"'
    before = folder_of(script)
    (tmp_path / "teacher.bin").write_text("2")
    assert folder_of(script) != before


def test_a_changed_column_gives_a_new_run(folder_of, tmp_path):
    def with_domain(domain):
        for split in ("train", "dev", "test"):
            row = {"translation": {"de": f"ein {split}", "en": f"a {split}"}, "domain": domain}
            (tmp_path / f"corpus/{split}.jsonl").write_text(json.dumps(row) + "\n")
        return folder_of('method = "rloo"', 'task = "corpus"\npair = "de-en"')

    (tmp_path / "corpus").mkdir()
    assert with_domain("law") == with_domain("law") != with_domain("medicine")


def test_a_changed_warm_start_gives_a_new_run(tmp_path):
    config = 'episodes = 8\nmethods = [{method = "rloo"}]\n[[tasks]]\ntrack = "polish"\n'
    (tmp_path / "bench.toml").write_text(config + 'init = "start.safetensors"')

    def from_a_copy_of(name):
        shutil.copyfile(SHIPPED[name], tmp_path / "start.safetensors")
        (task,) = make_plan(tmp_path / "bench.toml", tmp_path / "runs").tasks
        return task.started(task.rows[-1].candidates[0].job).folder

    assert from_a_copy_of("pretrained") != from_a_copy_of("pretrained-full")
