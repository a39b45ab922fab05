import math
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError, MtgymWarning
from mtgym.data import Dataset
from mtgym.data.tokenizers.words import WordTokenizer
from mtgym.models import Checkpoint, Sequences
from mtgym.search import Hypothesis, LogLinear, Translator, beam_search, load_features
from mtgym.search.log_linear import lexicon
from mtgym.search.log_linear.features import FunctionFeature
from mtgym.search.log_linear.lexicon import FLOOR, TRANSLATIONS, Lexicon
from mtgym.search.log_linear.ngram_model import DISCOUNT, Trigrams
from mtgym.search.moses import moses_line
from oracles import all_hypotheses, exact_log_probs, random_table

TINY = Dataset("tiny")
TOKENIZER, END, START = TINY.tokenizer, 2, 1
SOURCES, CAPS = Sequences.from_lists(TINY.source_ids), torch.tensor([3, 2, 3])
TARGETS = [TOKENIZER.encode(references[0]) for references in TINY.corpus.references]
DECODER, FURTHER = random_table(TINY), random_table(TINY, seed=1)


def overlong(tokenizer, sources, prefixes):
    return (prefixes.shape[1] >= sources.lengths[:, None]).float()


UNTUNED = LogLinear.estimate(DECODER, TINY, decoders=[FURTHER], own_features={"Over": overlong})


def model_1(givens, sentences):
    """t[word, given] after five rounds of EM. None is the empty word."""
    t = defaultdict(lambda: 1.0)
    for _ in range(5):
        counts, totals = Counter(), Counter()
        for others, words in zip(givens, sentences, strict=True):
            for word in words:
                explained = sum(t[word, other] for other in [None, *others])
                for other in [None, *others]:
                    counts[word, other] += t[word, other] / explained
                    totals[other] += t[word, other] / explained
        t = defaultdict(float, {pair: count / totals[pair[1]] for pair, count in counts.items()})
    return t


def kneser_ney(targets, size):
    padded = [[START, START, *words, END] for words in targets]
    trigrams = Counter(tuple(y[i : i + 3]) for y in padded for i in range(len(y) - 2))
    bigrams = Counter(each[1:] for each in trigrams)
    unigrams = Counter(each[1] for each in bigrams)

    def probability(word, context):
        if not context:
            return (unigrams[word] + 1) / (unigrams.total() + size)
        counts = trigrams if len(context) == 2 else bigrams
        seen = {ngram[-1]: count for ngram, count in counts.items() if ngram[:-1] == context}
        lower = probability(word, context[1:])
        if not seen:
            return lower
        kept = max(seen.get(word, 0) - DISCOUNT, 0)
        return (kept + DISCOUNT * len(seen) * lower) / sum(seen.values())

    return probability


@cache
def listed(index):
    """Every hypothesis of a source, and its features by their definitions."""
    x, hypotheses = TINY.source_ids[index], all_hypotheses(TOKENIZER, int(CAPS[index]))
    forward, backward = model_1(TINY.source_ids, TARGETS), model_1(TARGETS, TINY.source_ids)
    ngram, rows = kneser_ney(TARGETS, TOKENIZER.vocab_size), []
    for y in hypotheses:
        words, padded = [word for word in y if word != END], [START, START, *y]
        into = [sum(forward[w, s] for s in [None, *x]) for w in words]
        back = [sum(backward[s, w] for w in [None, *words]) for s in x]
        rows.append(
            [
                exact_log_probs(DECODER, index, [y]).item(),
                len(words),
                sum(math.log(FLOOR + each / (len(x) + 1)) for each in into),
                sum(math.log((FLOOR + each) / (len(words) + 1)) for each in back),
                sum(math.log(ngram(w, tuple(padded[t : t + 2]))) for t, w in enumerate(y)),
                len(y) - len(set(y)),
                exact_log_probs(FURTHER, index, [y]).item(),
                max(len(y) - len(x), 0),
            ]
        )
    return hypotheses, np.array(rows)


def test_totals_equal_the_features_definitions():
    hypotheses, expected = zip(*map(listed, range(3)), strict=True)
    owners = torch.tensor([index for index in range(3) for _ in hypotheses[index]])
    targets = Sequences.from_lists([y for each in hypotheses for y in each])
    totals = UNTUNED.totals(SOURCES, targets, owners)
    np.testing.assert_allclose(totals, np.concatenate(expected), atol=1e-4)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([-1, -0.3, 0, 0.2, 1]), min_size=8, max_size=8).filter(any))
def test_a_wide_beam_lists_every_allowed_hypothesis_at_its_weighted_sum(weights):
    width = 170
    found = beam_search(UNTUNED.with_weights(weights), SOURCES, CAPS, width)
    rows = found.sequences.tolist()
    for index in range(3):
        hypotheses, features = listed(index)
        entries = rows[index * width :][: len(hypotheses)]
        assert sorted(entries) == sorted(hypotheses)
        expected = features[[hypotheses.index(y) for y in entries]] @ weights
        np.testing.assert_allclose(found.scores[index, : len(entries)], expected, atol=1e-4)
        assert found.scores[index, len(entries) :].isneginf().all()


def test_untuned_it_searches_exactly_like_its_decoder():
    ours, theirs = (beam_search(scorer, SOURCES, CAPS, 3) for scorer in (UNTUNED, DECODER))
    assert ours.sequences.tolist() == theirs.sequences.tolist()
    assert torch.equal(ours.scores, theirs.scores)


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(3, 7), max_size=5), min_size=1, max_size=8))
def test_the_ngram_model_is_kneser_ney_and_sums_to_one(targets):
    size, expected = TOKENIZER.vocab_size, kneser_ney(targets, TOKENIZER.vocab_size)
    found = Trigrams.estimate(targets, TOKENIZER).next_word(torch.arange(size**2))
    exact = [[expected(w, divmod(h, size)) for w in range(size)] for h in range(size**2)]
    np.testing.assert_allclose(found, exact, rtol=1e-5)
    np.testing.assert_allclose(found.sum(dim=1), 1, rtol=1e-5)


def test_tables_stay_small_for_a_large_vocabulary_and_keep_the_true_translations():
    words = [str(number) for number in range(32_000)]
    tokenizer, rng = WordTokenizer(words, words), np.random.default_rng(0)
    sources = np.c_[rng.integers(4, 104, (3000, 3)), rng.integers(4, 32_004, (3000, 3))]
    pairs = [(x.tolist(), (32_007 - x).tolist()) for x in sources]
    learned = Lexicon.estimate(pairs, tokenizer)
    trigrams = Trigrams.estimate([y for _, y in pairs], tokenizer)
    assert sum(t.nbytes for each in (learned, trigrams) for t in vars(each).values()) < 14e6
    assert (learned.forward[4:104] > 0).sum() == 100 * TRANSLATIONS
    assert learned.words[4:104, 0].tolist() == [32_007 - x for x in range(4, 104)]


def test_a_corpus_too_large_for_memory_is_thinned_aloud(monkeypatch):
    monkeypatch.setattr(lexicon, "MAX_LINKS", 20)
    pairs = list(zip(TINY.source_ids, TARGETS, strict=True))
    with pytest.warns(MtgymWarning, match="one pair in 2"):
        thinned = Lexicon.estimate(pairs, TOKENIZER)
    monkeypatch.undo()
    assert torch.equal(thinned.forward, Lexicon.estimate(pairs[::2], TOKENIZER).forward)


def test_a_checkpoint_decodes_with_its_weights_and_beam(tmp_path):
    checkpoint, texts = Checkpoint.load("pretrained"), Dataset(split="dev").corpus.sources[::40]
    plain = Translator(checkpoint).translate(texts, beam=4)
    weights = [0.2, 0.5, 0.1, 0.2, 0.1, -0.1]
    scorer = LogLinear.estimate(checkpoint.decoder, Dataset(split="warmup")).with_weights(weights)
    checkpoint.log_linear, checkpoint.beam = scorer.describe(), 4
    checkpoint.save(tmp_path / "tuned")

    loaded = Translator.load(tmp_path / "tuned")
    tuned = loaded.translate(texts)
    assert tuned == Translator(checkpoint).translate(texts, beam=4) != plain
    assert tuned != loaded.translate(texts, beam=1)
    assert tuned[:6] == [loaded.translate([text])[0] for text in texts[:6]]
    lists = loaded.nbest([*texts, ""], 2)
    assert [each[0].text for each in lists] == [*tuned, ""]
    for hypothesis in (each for entries in lists for each in entries):
        total = np.dot(list(hypothesis.features.values()), weights)
        assert total == pytest.approx(hypothesis.score, abs=1e-4)


@pytest.mark.parametrize("weights", [[0] * 8, [1] * 7, [math.nan] * 8])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(MtgymError, match="8 finite weights"):
        UNTUNED.with_weights(weights)


def test_damaged_weights_a_foreign_tokenizer_and_a_taken_name_are_refused():
    with pytest.raises(MtgymError, match="damaged"):
        LogLinear.from_description(DECODER, {"weights": {}}, {})
    with pytest.raises(MtgymError, match="same tokenizer"):
        LogLinear.estimate(DECODER, TINY, decoders=[Checkpoint.load("pretrained").decoder])
    with pytest.raises(MtgymError, match="built-in"):
        LogLinear.estimate(DECODER, TINY, own_features={"Length": overlong})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("[1.0] * 3", r"column for each token.*\[3\]"),
        ("float('nan')", "NaN"),
    ],
)
def test_a_faulty_feature_is_named(body, message, tmp_path):
    (tmp_path / "f.py").write_text(f"def mine(tokenizer, sources, prefixes): return {body}")
    scorer = LogLinear.estimate(
        DECODER, TINY, own_features=load_features([f"{tmp_path}/f.py:mine"])
    )
    with pytest.raises(MtgymError, match=f"mine.*{message}"):
        beam_search(scorer.with_weights([1] * 7), SOURCES, CAPS, 2)


@pytest.mark.parametrize("shape", ["()", "(1,)", "(1, 1)", "(len(prefixes), 1)"])
def test_a_feature_may_have_any_shape_that_broadcasts(shape, tmp_path):
    body = f"import torch\ndef mine(tokenizer, sources, prefixes): return torch.full({shape}, 2.0)"
    (tmp_path / "f.py").write_text(body)
    feature = FunctionFeature(load_features([f"{tmp_path}/f.py:mine"])["mine"], TINY.tokenizer)
    values, _ = feature.step(feature.encode(SOURCES), None)
    assert values.tolist() == [[2.0] * TINY.tokenizer.vocab_size] * len(CAPS)


def test_text_cannot_break_a_moses_line():
    line = moses_line(3, Hypothesis("a | b |||| c", -1.0, {"LogProb": -2.0, "Length": 5.0}))
    assert line.split(" ||| ") == [
        "3",
        "a | b &#124;&#124;&#124;&#124; c",
        "LogProb= -2.000000 Length= 5.000000",
        "-1.000000",
    ]
