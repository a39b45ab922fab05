from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from mtgym.data import Dataset, load_task
from mtgym.models import Sequences
from mtgym.search import Translator, beam_search, greedy, sample
from oracles import all_hypotheses, exact_log_probs, random_table, table_row

TINY = Dataset("tiny")
SOURCES = Sequences.from_lists(TINY.source_ids)
CAPS = torch.tensor([4, 2, 3])


def plain_beam(decoder, index, cap, width):
    """Beam search in lists, with finished hypotheses competing for their slots."""
    log_probs = (decoder.table + decoder.masked_bias).log_softmax(-1).tolist()
    beam = [(0.0, [])]
    for _ in range(cap):
        offers = [(score, y) for score, y in beam if y[-1:] == [2]]
        offers += [
            (score + log_probs[table_row(decoder, index, y)][action], [*y, action])
            for score, y in beam
            if y[-1:] != [2]
            for action in range(2, 8)
        ]
        beam = sorted(offers, reverse=True)[:width]
    return [y for _, y in beam]


def test_a_wide_beam_equals_exhaustive_search():
    decoder, width = random_table(TINY), 800
    found = beam_search(decoder, SOURCES, CAPS, width)
    listed = found.sequences.tolist()
    for index, cap in enumerate(CAPS.tolist()):
        everything = all_hypotheses(TINY.tokenizer, cap)
        entries = listed[index * width :][: len(everything)]
        assert sorted(entries) == sorted(everything)
        exact = exact_log_probs(decoder, index, entries).float()
        torch.testing.assert_close(found.scores[index, : len(everything)], exact)
        assert (exact.diff() <= 1e-5).all()
        assert found.scores[index, len(everything) :].isneginf().all()


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_beam_equals_a_plain_one(seed, width):
    decoder = random_table(TINY, seed=seed)
    expected = [y for i in range(3) for y in plain_beam(decoder, i, int(CAPS[i]), width)]
    assert beam_search(decoder, SOURCES, CAPS, width).sequences.tolist() == expected
    assert width > 1 or greedy(decoder, SOURCES, CAPS).tolist() == expected


def test_a_search_for_the_best_only_finds_the_same_best_with_less_work(monkeypatch):
    decoder, stepped = Translator.load("pretrained").checkpoint.decoder, []
    sources = Sequences.from_lists(Dataset(split="dev").source_ids[::40])
    step = decoder.step
    monkeypatch.setattr(decoder, "step", lambda s, t: stepped.append(len(s.past)) or step(s, t))
    whole = beam_search(decoder, sources, 2 * sources.lengths + 10, 5).best()
    work = sum(stepped)
    quick = beam_search(decoder, sources, 2 * sources.lengths + 10, 5, best_only=True).best()
    assert quick.tolist() == whole.tolist() and sum(stepped) - work < work


@pytest.mark.parametrize("temperature", [1.0, 1.7])
def test_samples_are_independent_draws_from_the_exact_distribution(temperature):
    torch.manual_seed(0)
    decoder, count = random_table(TINY, scale=0.7), 20_000
    drawn = sample(decoder, SOURCES, CAPS.clamp(max=2), samples=count, temperature=temperature)
    everything, listed = all_hypotheses(TINY.tokenizer, 2), drawn.sequences.tolist()
    for index in range(3):
        seen = Counter(map(tuple, listed[index * count :][:count]))
        expected = exact_log_probs(decoder, index, everything, temperature).exp().detach() * count
        assert chisquare([seen[tuple(y)] for y in everything], expected).pvalue > 1e-3


def test_sampled_log_probs_equal_teacher_forced_ones_and_prefixes_are_kept():
    torch.manual_seed(0)
    decoder = Translator.load("pretrained").checkpoint.decoder
    sources = Sequences.from_lists(Dataset(split="dev").source_ids[::200])
    prefixes = [[9, 4][: row % 3] for row in range(4 * len(sources))]
    options = {"samples": 4, "temperature": 0.8, "prefixes": Sequences.from_lists(prefixes)}
    drawn = sample(decoder, sources, 2 * sources.lengths + 10, **options)
    forced = decoder.score(sources, drawn.sequences).at_temperature(0.8)
    torch.testing.assert_close(drawn.log_probs, forced.log_probs, atol=1e-4, rtol=0)
    torch.testing.assert_close(drawn.entropy, forced.entropy(), atol=1e-4, rtol=0)
    for prefix, row in zip(prefixes, drawn.sequences.tolist(), strict=True):
        assert row[: len(prefix)] == prefix


@pytest.mark.parametrize("search", [greedy, lambda *given: beam_search(*given, 1).best()])
def test_finished_rows_cost_nothing(search, monkeypatch):
    decoder, stepped = random_table(TINY), []
    step = decoder.step
    monkeypatch.setattr(decoder, "step", lambda s, t: stepped.append(len(s)) or step(s, t))
    lengths = search(decoder, SOURCES, CAPS).lengths
    assert sum(stepped) == lengths.sum() < 3 * lengths.max()


@pytest.mark.parametrize("beam", [None, 4])
def test_a_translation_does_not_depend_on_its_batch(beam):
    translator = Translator.load("pretrained")
    texts = [*load_task().split("dev").sources[::25], "", "xyzzy 中文", "sí " * 40]
    together = translator.translate(texts, beam=beam)
    assert together == [translator.translate([text], beam=beam)[0] for text in texts]
    assert together[-3] == ""
