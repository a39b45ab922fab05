import pytest
import sacrebleu

from mtgym import MtgymError
from mtgym.metrics import make_metric
from mtgym.rewards import make_reward

SOURCES = ["uno dos", "tres"]
HYPOTHESES = ["The dog sleeps on the mat.", "a cat"]
REFERENCES = [["the dog sleeps on a mat."], ["a black cat"]]
STREAMS = [[each for (each,) in REFERENCES]]

PLUGIN = """
import numpy as np
from mtgym.metrics import Metric
from mtgym.rewards import Reward, batched

class Ratio(Metric):
    width, higher_is_better = 2, False

    def __init__(self, *, extra=0):
        self.extra = extra

    def rows(self, sources, hypotheses, references):
        return [(len(x) + self.extra, len(y)) for x, y in zip(sources, hypotheses)]

    def score(self, statistics):
        return 100 * statistics[..., 0] / statistics[..., 1]

class Narrow(Ratio):
    width = 1

class Constant(Reward):
    def __init__(self, *, pay: float = 1):
        self.pay = pay

    def score(self, sources, hypotheses, references):
        return np.full(len(hypotheses), self.pay)

def gap(source, hypothesis, references):
    return len(hypothesis) - len(source)

gap.higher_is_better = False
gaps = batched(lambda xs, ys, _: [len(y) - len(x) for x, y in zip(xs, ys)])
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A file, which is also an installed package with entry points."""
    (tmp_path / "named_metrics.py").write_text(PLUGIN)
    info = tmp_path / "named_metrics-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: named-metrics\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[mtgym.metrics]\nbleu-ratio = named_metrics:Ratio\ngap = named_metrics:gap\n"
        "[mtgym.rewards]\nconstant = named_metrics:Constant\nbroken = absent_module:x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "named_metrics.py"


@pytest.mark.parametrize(
    ("text", "oracle"),
    [
        ("bleu", sacrebleu.BLEU(tokenize="char")),
        ("bleu(tokenize=13a, lowercase=true)", sacrebleu.BLEU(lowercase=True)),
        ("chrf(beta=1)", sacrebleu.CHRF(beta=1)),
        ("chrf++", sacrebleu.CHRF(word_order=2)),
        ("ter(case_sensitive=true)", sacrebleu.TER(case_sensitive=True)),
    ],
)
def test_names_options_and_defaults_equal_sacrebleu(text, oracle):
    score = make_metric(text, tokenize="char").corpus_score(HYPOTHESES, REFERENCES)
    assert score == pytest.approx(oracle.corpus_score(HYPOTHESES, STREAMS).score)


@pytest.mark.parametrize(
    ("text", "score", "higher_is_better"),
    [
        ("{}:Ratio", 100 * (7 + 4) / (26 + 5), False),
        ("bleu-ratio(extra=2)", 100 * (9 + 6) / (26 + 5), False),
        ("{}:gap", (19 + 1) / 2, False),
        ("gap", (19 + 1) / 2, False),
        ("{}:gaps", (19 + 1) / 2, True),
        ("{}:Constant", 1, True),
    ],
)
def test_a_users_metric(plugin, text, score, higher_is_better):
    metric = make_metric(text.format(plugin))
    assert metric.corpus_score(HYPOTHESES, REFERENCES, sources=SOURCES) == pytest.approx(score)
    assert metric.higher_is_better == higher_is_better


def test_installed_metrics_and_rewards_are_rewards(plugin):
    reward = make_reward("bleu-ratio + 2*constant(pay=0.5) + gap")
    expected = [1 - 7 / 26 + 1 - 19, 1 - 4 / 5 + 1 - 1]
    assert reward.score(SOURCES, HYPOTHESES, REFERENCES) == pytest.approx(expected)
    with pytest.raises(MtgymError, match="Cannot load broken from absent_module:x"):
        make_reward("broken")


@pytest.mark.parametrize(
    ("text", "sources", "message"),
    [
        ("blue", SOURCES, "Did you mean 'bleu'"),
        ("2*bleu", SOURCES, "no sum or weight"),
        ("bleu(4)", SOURCES, "only options"),
        ("gap(scale=2)", SOURCES, "no arguments"),
        ("gap", None, "no sources"),
        ("bleu-ratio", None, "no sources"),
        ("{}:Narrow", SOURCES, r"shape \(2, 1\)"),
    ],
)
def test_a_bad_metric_is_explained(plugin, text, sources, message):
    with pytest.raises(MtgymError, match=message):
        make_metric(text.format(plugin)).corpus_score(HYPOTHESES, REFERENCES, sources=sources)
