import json

import pytest
import sacrebleu

from mtgym.search import Translator

SOURCES = ["El perro duerme en la casa grande.", "No sé por qué no quiere comer."]
REFERENCES = ["The dog sleeps in the big house.", "I don't know why he doesn't want to eat."]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for language, lines in {"es": SOURCES, "en": REFERENCES}.items():
        for split in ("train", "test"):
            (tmp_path / f"{split}.{language}").write_text("\n".join(lines), encoding="utf-8")
    (tmp_path / "my.py").write_text("def gap(x, y, references):\n    return len(y) - len(x)\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_translate_evaluate_and_score_agree(cli, folder):
    decode, metrics = "mbr(chrf, samples=4)", ["--metric", "chrf++", "--metric", "my.py:gap"]
    written = cli("translate", "pretrained", "--decode", decode, stdin="\n".join(SOURCES).encode())
    lines = written.out.splitlines()
    assert lines == Translator.load("pretrained").translate(SOURCES, decode=decode)
    expected = {
        "chrf++": sacrebleu.corpus_chrf(lines, [REFERENCES], word_order=2).score,
        "my.py:gap": (len("".join(lines)) - len("".join(SOURCES))) / 2,
    }
    (folder / "out").write_text(written.out, encoding="utf-8")
    for command in (
        ["evaluate", "pretrained", "--task", folder, "--decode", decode],
        ["score", "out", "--ref", "test.en", "--source", "test.es"],
    ):
        scores = json.loads(cli(*command, *metrics, "--json").out)
        assert {name: scores[name] for name in expected} == pytest.approx(expected)
    alone = cli("score", "out", "--source", "test.es", "--metric", "my.py:gap")
    assert alone.out.split() == ["my.py:gap", f"{expected['my.py:gap']:.4f}"]
    assert "--source" in cli("score", "out", "--metric", "my.py:gap").err


def test_an_n_best_list_takes_only_a_plain_beam(cli):
    listed = ["translate", "pretrained", "--nbest", 2]
    by_name = cli(*listed, "--decode", "beam(3)", stdin=b"Hola.")
    assert by_name.out == cli(*listed, "--beam", 3, stdin=b"Hola.").out != ""
    assert "cannot list mbr" in cli(*listed, "--decode", "mbr(chrf)", stdin=b"Hola.").err


def test_score_leaves_out_ter_where_it_would_stall(cli, folder):
    hypothesis, reference = (" ".join(f"w{i % n}" for i in range(4000)) for n in (701, 699))
    (folder / "long").write_text(reference)
    result = cli("score", "-", "--ref", "long", "--json", stdin=hypothesis.encode())
    scores = json.loads(result.out)
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu([hypothesis], [[reference]]).score)
    assert scores["ter"] is None
    assert "--metric ter" in result.err
