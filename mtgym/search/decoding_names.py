"""From what a user writes for `decode=` to a decoding."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mtgym.errors import require, unknown_name
from mtgym.expressions import create, only_term, parse, typed_options
from mtgym.metrics.metric_names import metric_from_term
from mtgym.plugins import load_object
from mtgym.rewards.base import history_of, needs_references
from mtgym.rewards.reward_names import reward_from_terms, reward_names
from mtgym.search.decoding import BeamDecoding, Decoding, FunctionDecoding
from mtgym.search.mbr import BestOfN, MinimumBayesRisk
from mtgym.search.tuned_beam import TunedBeam

DecodingLike = str | Decoding | Callable[..., list[str]]

_NAMES = ("greedy", "beam", "mbr", "rerank")


def make_decoding(decoding: DecodingLike, /, **defaults: Any) -> Decoding:
    """Create a decoding from text such as `greedy` or `beam(5, length_penalty=1)`.

    `length_penalty=dev` chooses the penalty on the dev split of the model's task.
    `mbr(chrf, samples=16)` is minimum Bayes risk decoding: it draws samples, and picks the one that
    agrees best with the rest under the metric. `rerank(REWARD, samples=16)` picks the one with
    the highest reward. `FILE.py:NAME` loads your own function.

    Args:
        decoding: Such text, a `Decoding`, or a function `(translator, sources)` that returns a
            translation for each source.
        **defaults: Options for the metric or the reward, as in `make_metric`.
    """
    if not isinstance(decoding, str):
        return decoding if isinstance(decoding, Decoding) else FunctionDecoding(decoding)
    require(not decoding.strip().isdecimal(), f"A beam of {decoding} is written beam({decoding}).")
    term = only_term(parse(decoding, "decoding", [*_NAMES, *reward_names()]), decoding, "decoding")
    if term.file:
        given = load_object(term.file)
        given = create(term, given, {}) if isinstance(given, type) else given
        return FunctionDecoding(given, term.file)
    if term.name == "greedy":
        term.require_no_arguments()
        return BeamDecoding(1)
    if term.name == "beam" and term.options == {"length_penalty": "dev"}:
        return create(replace(term, options={}), TunedBeam, {})
    if term.name == "beam":
        return create(term, BeamDecoding, {})
    if term.name == "mbr":
        require(bool(term.inner), "mbr needs a metric, as in mbr(chrf).")
        metric = metric_from_term(only_term(term.inner, term.argument, "metric"), defaults)
        return MinimumBayesRisk(metric, term, **typed_options(term, MinimumBayesRisk))
    if term.name != "rerank":
        raise unknown_name("decoding", term.name or term.label, [*_NAMES, "FILE.py:NAME"])
    require(bool(term.inner), "rerank needs a reward, as in rerank(learned(JUDGE)).")
    reward = reward_from_terms(term.inner, {}, defaults)
    require(
        not needs_references(reward),
        f"A decoding sees no references, and {term.argument} needs them. mbr(METRIC) does without.",
    )
    rerank = BestOfN(reward, term, **typed_options(term, BestOfN))
    rerank.trained_on = history_of(reward)
    return rerank
