import sys
from dataclasses import replace

import pytest

from mtgym import MtgymError
from mtgym.training import load_method, train
from run_outcomes import TINY, interrupt_at, outcome

RLOO = load_method("rloo")(batch_size=3)
WATCHED = replace(TINY, tensorboard=True)


def assert_mirrors(reader, run):
    reader.Reload()
    records = run.metrics()
    assert {"reward", "loss", "dev_bleu", "episodes"} <= set(reader.Tags()["scalars"])
    for name in reader.Tags()["scalars"]:
        logged = [each for each in records if name in each]
        events = reader.Scalars(name)
        assert [event.step for event in events] == [each["steps"] for each in logged]
        assert [event.value for event in events] == pytest.approx([each[name] for each in logged])


@pytest.fixture
def reader_of():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    return lambda path: events.EventAccumulator(str(path / "tensorboard"))


def test_tensorboard_shows_each_step_once_across_a_resume(reader_of, tmp_path):
    path = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        train(RLOO, path, WATCHED, on_step=interrupt_at(3))
    watching = reader_of(path).Reload()
    assert len(watching.Scalars("reward")) == 3
    run = train(RLOO, path, WATCHED, resume=True)
    assert_mirrors(reader_of(path), run)
    assert_mirrors(watching, run)
    assert outcome(run) == outcome(train(RLOO, tmp_path / "unwatched", TINY))


def test_it_can_be_added_to_a_finished_run(reader_of, tmp_path):
    train(RLOO, tmp_path / "run", TINY)
    run = train(RLOO, tmp_path / "run", WATCHED, resume=True)
    assert_mirrors(reader_of(run.path), run)


def test_a_missing_extra_is_named_before_the_run_begins(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(MtgymError, match=r"pip install 'mtgym\[tensorboard\]'"):
        train(RLOO, tmp_path / "run", WATCHED)
    assert not (tmp_path / "run").exists()
