import json
import math

import pytest
import sacrebleu

from mtgym.search import Translator


def test_an_episode_adds_up_to_its_translation_and_its_score(cli):
    flags = ["--index", 700, "--shaping", "potential", "--top", 2]
    episode = json.loads(cli("inspect", "pretrained", *flags, "--json").out)
    ((best,),) = Translator.load("pretrained").nbest([episode["source"]], 1)
    steps = episode["steps"]
    assert episode["hypothesis"] == best.text
    assert sum(math.log(step["probability"]) for step in steps) == pytest.approx(
        best.score, abs=1e-4
    )
    bleu = sacrebleu.sentence_bleu(best.text, episode["references"]).score / 100
    assert sum(step["reward"] for step in steps) == pytest.approx(bleu, abs=1e-6)
    for step in steps:
        (_, second), (_, third) = step["alternatives"]
        assert step["probability"] >= second >= third
    assert "</s>" in cli("inspect", "pretrained", *flags).out


def test_it_shows_the_learned_values_and_runs_no_code_unasked(cli, tmp_path):
    (tmp_path / "pay.py").write_text("def three(source, hypothesis, references): return 3.0")
    reward = ["--reward", f"{tmp_path}/pay.py:three"]
    flags = ["--task", "tiny", "--model.width", 16, "--steps", 80, "--lr", 0.01, "--batch-size", 3]
    assert cli("train", "ppo", "--out", tmp_path / "run", *flags, *reward).status == 0
    episode = json.loads(cli("inspect", tmp_path / "run", *reward, "--json").out)
    assert episode["score"] == 3
    assert episode["steps"][0]["value"] == pytest.approx(3, abs=0.3)

    (tmp_path / "pay.py").write_text("raise SystemExit(9)")
    unasked = cli("inspect", tmp_path / "run")
    assert unasked.status == 0
    assert "--reward" in unasked.err
