"""Logs of preferences: reading them, collecting them, and training on them."""

import json
import math
from itertools import combinations
from pathlib import Path

import pytest
import torch

from mtgym import MtgymError, MtgymWarning
from mtgym.checks.gradient import table_checkpoint
from mtgym.data import Dataset
from mtgym.data.feedback_log import holds_preferences, read_preferences
from mtgym.models import Checkpoint
from mtgym.training import RunSettings, load_method, train
from oracles import exact_log_probs, expected_reward, sentence_bleu

FIXTURE = Path(__file__).parents[1] / "fixtures" / "preferences-format-1.jsonl"
TINY = Dataset("tiny")


@pytest.fixture
def table(tmp_path):
    table_checkpoint(spread=0.5).save(tmp_path / "table")
    return str(tmp_path / "table")


def read(path, columns=None):
    return [tuple(pair) for _, pair in read_preferences(path, columns)]


def test_the_first_format_opens():
    assert read(FIXTURE) == [
        ("gato negro", "black cat", "cat black"),
        ("un gato duerme", "a cat sleeps", ""),
    ]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('source,chosen,rejected\nx y,"a, b",c\n', None),
        ("\ufeffMy pairs\r\n\r\nRejected;Id;Chosen;SRC;Tie\r\nc;1;a, b;x y;no\r\n;;;;\r\n", None),
        ('{"prompt": "x y", "chosen": " a, b", "rejected": " c", "score_chosen": 3}', None),
        (
            '[{"prompt": [{"role": "user", "content": "x y"}], "chosen": [{"content": "a, b"}], '
            '"rejected": [{"role": "assistant", "content": "c"}]}]',
            None,
        ),
        ("es\tbad\tgood\nx y\tc\ta, b\n", "source=es,chosen=good,rejected=bad"),
        ("source\tmt\tscore\tchosen\trejected\nx y\tc\t1\ta, b\tc\n", "chosen=chosen"),
    ],
)
def test_each_way_to_save_a_pair_gives_the_same_one(tmp_path, content, columns):
    (log := tmp_path / "log").write_bytes(content.encode())
    assert holds_preferences(log, columns)
    assert read(log, columns) == [("x y", "a, b", "c")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,mt,score,chosen,rejected\nx,a,1,a,b\n", "both ratings and preferences"),
        ("source,prompt,chosen,rejected\nx,Translate x,a,b\n", "--columns source="),
        ("source,chosen,other\nx,a,b\n", "no column is called rejected"),
        ("source,chosen,rejected\nx,a,b\nx,a,#N/A\n", "line 3: the row has no rejected"),
        ("source,chosen,rejected\nx,a,a\n", "no pair that is not a tie"),
        ('{"prompt": [{"content": "x"}, {}], "chosen": "a", "rejected": "b"}', "expected text"),
    ],
)
def test_what_does_not_settle_a_pair_is_refused(tmp_path, content, message):
    (log := tmp_path / "log").write_text(content)
    with pytest.raises(MtgymError, match=message):
        assert holds_preferences(log) and read(log)


def test_ties_are_left_out_contradictions_kept_and_both_counted(tmp_path):
    rows = ["x,a,b,", "x,a,b,0", "x,b,a,", "y,b,a,", "x,a,a,", "x,a,c,TRUE"]
    (log := tmp_path / "log.csv").write_text("\n".join(["source,chosen,rejected,tie", *rows]))
    with pytest.warns(MtgymWarning, match="of 6 pairs, 2 are ties .* 3 contradict"):
        assert ["".join(pair) for pair in read(log)] == ["xab", "xab", "xba", "yba"]


@pytest.mark.parametrize("name", ["ips", "expert-iteration", "q-learning", None])
def test_what_needs_ratings_says_so(cli, tmp_path, table, name):
    command = (
        ["train", name, "--init", table, "--out", tmp_path / "run"] if name else ["estimate", table]
    )
    result = cli(*command, "--log", FIXTURE)
    assert result.status == 1 and "needs ratings" in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore:.*contradict")
def test_dpo_on_bradley_terry_labels_reaches_the_tilted_warm_start(tmp_path, table):
    """With exp(R) as the odds, i beats j in exactly odds[i] of their odds[i] + odds[j] pairs."""
    odds, beta = {"black cat": 4, "cat": 2, "a cat": 1, "cat black": 3}, 0.5
    rows = [
        f"gato negro,{won},{lost}\n" * odds[won]
        for pair in combinations(odds, 2)
        for won, lost in (pair, pair[::-1])
    ]
    (log := tmp_path / "pairs.csv").write_text("prompt,chosen,rejected\n" + "".join(rows))
    method = load_method("dpo")(beta=beta, lr=0.1, batch_size=30)
    run = train(method, tmp_path / "run", RunSettings(init=table, log=str(log), steps=150))
    assert run.metrics()[1]["loss"] == pytest.approx(math.log(2))

    texts = [[*TINY.tokenizer.encode(text), TINY.tokenizer.eos_id] for text in odds]
    start, reached = (
        exact_log_probs(Checkpoint.load(path).decoder, 1, texts) for path in (table, run.last)
    )
    optimum = start + torch.tensor([*odds.values()]).log() / beta
    torch.testing.assert_close(reached.softmax(0), optimum.softmax(0), atol=2e-3, rtol=0)


@pytest.mark.filterwarnings("ignore:.*contradict")
@pytest.mark.parametrize("name", ["dpo", "cpo"])
def test_collected_pairs_follow_the_reward_and_teach_more_than_shuffled(cli, tmp_path, table, name):
    log = tmp_path / "pairs.jsonl"
    result = cli("collect", table, "--pairs", "--episodes", 1000, "--out", log)
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    assert f"Wrote {len(rows)} pairs" in result.err and f"{500 - len(rows)} ties" in result.err
    for row in rows:
        references = TINY.corpus.references[TINY.corpus.sources.index(row["source"])]
        assert sentence_bleu(row["chosen"], references) > sentence_bleu(row["rejected"], references)

    values = []
    for shuffle in (False, True):
        settings = RunSettings(init=table, log=str(log), steps=30, shuffle_rewards=shuffle)
        run = train(load_method(name)(lr=0.1), tmp_path / str(shuffle), settings)
        assert run.metrics()[-1]["episodes"] == 30 * 64 * 2
        decoder = Checkpoint.load(run.last).decoder
        values.append(sum(expected_reward(decoder, TINY, i).item() for i in range(3)) / 3)
    assert values[0] > values[1] + 0.1
