import json
import os
import signal
import sys
import traceback
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pytest
import torch

from mtgym import MtgymError
from mtgym.models import Checkpoint
from mtgym.training import Method, RunFolder, load_method, train
from run_outcomes import TINY, interrupt_at, outcome

SHORT = replace(TINY, steps=3, evaluations=2)
AGENT = load_method("reinforce")(batch_size=3, kl=0, lr=0.02)
USER_FILE = """
import numpy as np
from gymnasium.vector import VectorRewardWrapper
from mtgym.rewards import Shaping

class Curious(Shaping):
    def __init__(self):
        self.seen, self.rng = {}, np.random.default_rng(0)

    def bonus(self, steps):
        for step in steps:
            self.seen[step.after] = self.seen.get(step.after, 0) + 1
        return np.array([self.rng.random() / self.seen[step.after] for step in steps])

class Fading:
    calls = 0

    def __call__(self, step):
        self.calls += 1
        return step.action / self.calls

fading = Fading()

class Jitter(VectorRewardWrapper):
    def rewards(self, rewards):
        return rewards + self.np_random.normal(size=len(rewards))
"""

forks = pytest.mark.skipif(
    not hasattr(os, "fork") or torch.cuda.is_available(), reason="forks, which CUDA does not allow"
)


def in_a_child(work):
    """Its exit status. A fork saves importing torch again."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            work()
            status = 0
        except KeyboardInterrupt:
            status = 130
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def train_until_operation(number, fault, path):
    """The fault comes just before that many-th opening, renaming or removal of the run's files."""
    operations = count()

    def watch(event, arguments):
        touches = event in ("open", "os.rename", "os.remove") and str(path) in str(arguments[0])
        if touches and next(operations) == number:
            os.kill(os.getpid(), fault)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    train(AGENT, path, SHORT)


@forks
@pytest.mark.parametrize(
    ("fault", "status", "stride"), [(signal.SIGKILL, -9, 1), (signal.SIGINT, 130, 4)]
)
def test_a_signal_between_any_two_file_operations_changes_nothing(fault, status, stride, tmp_path):
    whole = outcome(train(AGENT, tmp_path / "whole", SHORT))
    for number in count(0, stride):
        path = tmp_path / f"run-{number}"
        ended = in_a_child(lambda: train_until_operation(number, fault, path))  # noqa: B023
        if ended == 0:
            break
        assert ended == status
        assert outcome(train(AGENT, path, SHORT, resume=True)) == whole, number
    assert number > 20


@forks
@pytest.mark.parametrize("room", [100, 20_000, 90_000], ids=["run.json", "start", "later"])
def test_a_full_disk_is_named_and_loses_only_the_latest_steps(room, tmp_path):
    import resource

    def train_without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(MtgymError, match=r"Cannot write to"):
            train(AGENT, tmp_path / "run", SHORT)

    whole = outcome(train(AGENT, tmp_path / "whole", SHORT))
    assert in_a_child(train_without_room) == 0
    assert not list((tmp_path / "run").glob("*.partial"))
    assert RunFolder(tmp_path / "run").last.exists() == (room == 90_000)
    assert outcome(train(AGENT, tmp_path / "run", SHORT, resume=True)) == whole


@forks
@pytest.mark.parametrize("resume", [False, True])
def test_a_second_process_cannot_write_a_folder_in_use(resume, tmp_path):
    def intrude():
        with pytest.raises(MtgymError, match="Another process" if resume else "already holds"):
            train(AGENT, tmp_path / "run", SHORT, resume=resume)

    def on_step(record):
        assert in_a_child(intrude) == 0

    run = train(AGENT, tmp_path / "run", SHORT, on_step=on_step)
    assert outcome(run) == outcome(train(AGENT, tmp_path / "alone", SHORT))


def edited(change):
    return lambda content: json.dumps(change(json.loads(content))).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("last.safetensors", lambda content: content[:-1], "last.safetensors is damaged"),
        ("last.safetensors", lambda content: b"", "last.safetensors is damaged"),
        (
            "last.safetensors",
            lambda content: content.replace(rb"format\": 1", rb"format\": 2"),
            "format version 2, and this mtgym reads up to 1. Upgrade",
        ),
        ("run.json", lambda content: content[:100], "Cannot read"),
        ("run.json", edited(lambda run: run | {"format": 2}), "format version 2"),
        ("run.json", edited(lambda run: {"format": 1}), "lacks method"),
        (
            "run.json",
            edited(lambda run: run | {"settings": run["settings"] | {"novelty": 1}}),
            "from a newer mtgym",
        ),
        ("metrics.jsonl", lambda content: b"?" + content[1:], "Cannot read"),
    ],
)
def test_a_damaged_or_newer_run_is_refused_and_left_alone(name, damage, message, tmp_path, cli):
    run = train(AGENT, tmp_path / "run", replace(SHORT, steps=1))
    (run.path / name).write_bytes(damage((run.path / name).read_bytes()))
    before = {file: file.read_bytes() for file in run.path.iterdir()}
    result = cli("train", "reinforce", "--out", run.path, "--resume")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert message in result.err
    assert {file: file.read_bytes() for file in run.path.iterdir()} == before


def test_a_half_written_record_is_ignored_and_then_dropped(tmp_path):
    whole, run = train(AGENT, tmp_path / "whole", SHORT), RunFolder(tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        train(AGENT, run.path, SHORT, on_step=interrupt_at(1))
    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 2, "epis')
    assert len(run.metrics()) == 2
    assert outcome(train(AGENT, run.path, SHORT, resume=True)) == outcome(whole)


@pytest.mark.parametrize("failing", ["best", "last"])
def test_best_is_never_from_steps_that_were_lost(failing, tmp_path, monkeypatch):
    """Under a budget in seconds, those steps would not be taken again."""
    run, save = RunFolder(tmp_path / "run"), Checkpoint.save

    @dataclass
    class Marking(Method):  # every model ties on dev, so each is the best so far
        def update(self, context, batches):
            context.decoder.output_bias.data[context.tokenizer.pad_id] += 1

    def fail_at_step_2(checkpoint, path):
        if checkpoint.decoder.output_bias.sum() == 2 and path == getattr(run, failing):
            raise KeyboardInterrupt
        save(checkpoint, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", fail_at_step_2)
        train(Marking(), run.path, replace(TINY, steps=3))
    monkeypatch.setattr(Marking, "update", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        train(Marking(), run.path, replace(TINY, steps=3), resume=True)
    assert Checkpoint.load(run.best).decoder.output_bias.sum() == run.metrics()[-1]["steps"]


@pytest.mark.parametrize(
    "own",
    [
        {"shaping": "mine.py:Curious"},
        {"shaping": "potential + 2*bonus(mine.py:fading)"},
        {"wrapper": ("mine.py:Jitter",)},
    ],
    ids=str,
)
def test_the_state_of_a_shaping_or_wrapper_is_resumed(own, tmp_path, monkeypatch):
    def train_as_a_new_process(out, **options):
        for name in [name for name in sys.modules if name.startswith("mtgym_user_")]:
            monkeypatch.delitem(sys.modules, name)
        return train(AGENT, out, replace(SHORT, **own), **options)

    (tmp_path / "mine.py").write_text(USER_FILE)
    monkeypatch.chdir(tmp_path)
    whole = outcome(train_as_a_new_process("whole"))
    with pytest.raises(KeyboardInterrupt):
        train_as_a_new_process("broken", on_step=interrupt_at(2))
    assert outcome(train_as_a_new_process("broken", resume=True)) == whole


def test_a_methods_counter_and_float32_come_back_as_such(tmp_path):
    @dataclass
    class Keeping(Method):
        def setup(self, context):
            self.seen, self.level = Counter(), np.float32(1)

        def update(self, context, batches):
            self.seen[context.spent.steps] += 1
            self.level = self.level / 3
            context.log(level=self.level, seen=self.seen.total())

    whole = outcome(train(Keeping(), tmp_path / "whole", SHORT))
    with pytest.raises(KeyboardInterrupt):
        train(Keeping(), tmp_path / "broken", SHORT, on_step=interrupt_at(2))
    assert outcome(train(Keeping(), tmp_path / "broken", SHORT, resume=True)) == whole
