"""The perceptron family against worked beams, brute force and a beam search on plain lists."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mtgym import MtgymError
from mtgym.models import Sequences
from mtgym.search import Beam, beam_search
from mtgym_baselines.bso import BeamSearchOptimization
from mtgym_baselines.early_update import EarlyUpdate
from mtgym_baselines.loss_augmented import LossAugmented
from mtgym_baselines.margin import Margin
from mtgym_baselines.perceptron import Perceptron
from oracles import (
    all_hypotheses,
    exact_log_probs,
    exact_rewards,
    random_table,
    table_context,
    table_gradient,
    table_row,
    take_log,
)

EVERYTHING = 200  # wider than the 156 hypotheses of at most 3 tokens
SOURCES = [0, 1, 2]


def ids(context, text):
    """A full stop stands for the end token."""
    end = [context.tokenizer.eos_id] * text.endswith(".")
    return context.tokenizer.encode(text.removesuffix(".")) + end


def reference_of(context, index):
    (text,) = context.dataset.corpus.references[index]
    return ids(context, text + ".")[: context.dataset.max_length]


def score(context, index, y):
    return exact_log_probs(context.decoder, index, [y])[0]


def worked_context(method, chances):
    """Source 2, "a cat sleeps.", with these next-token probabilities and almost no others."""
    context = table_context(method)
    for prefix, options in chances.items():
        row = context.decoder.table.data[table_row(context.decoder, 2, ids(context, prefix))]
        row.fill_(-30.0)
        for word, chance in options.items():
            row[ids(context, word)] = math.log(chance)
    return context


def assert_same_loss(context, loss, expected):
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(
        table_gradient(loss, context.decoder),
        table_gradient(expected, context.decoder),
        atol=1e-6,
        rtol=0,
    )


def leaning_context(method, seed, lean):
    """A random table that favours the references, so that they stay in a beam for a while."""
    context = table_context(method)
    context.decoder.table.data = random_table(context.dataset, seed=seed).table.data
    for index in SOURCES:
        reference = reference_of(context, index)
        for t, action in enumerate(reference):
            context.decoder.table.data[
                table_row(context.decoder, index, reference[:t]), action
            ] += lean
    return context


def listed_step(context, index, beam, width):
    """One step of beam search on lists of tokens."""
    end, offers = context.tokenizer.eos_id, []
    for y in beam:
        finished = y[-1:] == [end] or len(y) == context.dataset.max_length
        offers += [y] if finished else [[*y, a] for a in range(2, context.tokenizer.vocab_size)]
    order = exact_log_probs(context.decoder, index, offers).argsort(descending=True)
    return [offers[i] for i in order[:width]]


def listed_loss(method, context, index):
    """The textbook loss of one source."""
    reference, beam, pairs = reference_of(context, index), [[]], []
    for t in range(1, context.dataset.max_length + 1):
        beam, prefix = listed_step(context, index, beam, method.beam), reference[:t]
        wrong = [y for y in beam if y != prefix]
        if isinstance(method, EarlyUpdate) and prefix not in beam:
            pairs = [(beam[0], prefix)]
            break
        if isinstance(method, BeamSearchOptimization):
            rival = wrong[0] if prefix == reference else wrong[-1]
            if score(context, index, prefix) < score(context, index, rival) + method.margin:
                pairs, beam = [*pairs, (rival, prefix)], [prefix]
            if prefix == reference:
                break
    else:
        pairs = [(wrong[0] if isinstance(method, Margin) else beam[0], reference)]
    margin = getattr(method, "margin", 0.0)
    hinges = [
        (margin + score(context, index, y) - score(context, index, z)).relu() for y, z in pairs
    ]
    return sum(hinges, 0 * context.decoder.table.sum())


@pytest.mark.parametrize("kind", [Perceptron, Margin, EarlyUpdate, BeamSearchOptimization])
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.5, 3.0]), st.integers(2, 8))
def test_a_batch_equals_the_textbook_loss_source_by_source(kind, seed, lean, width):
    method = kind(beam=width, likelihood_mix=0.0)
    context = leaning_context(method, seed, lean)
    expected = sum(listed_loss(method, context, index) for index in SOURCES) / 3
    assert_same_loss(context, method.loss(context, context.batch(SOURCES)), expected)
    assert (context.spent.episodes, context.spent.reward_calls) == (3 * (width + 1), 0)


def test_for_a_linear_model_the_perceptrons_step_is_the_feature_difference(monkeypatch):
    """Without its softmax the table is linear: a feature counts one action in one state."""
    monkeypatch.setattr(torch.Tensor, "log_softmax", lambda logits, dim: logits)
    method = Perceptron(
        beam=EVERYTHING,
        likelihood_mix=0.0,
        optimizer="sgd",
        lr=1.0,
        lr_warmup=0.0,
        schedule="constant",
        clip_norm=0.0,
    )
    context = table_context(method, max_length=3)
    before = context.decoder.table.detach().clone()

    def features(y):
        counts = torch.zeros_like(before)
        counts[[table_row(context.decoder, 1, y[:t]) for t in range(len(y))], y] = 1
        return counts

    best = max(all_hypotheses(context.tokenizer, 3), key=lambda y: (features(y) * before).sum())
    difference = features(reference_of(context, 1)) - features(best)
    method.update(context, [context.batch([1])])
    assert difference.any()
    torch.testing.assert_close(context.decoder.table.detach() - before, difference)


@pytest.mark.parametrize(("kind", "width"), [(Perceptron, 1000), (EarlyUpdate, 1)])
def test_it_converges_on_separable_data_and_then_stands_still(kind, width):
    """The perceptron's guarantee needs an exact search. Early update keeps it for any beam."""
    method = kind(beam=width, likelihood_mix=0.0, optimizer="sgd", lr=1.0, schedule="constant")
    context = table_context(method)
    batch = context.batch(SOURCES)
    for _ in range(300):
        before = context.decoder.table.detach().clone()
        method.update(context, [batch])
        if torch.equal(before, context.decoder.table):
            break
    assert torch.equal(before, context.decoder.table)
    decoded = beam_search(context.decoder, batch.sources, batch.caps, width).best().tolist()
    assert decoded == [reference_of(context, index) for index in SOURCES]


WORKED = {
    "": {"black": 0.5, "a": 0.4, "cat": 0.1},
    "black": {"cat": 0.7, "sleeps": 0.3},
    "a": {"black": 0.8, "cat": 0.2},
    "a cat": {"sleeps": 0.9, ".": 0.06, "cat": 0.04},
    "a cat sleeps": {".": 0.3, "cat": 0.6, "black": 0.1},
}


def test_early_update_on_a_worked_beam():
    """Step 1 keeps black .5 and a .4. Step 2 keeps black cat .35 and a black .32, not a cat .08."""
    method = EarlyUpdate(beam=2, likelihood_mix=0.0)
    context = worked_context(method, WORKED)
    loss = method.loss(context, context.batch([2]))
    assert loss.item() == pytest.approx(math.log(0.35 / 0.08))
    rival, prefix = (score(context, 2, ids(context, text)) for text in ("black cat", "a cat"))
    assert_same_loss(context, loss, rival - prefix)


def test_bso_on_a_worked_beam_with_two_violations():
    """With a beam of 3 and a margin of log 2, the reference needs twice its rival's probability.

    1. black .5, a .4, cat .1: the reference has four times the last entry.
    2. black cat .35, a black .32, black sleeps .15: a cat .08 falls off, and the search resumes.
    3. a cat sleeps .072, a cat. .0048, a cat cat .0032: safe.
    4. a cat sleeps cat .0432, a cat sleeps. .0216, a cat sleeps black .0072: it ends in second.
    """
    method = BeamSearchOptimization(beam=3, margin=math.log(2), likelihood_mix=0.0)
    context = worked_context(method, WORKED)
    batch = context.batch([2])
    rivals = method.rivals(context, batch, context.references(batch))
    expected = [ids(context, "black sleeps"), ids(context, "a cat sleeps cat")]
    assert (rivals.sequences.tolist(), rivals.steps.tolist()) == (expected, [2, 4])
    by_hand = math.log(2 * 0.15 / 0.08) + math.log(2 * 0.0432 / 0.0216)
    assert method.loss(context, batch).item() == pytest.approx(by_hand)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.5, 3.0]), st.integers(2, 8))
def test_a_margin_of_zero_is_the_perceptron(seed, lean, width):
    shared = {"beam": width, "likelihood_mix": 0.0}
    perceptron = Perceptron(**shared)
    context = leaning_context(perceptron, seed, lean)
    batch = context.batch(SOURCES)
    for method in (Margin(margin=0.0, **shared), LossAugmented(margin=0.0, **shared)):
        assert_same_loss(context, method.loss(context, batch), perceptron.loss(context, batch))


@pytest.mark.parametrize("margin", [0.5, 4.0, 30.0])
def test_loss_augmented_with_an_exhaustive_beam_equals_brute_force(margin):
    method = LossAugmented(beam=EVERYTHING, margin=margin, likelihood_mix=0.0)
    context = table_context(method, max_length=3)
    context.decoder.table.data[:, context.tokenizer.eos_id] -= 5  # so the best is not the empty one
    everything, expected = all_hypotheses(context.tokenizer, 3), 0
    for index in SOURCES:
        errors = 1 - exact_rewards(context.dataset, index, everything)
        worst = (exact_log_probs(context.decoder, index, everything) + margin * errors).max()
        expected += (worst - score(context, index, reference_of(context, index))).relu() / 3
    assert_same_loss(context, method.loss(context, context.batch(SOURCES)), expected)
    assert context.spent.reward_calls == 3 * EVERYTHING
    assert context.spent.episodes == 3 * (EVERYTHING + 1)


def test_the_hinge_is_logged_apart_from_the_likelihood_mix():
    method = Margin(beam=3, likelihood_mix=0.25)
    context = table_context(method)
    own = listed_loss(method, context, 1)
    mixed = own - 0.25 * score(context, 1, reference_of(context, 1))
    assert_same_loss(context, method.loss(context, context.batch([1])), mixed)
    logged = take_log(context)
    assert logged["hinge"] == pytest.approx(own.item())
    best = []
    for _ in range(4):
        best = listed_step(context, 1, best or [[]], 3)
    assert logged["length_ratio"] == pytest.approx(len(best[0]) / 3)


def test_a_resumed_source_goes_on_from_its_prefix_and_the_others_as_before():
    context = table_context(Perceptron())
    batch, cat = context.batch([0, 1]), ids(context, "cat")
    beam = Beam(context.decoder, batch.sources, batch.caps, 3)
    beam.advance()
    beam.resume(torch.tensor([True, False]), Sequences.from_lists([cat, cat]))
    expected = [cat]
    for _ in range(3):
        beam.advance()
        expected = listed_step(context, 0, expected, 3)
    unbroken = beam_search(context.decoder, batch.sources, batch.caps, 3).sequences.tolist()
    assert beam.entries().sequences.tolist() == expected + unbroken[3:]
    torch.testing.assert_close(
        beam.scores[0], exact_log_probs(context.decoder, 0, expected).float()
    )


def test_a_beam_resumes_only_from_a_prefix_that_it_has_followed():
    context = worked_context(Perceptron(), WORKED)
    batch, chosen = context.batch([2]), torch.tensor([True])
    beam = Beam(context.decoder, batch.sources, batch.caps, 1)
    with pytest.raises(MtgymError, match="after a step"):
        beam.resume(chosen, context.references(batch))
    beam.advance()
    beam.advance()
    with pytest.raises(MtgymError, match="left the beam"):
        beam.resume(chosen, context.references(batch))
    with pytest.raises(MtgymError, match="too short"):
        beam.resume(chosen, Sequences.from_lists([ids(context, "black")]))


@pytest.mark.parametrize("kind", [Margin, BeamSearchOptimization, LossAugmented])
@pytest.mark.parametrize("bad", [{"beam": 0}, {"margin": -1.0}, {"likelihood_mix": math.nan}])
def test_bad_settings_are_refused(kind, bad):
    with pytest.raises(MtgymError):
        kind(**bad)
