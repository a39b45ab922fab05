import pytest

from mtgym.training import RunSettings, load_method, train


def records(method, tmp_path, **options):
    run = train(
        load_method(method)(**options), tmp_path, RunSettings(task="tiny", steps=2, evaluations=1)
    )
    return run.metrics()


def test_scst_logs_the_reward_of_the_greedy_decode(tmp_path):
    # A batch of 3 is all of tiny, which is also its dev split.
    start, first, _ = records("scst", tmp_path, batch_size=3)
    assert first["baseline"] == pytest.approx(start["dev_reward"])


def test_the_average_baseline_is_the_earlier_reward(tmp_path):
    _, first, second = records("reinforce", tmp_path)
    assert (first["baseline"], second["baseline"]) == pytest.approx((0, first["reward"]))


@pytest.mark.parametrize("method", ["rloo", "grpo", "ppo"])
def test_a_baseline_from_the_other_samples_has_their_mean(method, tmp_path):
    first = records(method, tmp_path)[1]
    assert first["baseline"] == pytest.approx(first["reward"], abs=1e-6) and first["reward"] > 0
