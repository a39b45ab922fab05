import shutil

import pytest
import sacrebleu
import torch

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint
from mtgym.search import Translator
from mtgym.training import BaseMethod, RunSettings, load_method, train
from mtgym.training.drift import Drift
from oracles import all_hypotheses, exact_log_probs, random_table

TINY = Dataset("tiny", max_length=3)


@pytest.fixture
def start(tmp_path):
    path = tmp_path / "start.safetensors"
    Checkpoint(random_table(TINY), "tiny", "es-en", 3).save(path)
    return str(path)


def evaluated(run):
    return [record for record in run.metrics() if "dev_bleu" in record]


def test_the_kl_estimate_is_near_the_kl_of_all_translations():
    before, after = random_table(TINY, seed=1, scale=0.3), random_table(TINY, seed=2, scale=3)
    drift = Drift(BaseMethod(), before, TINY.corpus.sources[:1] * 200)
    everything = all_hypotheses(TINY.tokenizer, 3)
    p, q = (exact_log_probs(each, 0, everything) for each in (after, before))
    found = drift.measure(Checkpoint(after, "tiny", "es-en", 3))["dev_kl"]
    assert found == pytest.approx((p.exp() @ (p - q)).item(), rel=0.06)
    assert found != pytest.approx((q.exp() @ (q - p)).item(), rel=0.2)


@pytest.mark.parametrize("kl", [0, 0.1])
def test_kl_is_logged_across_a_resume_without_the_warm_start(tmp_path, start, kl):
    method = load_method("rloo")(kl=kl, lr=0.1, batch_size=3)
    settings = RunSettings(init=start, steps=6, evaluations=6)
    whole = train(method, tmp_path / "whole", settings)

    def stop(record):
        if record["steps"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(method, tmp_path / "broken", settings, on_step=stop)
    shutil.move(start, tmp_path / "gone")
    resumed = train(method, tmp_path / "broken", settings, resume=True)
    curve = [record["dev_kl"] for record in evaluated(whole)]
    assert curve == [record["dev_kl"] for record in evaluated(resumed)]
    assert curve[0] == 0 < curve[3] < curve[6]

    rarely = train(
        method,
        tmp_path / "rarely",
        RunSettings(init=str(tmp_path / "gone"), steps=6, evaluations=1),
    )
    tables = [Checkpoint.load(each.last).decoder.table for each in (whole, rarely)]
    assert torch.equal(*tables)


@pytest.mark.parametrize("higher", [True, False])
def test_best_follows_select_by(tmp_path, start, higher):
    (tmp_path / "my.py").write_text(
        f"def size(x, y, references):\n    return len(y)\nsize.higher_is_better = {higher}\n"
    )
    size = f"{tmp_path}/my.py:size"
    settings = RunSettings(init=start, steps=8, evaluations=8, metric=("chrf++",), select_by=size)
    run = train(load_method("mle")(lr=0.5, batch_size=3), tmp_path / "run", settings)
    sizes = [record[f"dev_{size}"] for record in evaluated(run)]
    best, last = (
        Translator.load(each).translate(TINY.corpus.sources) for each in (run.best, run.last)
    )
    assert min(sizes) < max(sizes)
    assert len("".join(best)) / 3 == pytest.approx(max(sizes) if higher else min(sizes))
    references = [[each for (each,) in TINY.corpus.references]]
    expected = sacrebleu.corpus_chrf(last, references, word_order=2).score
    assert evaluated(run)[-1]["dev_chrf++"] == pytest.approx(expected)
    with pytest.raises(MtgymError, match="select_by"):
        train("mle", run.path, RunSettings(steps=9, select_by="ter"), resume=True)


def test_an_unknown_metric_is_refused_before_the_folder_is_made(cli, tmp_path):
    result = cli("train", "mle", "--task", "tiny", "--select-by", "crf", "--out", tmp_path / "run")
    assert "Did you mean 'chrf'" in result.err
    assert not (tmp_path / "run").exists()
