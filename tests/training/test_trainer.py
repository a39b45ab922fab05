from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from mtgym import MtgymError, MtgymWarning
from mtgym.models import Checkpoint, Sequences, TransformerConfig
from mtgym.training import Method, RunSettings, evaluate, load_method, method_names, train
from mtgym.training.optimizer import lr_factor
from oracles import table_context

TINY = RunSettings(task="tiny", model=TransformerConfig(16, 2, 32, 1, 1), steps=6, evaluations=3)
RLOO = load_method("rloo")


def weights(run):
    decoder = Checkpoint.load(run.last).decoder
    return torch.nn.utils.parameters_to_vector(decoder.parameters())


def untimed(run):
    timed = ("seconds", "episodes_per_second")
    return [{k: v for k, v in record.items() if k not in timed} for record in run.metrics()]


def interrupt_at(step):
    def listen(record):
        if record["steps"] == step:
            raise KeyboardInterrupt

    return listen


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
    assert torch.equal(weights(whole), weights(resumed))
    assert untimed(whole) == untimed(resumed)


def test_another_seed_gives_another_run_and_the_callers_generator_is_untouched(tmp_path):
    before = torch.get_rng_state()
    runs = [train("rloo", tmp_path / str(s), RunSettings(steps=1, seed=s)) for s in (0, 1)]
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
def test_a_run_on_cuda_opens_on_the_cpu(name, tmp_path):
    run = train(name, tmp_path / "run", RunSettings(steps=2, evaluations=1, device="cuda"))
    on_cpu = evaluate(run.last, split="dev").scores.bleu
    assert on_cpu == pytest.approx(run.metrics()[-1]["dev_bleu"], abs=0.5)
