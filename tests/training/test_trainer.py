from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from mtgym import MtgymError, MtgymWarning
from mtgym.models import Checkpoint, Sequences, TransformerConfig
from mtgym.rewards import Reward
from mtgym.training import Method, RunSettings, evaluate, load_method, method_names, train
from mtgym.training.monitor import DevMonitor
from mtgym.training.optimizer import lr_factor
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import start_new
from oracles import table_context, table_run
from run_outcomes import TINY, interrupt_at, outcome, weights

RLOO = load_method("rloo")


@pytest.mark.parametrize(
    "method",
    [
        *method_names(),
        load_method("reinforce")(baseline="learned", kl=0.1, optimizer="rmsprop"),
    ],
    ids=lambda method: method if isinstance(method, str) else "with-state",
)
def test_a_seed_gives_the_same_run_even_if_it_is_interrupted(method, tmp_path):
    whole = train(method, tmp_path / "whole", TINY)
    with pytest.raises(KeyboardInterrupt):
        train(
            method,
            tmp_path / "broken",
            TINY,
            on_step=interrupt_at(min(3, len(whole.metrics()) - 1)),
        )
    resumed = train(method, tmp_path / "broken", TINY, resume=True)
    assert outcome(whole) == outcome(resumed)


def test_another_seed_gives_another_run_and_the_callers_generator_is_untouched(tmp_path):
    before = torch.get_rng_state()
    runs = [train("rloo", tmp_path / str(s), replace(TINY, steps=1, seed=s)) for s in (0, 1)]
    assert not torch.equal(*map(weights, runs))
    assert torch.equal(before, torch.get_rng_state())


def test_rloo_learns_tiny_from_rewards_and_logs_it(tmp_path):
    run = train(
        RLOO(lr=3e-3, batch_size=6, samples=16, entropy=0.05, kl=0),
        tmp_path / "run",
        replace(TINY, steps=250),
    )
    result = evaluate(run.last)
    assert all(
        text in refs for text, refs in zip(result.hypotheses, result.references, strict=True)
    )
    last = run.metrics()[-1]
    assert last["reward"] > 0.9
    assert last["episodes"] == last["reward_calls"] == 250 * 6 * 16
    wanted = {"advantage", "entropy", "length_ratio", "grad_norm", "episodes_per_second"}
    assert wanted | {"translations"} <= set(last)


@pytest.mark.parametrize(("unit", "amount"), [("steps", 3), ("episodes", 600), ("seconds", 0.2)])
def test_a_run_ends_with_the_first_step_that_reaches_its_budget(unit, amount, tmp_path):
    settings = replace(TINY, **{"steps": None, unit: amount})
    *_, before, last = train("rloo", tmp_path / "run", settings).metrics()
    assert before[unit] < amount <= last[unit]
    assert "dev_bleu" in last


def test_accumulated_batches_equal_one_large_batch(folder_task, tmp_path):
    model = TransformerConfig(16, 2, 32, 1, 1, dropout=0.0)
    settings = replace(TINY, task=str(folder_task), pair="de-en", model=model)
    mle = load_method("mle")(optimizer="sgd", lr=0.01, clip_norm=0)
    large = train(replace(mle, batch_size=12), tmp_path / "large", settings)
    parts = train(replace(mle, batch_size=4, accumulate=3), tmp_path / "parts", settings)
    torch.testing.assert_close(weights(large), weights(parts))


class Counting(Reward):
    scored = 0

    def score(self, sources, hypotheses, references):
        self.scored += len(hypotheses)
        return np.array([len(text) % 5 / 4 for text in hypotheses])


def ready_to_update(method, **settings):
    context = RunState(method, *start_new(method, replace(TINY, **settings))).context
    return context, lambda: method.update(context, [context.next_batch(method.batch_size)])


@pytest.mark.parametrize(
    "method",
    [
        *method_names(),
        load_method("mrt")(subset="beam", add_reference=True),
        load_method("raml")(samples=2, reward_weight=1.0),
    ],
    ids=lambda method: method if isinstance(method, str) else type(method).__name__,
)
def test_whatever_a_method_has_scored_counts_as_reward_calls(method):
    method = load_method(method)() if isinstance(method, str) else replace(method)
    reward = Counting()
    context, update = ready_to_update(method, reward=reward)
    update()
    assert context.spent.reward_calls == reward.scored <= context.spent.episodes


class HostTraffic(TorchFunctionMode):
    """Counts the calls that would copy between a GPU and the host, or wait for the GPU."""

    NAMES = "item tolist cpu numpy to tensor as_tensor __bool__ __int__ __float__ __index__"
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in self.NAMES.split()
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", method_names())
def test_transfers_to_and_from_the_host_do_not_grow_with_the_batch(name):
    kind, counts = load_method(name), []
    for size in (6, 60):  # SB3 pays for each 256 episodes, so both stay within one such round
        setting = "batch_size" if "batch_size" in kind().settings() else "beam"
        _, update = ready_to_update(kind(**{setting: size}))
        with HostTraffic() as traffic:
            update()
        counts.append(traffic.count)
    assert 0 < counts[1] < counts[0] + 54 / 2


def test_the_schedules():
    assert [lr_factor("linear", 0.2, x) for x in (0, 0.2, 0.6, 1)] == pytest.approx(
        [0.1, 1, 0.5, 0]
    )
    assert lr_factor("cosine", 0, 1 / 3) == pytest.approx(0.75)
    assert lr_factor("constant", 0, 0.9) == 1


def test_a_pass_meets_each_source_once():
    context = table_context(RLOO())
    passes = np.concatenate([context.next_batch(2).indices for _ in range(9)]).reshape(6, 3)
    assert (np.sort(passes) == [0, 1, 2]).all()
    assert len(np.unique(passes, axis=0)) > 1


def test_a_collapse_is_announced_and_best_keeps_the_start(tmp_path):
    @dataclass
    class Vandal(Method):
        def update(self, context, batches):
            context.decoder.output_bias.data[context.tokenizer.eos_id] += 100

    with pytest.warns(MtgymWarning, match="collapsed.*dev_bleu.*dev_length_ratio"):
        run = train(Vandal(), tmp_path / "run", RunSettings(steps=1))
    assert evaluate(run.path, split="dev").scores.bleu == run.metrics()[0]["dev_bleu"] > 30
    assert evaluate(run.last, split="dev").scores.bleu == 0


def test_output_that_shrinks_to_the_right_length_is_no_collapse():
    monitor = DevMonitor(table_run(RLOO()))
    ratios = [{"dev_bleu": 20.0, "dev_length_ratio": ratio} for ratio in (1.5, 1.0, 0.7)]
    assert [bool(monitor._check_collapse(each)) for each in ratios] == [False, False, True]


def test_rl_from_random_weights_names_the_remedy(folder_task, tmp_path):
    settings = replace(TINY, task=str(folder_task), pair="de-en", steps=1)
    with pytest.warns(MtgymWarning, match="random weights.*mtgym train mle.*--init"):
        train("rloo", tmp_path / "run", settings)


def test_a_run_is_never_overwritten_or_resumed_with_other_settings(tmp_path):
    run = train("rloo", tmp_path / "run", TINY)
    before = run.last.read_bytes()
    with pytest.raises(MtgymError, match="already holds a run"):
        train("rloo", run.path, TINY)
    with pytest.raises(MtgymError, match=r"lr = 0\.1"):
        train(RLOO(lr=0.1), run.path, TINY, resume=True)
    with pytest.raises(MtgymError, match="not empty"):
        train("rloo", tmp_path, TINY, resume=True)
    with run.locked(), pytest.raises(MtgymError, match="Another process"):
        train("rloo", run.path, TINY, resume=True)
    assert run.last.read_bytes() == before


def test_a_loss_of_nan_stops_the_run_and_the_checkpoint_stays(tmp_path):
    @dataclass
    class Broken(Method):
        def loss(self, context, batch):
            return context.decoder.output_bias.sum() * torch.nan

    with pytest.raises(MtgymError, match="not finite"):
        train(Broken(), tmp_path / "run", TINY)
    assert not Checkpoint.load(tmp_path / "run", last=True).decoder.output_bias.any()


def test_references_are_refused_to_a_method_that_does_not_declare_them():
    context = table_context(RLOO())
    with pytest.raises(MtgymError, match="reads_references"):
        context.references(context.batch([0]))


def test_a_wrapper_reaches_the_rollout_but_not_its_padding(tmp_path):
    (tmp_path / "w.py").write_text(
        "from gymnasium.wrappers.vector import TransformReward\n"
        "def wrap(envs): return TransformReward(envs, lambda r: 2 * r + 10)"
    )
    context = table_context(RLOO(), wrapper=(f"{tmp_path}/w.py:wrap",))
    rows = [
        [*context.tokenizer.encode("black cat"), 2],
        [2],
    ] * 150  # more than one environment's rows
    rollout = context.play(context.batch([1]), Sequences.from_lists(rows))
    assert rollout.rewards.tolist() == [[10, 10, 12], [10, 0, 0]] * 150
    assert rollout.returns[0].tolist() == [32, 22, 12]
    assert rollout.scores.tolist() == [1, 0] * 150


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", method_names())
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_run_on_cuda_opens_on_the_cpu(name, precision, tmp_path):
    settings = RunSettings(steps=2, evaluations=1, device="cuda", precision=precision)
    run = train(name, tmp_path / "run", settings)
    on_cpu = evaluate(run.last, split="dev").scores.bleu
    assert on_cpu == pytest.approx(run.metrics()[-1]["dev_bleu"], abs=0.5)
