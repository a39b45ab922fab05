import gzip
import json
import re
import statistics

import numpy as np
import pytest
import sacrebleu

from mtgym_baselines.mert import nbest_file
from mtgym_baselines.mert.nbest_file import read_nbest

REFERENCES = ["the cat sat on the mat", "it is a fine day today", "so be it then"]
LINES = [
    "0 ||| the cat ||| lm: -1 -2 w: -2 ||| -1",
    "0 ||| the cat sat on a mat ||| lm: -3 -2.5 w: -6 ||| -3",
    "0 |||  ||| lm: -4 -1 w: 0 ||| -4",
    "1 ||| fine day ||| lm: -2 -3 w: -2 ||| -2",
    "1 ||| it is a fine day today ||| lm: -5 -4 w: -6 ||| -5",
    "2 ||| so be it ||| lm: -1 -1 w: -3 ||| -1",
]
BEST = ["the cat sat on a mat", "it is a fine day today", "so be it"]


@pytest.fixture
def mert(cli, tmp_path):
    def run(lines, *flags):
        for name, content in (("list", lines), ("ref", REFERENCES)):
            (tmp_path / name).write_text("".join(f"{line}\n" for line in content), "utf-8")
        return cli("mert", "--nbest", tmp_path / "list", "--ref", tmp_path / "ref", *flags)

    return run


def test_on_a_real_list_it_matches_moses_and_its_weights_give_its_score(cli, outside_data):
    nbest, reference = outside_data / "nbest/nbest.txt.gz", outside_data / "nbest/reference.txt"
    rows = [line.split("|||") for line in gzip.decompress(nbest.read_bytes()).decode().splitlines()]
    features = np.array([[float(v) for v in row[2].split() if v[-1] != ":"] for row in rows])
    references, scores = reference.read_text("utf-8").splitlines(), []
    for seed in range(5):
        flags = ["--tokenize", "none", "--restarts", 20, "--seed", seed, "--json"]
        result = json.loads(cli("mert", "--nbest", nbest, "--ref", reference, *flags).out)
        tops = (features * result["weights"]).sum(axis=1).reshape(100, 100).argmax(axis=1)
        texts = [rows[100 * sentence + top][1].strip() for sentence, top in enumerate(tops)]
        exact = sacrebleu.corpus_bleu(texts, [references], tokenize="none", force=True).score
        assert result["bleu"] == pytest.approx(exact, abs=1e-9)
        assert result["first_entries_bleu"] == pytest.approx(7.22, abs=0.005)
        scores.append(result["bleu"])
    assert statistics.median(scores) >= 10.01


@pytest.mark.parametrize("metric", ["bleu", "chrf", "ter"])
def test_each_metric_reaches_the_best_entries_against_several_references(mert, metric, tmp_path):
    (tmp_path / "more").write_text("a cat sat on a mat\n\nso be it\n")
    result = json.loads(mert(LINES, "--ref", tmp_path / "more", "--metric", metric, "--json").out)
    references = [REFERENCES, ["a cat sat on a mat", None, "so be it"]]
    exact = getattr(sacrebleu, f"corpus_{metric}")(BEST, references).score
    assert result[metric] == pytest.approx(exact)
    assert result["features"] == ["lm[0]", "lm[1]", "w"]


@pytest.mark.parametrize(
    "respell",
    [
        lambda lines: [line.replace(":", "=") for line in lines],
        lambda lines: [re.sub(r"\w+: ", "", line) for line in lines],
        lambda lines: [re.sub(r"lm: (\S+)", r"lm: \1 lm:", line) for line in lines],
        lambda lines: [line + " ||| 0-0 1-1 ||| more" for line in lines],
        lambda lines: [line.replace(" ||| ", "|||") + "\r" for line in lines],
        lambda lines: [*lines, "", *lines],
        lambda lines: lines[3:] + lines[:3],
    ],
    ids=["new labels", "no labels", "label twice", "extra fields", "tight", "twice", "unsorted"],
)
def test_other_spellings_of_a_list_give_the_same_result(mert, respell):
    plain, other = (json.loads(mert(lines, "--json").out) for lines in (LINES, respell(LINES)))
    assert other["bleu"] == pytest.approx(sacrebleu.corpus_bleu(BEST, [REFERENCES]).score)
    assert other["weights"] == pytest.approx(plain["weights"])
    assert other["hypotheses"] == 6


def test_features_are_matched_by_label_and_sparse_ones_may_be_absent(tmp_path):
    (tmp_path / "list").write_text(
        "0 ||| a ||| A= 1 2 B= 3 ||| 0\n0 ||| a ||| w_a= 7 B= 6 A= 4 5 ||| 0\n"
    )
    nbest = read_nbest(tmp_path / "list", 1)
    assert nbest.names == ["A[0]", "A[1]", "B", "w_a"]
    assert nbest.features.tolist() == [[1, 2, 3, 0], [4, 5, 6, 7]]


def test_the_table_gives_the_weights_in_full_and_the_plot_is_drawn(mert, tmp_path):
    weights = json.loads(mert(LINES, "--json").out)["weights"]
    out = mert(
        [line.replace("w:", "[red]\x1b:") for line in LINES], "--plot", tmp_path / "a.svg"
    ).out
    assert all(repr(weight) in out for weight in weights)
    assert r"[red]\x1b" in out
    score = sacrebleu.corpus_bleu(BEST, [REFERENCES]).score
    assert f"BLEU {score:.2f}" in out
    assert f"tuned: {score:.2f}" in (tmp_path / "a.svg").read_text("utf-8")


def test_lists_with_no_choice_are_scored_as_they_are(mert, tmp_path):
    lines = [f"{number} ||| {text} ||| w: 0 ||| 0" for number, text in enumerate(REFERENCES)]
    result = json.loads(mert(lines, "--json", "--plot", tmp_path / "a.png").out)
    assert (result["bleu"], result["weights"]) == (pytest.approx(100), [1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 ||| so", "expected `id"),
        ("-1 ||| so ||| lm: 1 1 w: 1 ||| 0", "whole number"),
        ("3 ||| so ||| lm: 1 1 w: 1 ||| 0", "id 3 has no reference"),
        ("2 ||| so ||| lm: 1 w: 1 ||| 0", "'lm' has 1 values, but 2"),
        ("2 ||| so ||| lm: 1 1,5 w: 1 ||| 0", "'1,5'"),
        ("2 ||| so ||| lm: 1 nan w: 1 ||| 0", "finite"),
        ("2 ||| so ||| lm: 1 1 w: 1 ||| -inf", "total must be"),
        ("2 ||| so ||| lm: 1 1 w: 1 a_b= " + "1 " * 200 + "||| 0", "limit of 200 features"),
    ],
)
def test_a_bad_line_is_named(mert, line, message, tmp_path):
    result = mert([*LINES, line])
    assert result.status == 1
    assert f"{tmp_path / 'list'}, line 7: " in result.err and message in result.err


def test_other_mistakes_get_a_message(mert, monkeypatch):
    assert "no hypothesis with the id 2" in mert(LINES[:-1]).err
    assert "holds no hypothesis" in mert([]).err
    assert "restarts must be" in mert(LINES, "--restarts", -1).err
    assert ".png, .svg or .pdf" in mert(LINES, "--plot", "a.txt").err
    assert "no folder" in mert(LINES, "--plot", "nowhere/a.png").err
    monkeypatch.setattr(nbest_file, "MAX_HYPOTHESES", 6)
    assert mert(["", *LINES]).status == 0
    # The size is refused before any line is parsed.
    assert "line 8: more than the limit of 6" in mert(["malformed", "", *LINES]).err


def test_decomposed_accents_in_a_list_are_named(mert):
    result = mert([*LINES, "2 ||| cafe\u0301 ||| lm: 1 1 w: 1 ||| 0"])
    assert result.status == 0 and "list, line 7: decomposed" in result.err
