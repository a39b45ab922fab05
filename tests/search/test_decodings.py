import pytest
import sacrebleu
import torch
from scipy.stats import chisquare

from mtgym import MtgymError
from mtgym.data import Dataset
from mtgym.models import Checkpoint
from mtgym.search import LogLinear, Translator, make_decoding
from oracles import all_hypotheses, exact_log_probs, random_table

TINY = Dataset("tiny", max_length=3)
SOURCES = TINY.corpus.sources
EVERYTHING = all_hypotheses(TINY.tokenizer, 3)


def table_translator(**settings):
    return Translator(Checkpoint(random_table(TINY, **settings), "tiny", "es-en", 3))


@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_the_best_normalised_score(penalty, seed):
    translator = table_translator(seed=seed)
    lengths = torch.tensor([len(y) for y in EVERYTHING])
    best = [
        (exact_log_probs(translator.scorer, index, EVERYTHING) / lengths**penalty).argmax()
        for index in range(3)
    ]
    found = translator.translate(SOURCES, decode=f"beam(200, length_penalty={penalty})")
    assert found == [TINY.tokenizer.decode(EVERYTHING[i]) for i in best]


@pytest.mark.parametrize(
    ("metric", "utility"),
    [
        ("chrf", lambda y, other: sacrebleu.sentence_chrf(y, [other]).score),
        ("bleu", lambda y, other: sacrebleu.sentence_bleu(y, [other]).score),
        ("ter", lambda y, other: -sacrebleu.sentence_ter(y, [other]).score),
    ],
)
def test_mbr_chooses_the_sample_that_agrees_most_with_the_others(metric, utility):
    translator, mbr = table_translator(scale=1.5), make_decoding(f"mbr({metric}, samples=12)")
    chosen = translator.translate(SOURCES, decode=mbr)
    for position, drawn in mbr.draw(translator, SOURCES):
        gains = {y: sum(utility(y, other) for other in drawn if other) for y in set(drawn)}
        assert len(gains) > 3
        assert gains[chosen[position]] == pytest.approx(max(gains.values()))


def test_rerank_chooses_the_sample_with_the_highest_reward():
    translator, rerank = table_translator(), make_decoding("rerank(length - 9*repetition(order=1))")
    chosen = translator.translate(SOURCES, decode=rerank)
    for position, drawn in rerank.draw(translator, SOURCES):
        words = {y: y.split() for y in drawn}
        paid = {y: len(w) - 9 * (1 - len(set(w)) / len(w)) if w else 0 for y, w in words.items()}
        assert paid[chosen[position]] == max(paid.values()) > min(paid.values())


def test_mbr_samples_from_the_model_at_its_temperature():
    translator = table_translator()
    mbr = make_decoding("mbr(chrf, samples=1024, temperature=2)")
    drawn = dict(mbr.draw(translator, SOURCES))[1]
    exact = exact_log_probs(translator.scorer, 1, EVERYTHING, 2).exp().tolist()
    openings = {}
    for y, p in zip(EVERYTHING, exact, strict=True):
        first = TINY.tokenizer.decode(y).partition(" ")[0]
        openings[first] = openings.get(first, 0) + 1024 * p
    seen = [sum(text.partition(" ")[0] == first for text in drawn) for first in openings]
    assert chisquare(seen, list(openings.values())).pvalue > 0.01


def test_mbr_depends_on_its_seed_and_the_source_alone():
    translator, state = Translator.load("pretrained"), torch.get_rng_state()
    sources = ["Hola.", "", "No sé por qué el perro de mi hermano no quiere comer.", "Vete a casa."]
    together = translator.translate(sources, decode="mbr(chrf, samples=4)")
    assert together == [translator.translate([x], decode="mbr(chrf,samples=4)")[0] for x in sources]
    assert together != translator.translate(sources, decode="mbr(chrf, samples=4, seed=1)")
    assert together[1] == ""
    assert torch.equal(state, torch.get_rng_state())


def test_mbr_ignores_the_scale_of_tuned_weights():
    plain = table_translator()
    scorer = LogLinear.estimate(plain.scorer, TINY)
    scaled = scorer.with_weights(weight / 8 for weight in scorer.weights.values())
    tuned = Translator(Checkpoint(plain.scorer, "tiny", "es-en", 3, None, scaled.describe(), 4))
    mbr = make_decoding("mbr(chrf)")
    assert list(mbr.draw(tuned, SOURCES)) == list(mbr.draw(plain, SOURCES))
    assert (str(plain.decoding), str(tuned.decoding)) == ("greedy", "beam(4)")


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        (" greedy() ", "greedy"),
        ("beam(1, length_penalty=1)", "greedy"),
        ("beam( 5 )", "beam(5)"),
        ("beam(05,length_penalty=0)", "beam(5)"),
        ("beam(5,length-penalty = 1.0)", "beam(5, length_penalty=1)"),
        ("rerank( -length , samples=4)", "rerank(-length, samples=4)"),
        ("mbr(chrf++)", "mbr(chrf++, samples=16)"),
        ("mbr(ter, seed=2, temperature=.5)", "mbr(ter, samples=16, temperature=0.5, seed=2)"),
        (
            "mbr(bleu( smooth=floor,lowercase=true ),temperature=1)",
            "mbr(bleu(lowercase=true, smooth=floor), samples=16)",
        ),
    ],
)
def test_a_decoding_has_one_spelling(written, spelled):
    assert str(make_decoding(written)) == str(make_decoding(spelled)) == spelled


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("5", r"beam\(5\)"),
        ("beam", "needs a width"),
        ("beam(0)", "at least 1"),
        ("beam(2.5)", "whole number"),
        ("beam(5, penalty=1)", "length_penalty"),
        ("greedy(3)", "no arguments"),
        ("bean(5)", "Did you mean 'beam'"),
        ("mbr", "needs a metric"),
        ("rerank", "needs a reward"),
        ("rerank(length + bleu)", "no references"),
        ("mbr(16)", "Unknown metric '16'"),
        ("mbr(bleu + chrf)", "no sum"),
        ("mbr(chrf, samples=0)", "samples"),
        ("greedy + beam(2)", "no sum"),
    ],
)
def test_a_bad_decoding_is_explained(written, message):
    with pytest.raises(MtgymError, match=message):
        make_decoding(written)


def test_a_users_decoding_and_metric(tmp_path):
    file = tmp_path / "my search.py"
    file.write_text(
        "def second(translator, sources):\n"
        "    return [each[1].text for each in translator.nbest(sources, 2)]\n"
        "def too_few(translator, sources):\n"
        "    return ['one']\n"
        "def long(source, hypothesis, references):\n"
        "    return len(hypothesis) - len(source)\n"
    )
    translator, second = table_translator(), make_decoding(f"{file}:second")
    expected = translator.nbest(SOURCES, 2)[0][1].text
    assert translator.translate([" ", SOURCES[0]], decode=second) == ["", expected]
    assert str(second) == f"{file}:second"
    with pytest.raises(MtgymError, match="a list of 3 strings"):
        translator.translate(SOURCES, decode=f"{file}:too_few")
    with pytest.raises(MtgymError, match="not both"):
        translator.translate(SOURCES, decode="greedy", beam=2)

    mbr = make_decoding(str(make_decoding(f"mbr('{file}:long')")))
    longest = {i: max(map(len, drawn)) for i, drawn in mbr.draw(translator, SOURCES)}
    assert dict(enumerate(map(len, translator.translate(SOURCES, decode=mbr)))) == longest
