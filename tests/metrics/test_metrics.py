import csv
import json

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.data import read_lines, read_references
from mtgym.data.lines import present_references
from mtgym.metrics import Bleu, Chrf, Ter, score_corpus

PIECES = [*"aA3.,-é' \n\t\xa0  ", "the", "3.5", "&amp;", "&quot;", "<skipped>", "(x)", "中文"]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.lists(
    st.sampled_from(["a", "b", "c."]), max_size=8
).map(" ".join)
sentences = st.tuples(texts, st.lists(texts, min_size=1, max_size=3))
corpora = st.lists(sentences, min_size=1, max_size=4)
smoothings = st.sampled_from(
    [("exp", None), ("none", None), ("floor", None), ("floor", 0.3), ("add-k", None), ("add-k", 2)]
)
tokenizers = st.sampled_from(["13a", "13a", "intl", "zh", "char", "none"])


def assert_same_as_sacrebleu(ours, theirs, corpus):
    hypotheses, references = zip(*corpus, strict=True)
    present = list(map(present_references, references))
    streams = [
        [each[i] if i < len(each) else None for each in present]
        for i in range(max(map(len, present)))
    ]
    expected = theirs.corpus_score(hypotheses, streams).score
    assert ours.corpus_score(hypotheses, references) == pytest.approx(expected, abs=1e-9)
    assert ours.signature(references) == str(theirs.get_signature())


@given(corpora, smoothings, tokenizers, st.booleans())
def test_corpus_bleu(corpus, smoothing, tokenize, lowercase):
    smooth, value = smoothing
    options = {"tokenize": tokenize, "lowercase": lowercase, "smooth_value": value}
    theirs = sacrebleu.BLEU(smooth_method=smooth, **options)
    assert_same_as_sacrebleu(Bleu(smooth=smooth, **options), theirs, corpus)


@given(sentences, smoothings)
def test_sentence_bleu(sentence, smoothing):
    hypothesis, references = sentence
    bleu = Bleu(smooth=smoothing[0], smooth_value=smoothing[1])
    (score,) = bleu.sentence_score(bleu.statistics([hypothesis], [references]))
    expected = sacrebleu.sentence_bleu(hypothesis, present_references(references), *smoothing).score
    assert score == pytest.approx(expected, abs=1e-9)


@given(st.text(" \n-.,09a&;<", max_size=12) | texts)
def test_tokenizing_word_by_word_changes_nothing(text):
    assert Bleu().words(text) == sacrebleu.BLEU().tokenizer(text.rstrip()).split()


@given(corpora, st.sampled_from([0, 2]), st.booleans())
def test_chrf(corpus, word_order, lowercase):
    options = {"word_order": word_order, "lowercase": lowercase}
    assert_same_as_sacrebleu(Chrf(**options), sacrebleu.CHRF(**options), corpus)


@given(corpora, st.booleans(), st.booleans())
def test_ter(corpus, case_sensitive, normalized):
    options = {"case_sensitive": case_sensitive, "normalized": normalized}
    assert_same_as_sacrebleu(Ter(**options), sacrebleu.TER(**options), corpus)


@pytest.mark.parametrize(("ours", "theirs"), [(Chrf(), sacrebleu.CHRF()), (Ter(), sacrebleu.TER())])
def test_each_sentence_with_one_reference_and_moved_words(ours, theirs):
    rng, words = np.random.default_rng(0), ["a", "b", "ab", "é", "cat", "𝄞", "the"]
    sizes = [*rng.integers(0, 9, (500, 2)), *rng.integers(20, 30, (5, 2))]
    pairs = [[" ".join(rng.choice(words, n)) for n in (own, 1 + wanted)] for own, wanted in sizes]
    rows = ours.statistics([each[0] for each in pairs], [each[1:] for each in pairs])
    expected = [theirs.sentence_score(each[0], each[1:]).score for each in pairs]
    assert ours.score(rows) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("metric", [Bleu(), Chrf(), Ter()])
def test_the_formula_takes_any_leading_shape(metric):
    rows = metric.statistics(["a b c d e", "a x", ""], [["a b c d f"], ["a b"], ["c"]])
    sums = np.stack([rows.cumsum(axis=0), rows])
    expected = [[metric.score(row) for row in block] for block in sums]
    np.testing.assert_allclose(metric.score(sums), expected)


@pytest.mark.parametrize("references", [[["a", "b"]], ["a", "b"], [["a"], []]])
def test_misshapen_references_are_refused(references):
    with pytest.raises(MtgymError, match="references"):
        score_corpus(["a", "b"], references)


@pytest.mark.parametrize("missing", ["", " \n", None])
def test_a_missing_reference_is_the_same_in_python_as_in_a_file(missing, cli, tmp_path):
    for name, line in {"hyp": "a b c d", "one": "a b c d e f g h i j", "two": ""}.items():
        (tmp_path / name).write_text(line + "\n")
    files = [tmp_path / "hyp", "--ref", tmp_path / "one", "--ref", tmp_path / "two"]
    scores = score_corpus(["a b c d"], np.array([["a b c d e f g h i j", missing]]))
    assert json.loads(cli("score", *files, "--json").out).items() <= vars(scores).items()
    assert scores.bleu == pytest.approx(100 * np.exp(1 - 10 / 4))  # the brevity penalty


@pytest.mark.parametrize(
    ("hypotheses", "references"),
    [
        ([None], [["a"]]),
        (["a"], [["a", float("nan")]]),
        (["a"], [None]),
        (["a"], [[b"a"]]),
        ([], []),
    ],
)
def test_what_is_not_text_is_refused(hypotheses, references):
    with pytest.raises(MtgymError):
        Chrf().corpus_score(hypotheses, references)


@pytest.mark.parametrize("lines", [99, 100])
def test_tokenised_text_is_warned_about_where_sacrebleu_warns(lines, caplog, recwarn):
    texts = ["it is a cat ."] * lines
    sacrebleu.corpus_bleu(texts, [texts])
    Bleu().corpus_score(texts, [[text] for text in texts])
    assert len(recwarn) == ("tokenized period" in caplog.text) == (lines == 100)


def test_a_perfect_translation_too_short_for_bleu_is_explained():
    with pytest.warns(MtgymWarning, match="no translation has 4 tokens"):
        assert Bleu().corpus_score(["Good morning."], [["Good morning."]]) == 0


def test_the_official_wmt22_scores(outside_data):
    folder = outside_data / "wmt22"
    official = list(csv.DictReader(read_lines(folder / "official-scores.tsv"), delimiter="\t"))
    assert len(official) == 24
    for row in official:
        name, against = row["metric"].split("-")
        references = read_references([folder / f"ref.{x}.en" for x in against.replace("all", "AB")])
        hypotheses = read_lines(folder / f"hyp.{row['system']}.en")
        score = {"bleu": Bleu, "chrf": Chrf}[name]().corpus_score(hypotheses, references)
        assert score == pytest.approx(float(row["score"]), abs=1e-9), row
