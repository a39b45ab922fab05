"""The outer loop of the log-linear methods, through the trainer and the commands."""

import json

import numpy as np
import pytest
import sacrebleu
import torch

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Dataset, load_task
from mtgym.models import Checkpoint
from mtgym.search import Translator
from mtgym.training import RunSettings, evaluate, load_method, train
from mtgym.training.run_state import RunState
from mtgym_baselines.mert.method import Mert
from mtgym_baselines.mert.pool import Pool
from mtgym_baselines.search_aware import SearchAware
from oracles import all_hypotheses, random_table, table_context, table_row, take_log

NAMES = ["mert", "pro", "mira", "mrt-linear", "search-aware"]
TINY = Dataset("tiny")


@pytest.fixture(scope="module")
def small_task(tmp_path_factory):
    """A slice of the bundled task, with a blank source in dev."""
    folder, task = tmp_path_factory.mktemp("task"), load_task()
    for split, part, every in (("train", "warmup", 2), ("dev", "dev", 20)):
        corpus = task.split(part)
        pairs = [*zip(corpus.sources, corpus.references, strict=True)][::every]
        pairs += [("", ("Nothing was said here.",))] * (split == "dev")
        (folder / f"{split}.es").write_text("".join(f"{x}\n" for x, _ in pairs), "utf-8")
        (folder / f"{split}.en").write_text("".join(f"{y[0]}\n" for _, y in pairs), "utf-8")
    return folder


@pytest.fixture
def table(tmp_path):
    Checkpoint(random_table(TINY), "tiny", "es-en", 4).save(tmp_path / "table")
    return str(tmp_path / "table")


def converge(method, context):
    for _ in range(20):
        method.update(context, [])
        if context.stopped:
            return Translator(method.decoded_checkpoint(context)).translate(TINY.corpus.sources)
    raise AssertionError("no convergence")


@pytest.mark.parametrize("name", NAMES)
def test_it_starts_at_the_untuned_beam_and_ends_with_its_best_decoded_weights(
    name, small_task, tmp_path
):
    settings = RunSettings(task=str(small_task), init="pretrained", steps=3, evaluations=1)
    run = train(load_method(name)(beam=4, feature_split="train"), tmp_path / "run", settings)
    start, *rounds = run.metrics()
    untuned = evaluate("pretrained", task=small_task, split="dev", beam=4).scores.bleu
    assert start["dev_bleu"] == untuned == pytest.approx(100 * rounds[0]["reward"])
    assert rounds[1]["loss"] < rounds[1]["loss_before"]

    result = evaluate(run.last, split="dev")
    tuned = sacrebleu.corpus_bleu(result.hypotheses, [[r[0] for r in result.references]]).score
    assert tuned == pytest.approx(100 * max(each.get("reward", 0) for each in rounds))
    assert tuned > untuned + 1
    assert rounds[0]["episodes"] == rounds[0]["reward_calls"] == rounds[0]["pool_size"]
    assert run.description()["reads_references"]
    before, after = (
        Checkpoint.load(each).decoder.state_dict() for each in ("pretrained", run.last)
    )
    assert all(torch.equal(before[key], after[key]) for key in before)
    with pytest.raises(MtgymError, match="only tuned feature weights"):
        Checkpoint.load(run.last).export(tmp_path / "export")


@pytest.mark.parametrize("name", NAMES[:4])
def test_an_exhaustive_beam_fills_the_pool_at_once_and_the_loop_stops(name):
    method = load_method(name)(beam=40, feature_split="train")
    context = table_context(method, max_length=2, reward="chrf")
    converge(method, context)
    everything = 3 * len(all_hypotheses(TINY.tokenizer, 2))
    assert len(Pool(*method.pooled)) == everything
    assert context.spent.episodes == 2 * everything


def test_weights_that_decode_worse_are_not_kept(monkeypatch):
    method = Mert(feature_split="train")
    context = table_context(method, reward="chrf")
    converge(method, context)
    best = method.decoded_checkpoint(context).log_linear["weights"]
    monkeypatch.setattr(method, "fit", lambda pool, objective, w, rng: (-w, 0.0, 0.0))
    take_log(context)
    method.update(context, [])
    assert take_log(context)["reward"] < method.best_value
    assert method.decoded_checkpoint(context).log_linear["weights"] == best


@pytest.mark.parametrize("wanted", [1, 3])
def test_any_reward_is_tuned_as_a_mean_over_sentences(wanted):
    def reward(source, hypothesis, references):
        return -abs(len(hypothesis.split()) - wanted) - len(source)

    method = Mert(beam=30)
    context = table_context(method, max_length=3, reward=reward)
    assert [len(text.split()) for text in converge(method, context)] == [wanted] * 3
    assert method.best_value == pytest.approx(-np.mean(list(map(len, TINY.corpus.sources))))


def garden_path():
    """A beam of 2 holds `black` for one step. Then `a a` and `a sleeps` push `black cat` out."""
    decoder, ids = random_table(TINY, scale=0), TINY.tokenizer.encode
    choices = {
        (1, ""): {"a": 0.6, "black": 0.35},
        (1, "a"): {"a": 0.5, "sleeps": 0.45},
        (1, "black"): {"cat": 0.6, "a": 0.35},
        **{(1, text): {"": 1.0} for text in ("a a", "a sleeps", "black cat")},
    }
    for index in (0, 2):
        words = TINY.corpus.references[index][0].split()
        for t, word in enumerate([*words, ""][:4]):
            choices[index, " ".join(words[:t])] = {word: 1.0}
    for (index, prefix), options in choices.items():
        logits = decoder.table.data[table_row(decoder, index, ids(prefix))].fill_(-7)
        for word, probability in options.items():
            logits[(ids(word) or [2])[0]] = np.log(probability)
    return Checkpoint(decoder, "tiny", "es-en", 4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "found"), [(Mert, "a a"), (SearchAware, "black cat")])
def test_search_aware_tuning_keeps_a_path_that_final_lists_never_show(kind, found, seed):
    method = kind(beam=2, feature_split="train")
    context = RunState(method, garden_path(), TINY, RunSettings(seed=seed)).context
    assert converge(method, context) == ["a black cat sleeps", found, "a cat sleeps"]


def test_a_users_feature_is_tuned_but_only_runs_when_it_is_handed_over(cli, table, tmp_path):
    code, ran, run = tmp_path / "mine.py", tmp_path / "ran", tmp_path / "run"
    source = (
        f"import torch\nopen({str(ran)!r}, 'w').close()\n"
        "def unknown(tokenizer, sources, prefixes):\n"
        "    return torch.arange(tokenizer.vocab_size) == tokenizer.unk_id\n"
    )
    code.write_text(source)
    flags = ["--init", table, "--decoder", table, "--feature", f"{code}:unknown", "--out", run]
    assert cli("train", "mert", *flags, "--steps", 1).status == 0
    assert cli("train", "mert", "--out", run, "--resume", "--steps", 2).status == 0

    ran.unlink()
    code.write_text(source + "# changed, so that loading would run it again\n")
    refused = cli("evaluate", run)
    assert refused.status == 1 and "--feature FILE.py:unknown" in refused.err
    assert not ran.exists()
    listed = cli(
        "translate", run, "--feature", f"{code}:unknown", "--nbest", 800, stdin=b"gato negro"
    )
    for line in listed.out.splitlines():
        _, text, features, _ = line.split(" ||| ")
        values = dict(zip(features.split()[::2], map(float, features.split()[1::2]), strict=True))
        assert (values["unknown="], values["Decoder1="]) == (text.count("⁇"), values["LogProb="])
    assert "⁇" in listed.out
    assert "not tuned with" in cli("evaluate", table, "--feature", f"{code}:unknown").err


def test_tuning_follows_an_agent_and_an_agent_drops_the_tuned_weights_aloud(table, tmp_path):
    agent = train("rloo", tmp_path / "agent", RunSettings(init=table, steps=2))
    tuned = train("mert", tmp_path / "tuned", RunSettings(init=str(agent.last), steps=2))
    assert Checkpoint.load(tuned.last).beam == 8
    assert torch.equal(*(Checkpoint.load(run.last).decoder.table for run in (agent, tuned)))
    with pytest.warns(MtgymWarning, match="without its tuned feature weights"):
        again = train("rloo", tmp_path / "again", RunSettings(init=str(tuned.last), steps=1))
    checkpoint = Checkpoint.load(again.last)
    assert (checkpoint.log_linear, checkpoint.beam) == (None, None)


def test_features_learn_only_from_the_split_that_is_named():
    """`warmup` of `tiny` is its first sentence, so no other reference starts with `black`."""
    start = TINY.tokenizer.vocab_size + 1
    trigram = start * TINY.tokenizer.vocab_size + TINY.tokenizer.encode("black")[0]
    for method, seen in ((Mert(), False), (Mert(feature_split="train"), True)):
        models = method.decoded_checkpoint(table_context(method)).log_linear
        assert (trigram in models["trigrams"]["trigrams"]) == seen


def test_translate_writes_lists_that_mtgym_mert_reads(cli, small_task, tmp_path):
    settings = RunSettings(task=str(small_task), init="pretrained", steps=2, evaluations=1)
    run = train(Mert(beam=3, restarts=0), tmp_path / "run", settings)
    listed = cli("translate", run.path, "--nbest", 3, stdin=(small_task / "dev.es").read_bytes())
    (tmp_path / "nbest").write_text(listed.out, "utf-8")
    flags = ["--nbest", tmp_path / "nbest", "--ref", small_task / "dev.en", "--restarts", 0]
    result = json.loads(cli("mert", *flags, "--json").out)
    decoded = evaluate(run.path, split="dev").scores.bleu
    assert result["bleu"] >= result["first_entries_bleu"] == pytest.approx(decoded)
    assert result["features"] == list(Checkpoint.load(run.path).log_linear["weights"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("mert --lr 0.1", "--lr"),
        ("mert --beam 0", "beam must be positive"),
        ("mert --beam 20000", "10,000"),
        ("mert --restarts -1", "restarts must be"),
        ("mert --feature-split test", "warmup"),
        ("mert --decoder nowhere", "No checkpoint"),
        ("pro --pairs 0", "pairs must be"),
        ("mira --max-step 0", "max_step must be"),
        ("mrt-linear --final-temperature 9", "must not exceed"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(cli, flags, message, table, tmp_path):
    result = cli("train", *flags.split(), "--init", table, "--out", tmp_path / "run")
    assert result.status != 0 and message in result.err
    assert not (tmp_path / "run").exists()


def test_a_task_without_dev_and_shaping_are_refused(tmp_path):
    (tmp_path / "train.tsv").write_text("Hola.\tHello.\n")
    with pytest.raises(MtgymError, match="no dev split"):
        train("mert", tmp_path / "run", RunSettings(task=str(tmp_path), init="pretrained"))
    with pytest.raises(MtgymError, match="--shaping and --wrapper cannot reach"):
        table_context(Mert(), shaping="potential")
