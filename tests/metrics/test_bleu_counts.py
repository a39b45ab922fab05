import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sacrebleu

from mtgym.data.lines import present_references
from mtgym.metrics import Bleu


def sacrebleu_rows(hypotheses, references, **options):
    bleu = sacrebleu.BLEU(effective_order=True, **options)
    scores = map(bleu.sentence_score, hypotheses, map(present_references, references))
    return [[each.sys_len, each.ref_len, *each.counts, *each.totals] for each in scores]


def test_every_short_run_of_digits_and_marks_is_split_as_13a_splits_it():
    """Against its own words in sacreBLEU's split, a text matches in full only if ours is equal."""
    texts = ["".join(each) for each in product("a1.,- ", repeat=5)]
    texts += [f"a{chr(code)}1{chr(code)}" for code in [*range(256), 0x2028, 0x3000, 0xD800]]
    references = [[sacrebleu.BLEU().tokenizer(text.rstrip())] for text in texts]
    assert Bleu().statistics(texts, references).tolist() == sacrebleu_rows(texts, references)


@pytest.mark.parametrize("options", [{}, {"lowercase": True}, {"tokenize": "char"}])
def test_counts_are_clipped_as_in_sacrebleu_across_a_large_batch(options):
    rng = np.random.default_rng(0)
    words = ["a", "a", "A", "b", "é.", "&amp;", "İ"]

    def text():
        return " ".join(rng.choice(words, rng.integers(12)))

    shared = [[text() for _ in range(rng.integers(1, 4))] for _ in range(200)]
    references = [shared[i] for i in rng.integers(200, size=1100)]
    hypotheses = [text() for _ in references]
    expected = sacrebleu_rows(hypotheses, references, **options)
    assert Bleu(**options).statistics(hypotheses, references).tolist() == expected


@pytest.mark.parametrize("tokenize", ["13a", "none"])
def test_words_that_differ_in_one_byte_or_in_length_do_not_match(tokenize):
    words = ["a" * n for n in range(1, 19)] + ["\0" * n + "a" for n in (1, 8)]
    words += ["a" * before + "b" + "a" * after for before in (0, 1, 9) for after in (0, 7, 8, 9)]
    hypotheses, references = zip(*((a, [b]) for a, b in product(words, repeat=2)), strict=True)
    expected = sacrebleu_rows(hypotheses, references, tokenize=tokenize)
    assert Bleu(tokenize=tokenize).statistics(hypotheses, references).tolist() == expected


def test_an_empty_batch_has_no_rows():
    assert Bleu().statistics([], []).shape == (0, Bleu.width)


def test_code_compiles_where_no_cache_can_be_written(tmp_path):
    # Files stand where the folders should go, which stops even a user who may write anywhere.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    script = tmp_path / "double.py"
    script.write_text("from mtgym.jit import compiled\nprint(compiled(lambda x: 2 * x)(21))\n")
    home = str(tmp_path / "home")
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    assert subprocess.check_output([sys.executable, script], env=environment).strip() == b"42"


def test_nothing_asks_numba_for_a_cache_without_that_fallback():
    root = Path(__file__).parents[2]
    files = (p for part in ("mtgym", "agents", "baselines") for p in (root / part).rglob("*.py"))
    assert [p.name for p in files if "cache=True" in p.read_text("utf-8")] == ["jit.py"]


def test_making_an_environment_imports_neither_numba_nor_torch():
    code = (
        "import sys, gymnasium; gymnasium.make('mtgym:mtgym/Translation-v0', task='tiny'); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "mtgym.metrics.bleu" in modules
    assert not {"numba", "torch"} & set(modules)
