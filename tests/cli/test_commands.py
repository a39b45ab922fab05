import json

import pytest
import sacrebleu
import torch

from mtgym.data import load_task
from mtgym.training import RunFolder


def test_methods_lists_names_and_families(cli):
    listed = {each["name"]: each for each in json.loads(cli("methods", "--json").out)}
    assert {"mle", "self-training", "reinforce", "scst", "rloo"} <= set(listed)
    assert listed["rloo"]["family"] == "policy-gradient"
    assert listed["mle"]["reads_references"] and not listed["scst"]["reads_references"]
    assert "self-training" in cli("methods").out


def test_translate_score_and_evaluate_agree_with_sacrebleu(cli, tmp_path):
    dev = load_task().split("dev")
    sources, references = [*dev.sources[::20], ""], [*(r[0] for r in dev.references[::20]), "Hi."]
    (tmp_path / "test.es").write_text("\r\n".join(sources) + "\r\n", encoding="utf-8-sig")
    (tmp_path / "test.en").write_text("\n".join(references))
    output = cli("translate", "pretrained", "--beam", 3, stdin=(tmp_path / "test.es").read_bytes())
    hypotheses = output.out.split("\n")[:-1]
    assert len(hypotheses) == len(sources)

    scored = cli("score", "-", "--ref", tmp_path / "test.en", "--json", stdin=output.out.encode())
    evaluated = cli("evaluate", "pretrained", "--task", tmp_path, "--beam", 3, "--json")
    bleu = sacrebleu.BLEU()
    for result in (json.loads(scored.out), json.loads(evaluated.out)):
        assert result["bleu"] == pytest.approx(bleu.corpus_score(hypotheses, [references]).score)
        assert result["chrf"] == pytest.approx(
            sacrebleu.corpus_chrf(hypotheses, [references]).score
        )
        assert result["signature"] == str(bleu.get_signature())


@pytest.mark.parametrize("beam", [1, 3])
def test_unknown_words_and_odd_lines_keep_their_places(cli, beam):
    lines = ["xyzzy", "", "你好 مرحبا", " \u2028", "Tengo\x85un\fperro.", "Tengo un perro."]
    result = cli("translate", "pretrained", "--beam", beam, stdin="\n".join(lines).encode())
    output = result.out.splitlines()
    assert (result.status, len(output)) == (0, len(lines))
    assert output[1] == output[3] == "" and output[4] == output[5] != ""


def test_an_nbest_list_starts_with_the_beams_translation(cli):
    text = b"Tengo un perro.\nVen.\n"
    best = cli("translate", "pretrained", "--beam", 4, stdin=text).out.splitlines()
    listed = cli("translate", "pretrained", "--beam", 4, "--nbest", 2, stdin=text).out
    rows = [line.split(" ||| ") for line in listed.splitlines()]
    assert [row[0] for row in rows] == ["0", "0", "1", "1"]
    assert [rows[0][1], rows[2][1]] == best
    assert float(rows[0][3]) >= float(rows[1][3])


def test_a_run_remembers_its_task_and_resumes_with_its_own_flags(cli, folder_task, tmp_path):
    warm, out = tmp_path / "warm", tmp_path / "agent"
    task = ["--task", folder_task, "--pair", "de-en", "--model.width", 16]
    first = cli("train", "mle", "--out", warm, *task, "--steps", 2, "--batch-size", 4)
    assert (first.status, first.out) == (0, "")
    assert "dev BLEU" in first.err
    flags = ["--init", warm, "--baseline", "learned", "--batch-size", 2, "--steps", 2]
    assert cli("train", "reinforce", "--out", out, *flags).status == 0
    assert cli("train", "reinforce", "--out", out, *flags, "--resume").status == 0
    assert cli("train", "reinforce", "--out", out, "--resume", "--episodes", 32).status == 0
    assert [record["steps"] for record in RunFolder(out).metrics()] == [0, 1, 2, 3, 4]
    description = RunFolder(out).description()
    assert description["method_settings"]["baseline"] == "learned"
    assert (description["format"], description["versions"]["torch"]) == (1, torch.__version__)
    assert json.loads(cli("evaluate", out, "--last", "--json").out)["sentences"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "Name a method"),
        ("train rlo --out run", "Did you mean 'rloo'"),
        ("train rloo --out run --samples 1", "at least 2 samples"),
        ("train rloo --out run --steps 1 --episodes 1", "one budget"),
        ("train rloo --out run --steps 0", "steps must be positive"),
        ("train rloo --out run --lr nan", "lr must be"),
        ("train rloo --out run --reward blue", "bleu"),
        ("train rloo --out run --split nope", "Unknown split"),
        ("train rloo --out run --task nowhere", "neither a folder"),
        ("train rloo --out run --tokenizer subwords", "--init none"),
        ("train rloo --out run --no-such-flag", "no-such-flag"),
        ("train missing.py:Agent --out run", "No such file"),
        ("evaluate nowhere", "No checkpoint"),
        ("evaluate pretrained --beam 0", "at least 1"),
        ("score missing --ref missing", "Cannot read missing"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(
    cli, arguments, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments.split())
    assert result.status != 0
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused(cli):
    assert "needs a GPU" in cli("evaluate", "pretrained", "--device", "cuda").err
