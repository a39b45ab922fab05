"""Defaults suit the model that a run starts from, and a value that is given always wins."""

import pickle
from dataclasses import replace

import pytest

from mtgym.training import RunFolder, RunSettings, load_method, train
from mtgym.training.runs.start_defaults import for_start

TINY = RunSettings(task="tiny", steps=1, evaluations=1)
CORE = "pretrained-tatoeba-core"


def recorded(folder):
    return RunFolder(folder).description()["method_settings"]


@pytest.mark.parametrize(("flags", "kl"), [([], 0.002), (["--kl", 0.03], 0.03)])
def test_a_flag_wins_even_at_the_usual_default(cli, tmp_path, flags, kl):
    command = ["train", "rloo", "--task", "tiny", "--out", tmp_path, *flags]
    assert cli(*command, "--steps", 1).status == 0
    assert cli(*command, "--steps", 2, "--resume").status == 0
    assert recorded(tmp_path)["kl"] == kl


@pytest.mark.parametrize(("given", "kl"), [({}, 0.002), ({"kl": 0.03}, 0.03)])
def test_so_does_an_argument_through_copies(tmp_path, given, kl):
    method = pickle.loads(pickle.dumps(replace(load_method("rloo")(**given), samples=2)))
    assert recorded(train(method, tmp_path, TINY).path)["kl"] == kl
    assert method.kl == 0.03


def test_from_a_trained_model_mle_slows_down_and_an_agent_keeps_its_pull(tmp_path):
    warm = train("mle", tmp_path / "warm", TINY).path
    for name in ("mle", "grpo"):
        train(name, tmp_path / name, replace(TINY, init=str(warm)))
    assert (recorded(warm)["lr"], recorded(tmp_path / "mle")["lr"]) == (3e-3, 6e-4)
    assert recorded(tmp_path / "grpo") == load_method("grpo")().settings()
    assert recorded(tmp_path / "grpo")["kl"] == 0.2


@pytest.mark.parametrize(("flags", "lr"), [([], 3e-5), (["--lora", 2], 5e-4)])
def test_a_hugging_face_model_gets_its_own_rate_and_batch(cli, tmp_path, flags, lr, request):
    pytest.importorskip("peft")
    base = request.config.rootpath / "tests/fixtures/causal-format-1/base"
    start = ["--init", f"hf:{base}", "--prompt", "{source} =", *flags]
    result = cli("train", "grpo", *start, "--task", "tiny", "--steps", 1, "--out", tmp_path)
    assert result.status == 0, result.err
    assert (recorded(tmp_path)["lr"], recorded(tmp_path)["batch_size"]) == (lr, 8)


@pytest.mark.parametrize("name", ["reinforce", "ppo", "grpo", "actor-critic", "mixer", "sb3-ppo"])
def test_each_pull_to_the_start_is_weak_from_random_weights(name):
    method = load_method(name)()
    assert for_start(method, "random").kl <= for_start(method, "trained").kl / 10


TUNED = """reinforce scst rloo ppo grpo actor-critic td-actor-critic q-learning dqn mrt dpo cpo ips
expert-iteration sb3-ppo sb3-a2c sb3-dqn self-training"""


@pytest.mark.parametrize("name", TUNED.split())
@pytest.mark.parametrize("start", ["warmup", "random", "env"])
def test_every_agent_tunes_three_settings_and_only_lr_follows_its_default(name, start):
    method = for_start(load_method(name)(), start)
    ranges = method.tuning_ranges
    assert len(ranges) == 3 and ranges.pop("lr") == (method.lr / 4, method.lr * 4)
    for end in (0, 1):
        moved = replace(method, **{setting: ends[end] for setting, ends in ranges.items()})
        assert ranges.items() <= for_start(moved, start).tuning_ranges.items()
    assert all(0 < low < high for low, high in ranges.values())


def test_the_range_of_the_pull_holds_the_default_from_each_start():
    methods = [load_method("rloo")(), load_method("grpo")(), load_method("grpo")(variant="dr-grpo")]
    for method in (for_start(each, start) for each in methods for start in ("warmup", "env")):
        low, high = method.tuning_ranges["kl"]
        assert low < method.kl < high


def test_a_policy_in_an_env_has_defaults_of_its_own_or_those_of_random_weights(tmp_path):
    settings = replace(TINY, task=None, env="mtgym/Grammar-v0", steps=2)
    own = recorded(train("td-actor-critic", tmp_path, settings).path)
    assert (own["samples"], own["critic_warmup"]) == (1, 0.1)
    assert for_start(load_method("td-actor-critic")(), "random").samples == 4
    assert for_start(load_method("rloo")(), "env").kl == 0.002


def test_a_departure_names_only_what_is_turned_on():
    assert "KL" in load_method("rloo")().departure and not load_method("rloo")(kl=0).departure
    assert "leave-one-out" in load_method("ppo")().departure
    assert load_method("ppo")(centre=False, kl=0).departure == "It takes each epoch in one step."


def test_rloo_learns_the_grammar_from_random_weights(tmp_path):
    run = train("rloo", tmp_path, RunSettings(task="grammar", evaluations=1))
    assert run.metrics()[-1]["dev_bleu"] > 90


@pytest.mark.parametrize("name", ["dqn", "td-actor-critic"])
def test_shaping_leaves_the_discount_alone(tmp_path, name):
    run = train(load_method(name)(batch_size=2), tmp_path, replace(TINY, shaping="potential"))
    assert recorded(run.path)["gamma"] == 1


@pytest.mark.parametrize(("name", "init", "lr"), [("rloo", None, 5e-4), ("mle", CORE, 3e-3)])
def test_a_task_starts_from_its_shipped_warm_start(tmp_path, name, init, lr):
    def stop(record):
        raise StopIteration(record["dev_bleu"])

    with pytest.raises(StopIteration) as stopped:
        train(name, tmp_path, RunSettings(task="tatoeba-core", init=init), on_step=stop)
    assert stopped.value.value > 30
    assert RunFolder(tmp_path).description()["settings"]["init"] == CORE
    assert recorded(tmp_path)["lr"] == lr


def test_one_wrapper_or_metric_may_be_a_string():
    settings = RunSettings(wrapper="f.py:g", metric="chrf++")
    assert (settings.wrapper, settings.metric) == (("f.py:g",), ("chrf++",))


@pytest.mark.parametrize("flags", [["--out", "~nobody9/x"], ["--task", "a\0b", "--out", "run"]])
def test_an_impossible_path_gets_a_message(cli, flags):
    result = cli("train", "rloo", *flags)
    assert result.status in (1, 2) and "Traceback" not in result.err
