"""From what a user writes for `reward=` to a reward object."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mtgym.errors import require, unknown_name
from mtgym.expressions import Term, create, parse, typed_options
from mtgym.metrics import Metric
from mtgym.metrics.mean import MeanMetric
from mtgym.metrics.metric_names import BUILT_IN_METRICS, metric_from_term, metric_names
from mtgym.plugins import installed, load_installed, load_object
from mtgym.rewards.base import DerivedReward, MetricReward, Reward, WeightedSum
from mtgym.rewards.corpus_bleu import CorpusBleuReward
from mtgym.rewards.imperfect import Compared, Noisy, Stars, Withheld
from mtgym.rewards.penalties import Length, LengthError, Repetition
from mtgym.rewards.trl import TrlFunction, follows_trl, from_trl
from mtgym.rewards.user_rewards import BatchReward, FunctionReward, SentenceFunction

RewardLike = str | Reward | Metric | SentenceFunction

_GROUP = "mtgym.rewards"
_PLAIN: dict[str, Callable[..., Reward]] = {
    "corpus-bleu": CorpusBleuReward,
    "length": Length,
    "length-error": LengthError,
    "repetition": Repetition,
}
_AROUND: dict[str, Callable[..., Reward]] = {
    "compared": Compared,
    "noisy": Noisy,
    "stars": Stars,
    "withheld": Withheld,
}


def reward_names() -> list[str]:
    """The built-in names, and those of installed rewards and metrics."""
    return list(dict.fromkeys([*metric_names(), *_PLAIN, *_AROUND, *installed(_GROUP)]))


def make_reward(
    reward: RewardLike,
    defaults: Mapping[str, Any] | None = None,
    /,
    **named: Reward | SentenceFunction,
) -> Reward:
    """Create a reward from text such as `bleu` or `noisy(bleu) - 0.1*repetition`.

    The text is a weighted sum. A term is a metric's name, `corpus-bleu`, `length`, `length-error`,
    `repetition`, `FILE.py:NAME`, an installed reward, or one of `compared(...)`, `noisy(...)`,
    `stars(...)` and `withheld(...)` around another reward.

    Args:
        reward: Such text, a `Reward`, a `Metric`, a function
            `(source, hypothesis, references) -> float`, or a reward function of TRL's.
        defaults: Options such as `device` for every term that has them, unless the text sets them.
        **named: Rewards or functions of your own, which the text can then use by these names.
    """
    if isinstance(reward, str):
        terms = parse(reward, "reward", [*reward_names(), *named])
        return reward_from_terms(terms, named, defaults or {})
    return _from_object(reward, Term(1.0, ""), defaults or {})


def to_trl(
    reward: RewardLike, *, source: str = "source", reference: str = "reference", seed: int = 0
) -> Callable[..., list[float]]:
    """Make a reward function for TRL's `GRPOTrainer`.

    Args:
        reward: Anything that `make_reward` takes.
        source: The data set's column of source sentences.
        reference: The data set's column of references. Each entry is a string or a list of them.
        seed: The seed for a reward that draws at random.
    """
    made = make_reward(reward)
    made.reset(seed)
    name = reward if isinstance(reward, str) else getattr(reward, "__name__", type(reward).__name__)
    return TrlFunction(made, name, source, reference)


def reward_from_terms(
    terms: list[Term], named: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Reward:
    if len(terms) == 1 and terms[0].weight == 1:
        return _from_term(terms[0], named, defaults)
    labelled: dict[str, tuple[float, Reward]] = {}
    for position, term in enumerate(terms, 1):
        label = f"{term.label}#{position}" if term.label in labelled else term.label
        labelled[label] = term.weight, _from_term(term, named, defaults)
    return WeightedSum(labelled)


def _from_term(term: Term, named: Mapping[str, Any], defaults: Mapping[str, Any]) -> Reward:
    name = term.name
    if not (name or term.file):
        return reward_from_terms(term.inner, named, defaults)
    if name in named:
        return _from_object(named[name], term, defaults)
    if name in _AROUND:
        require(bool(term.inner), f"{name} needs a reward to work on, as in {name}(bleu).")
        inner = reward_from_terms(term.inner, named, defaults)
        return _AROUND[name](inner, **typed_options(term, _AROUND[name]))
    if name in _PLAIN:
        return create(term, _PLAIN[name], defaults)
    if term.file or (name in installed(_GROUP) and name not in BUILT_IN_METRICS):
        given = load_object(term.file) if term.file else load_installed(_GROUP, name)
        reward = _from_object(given, term, defaults)
        # The wrapper checks even `score`. Methods that tune on statistics need a MetricReward.
        return reward if isinstance(reward, MetricReward) else DerivedReward(reward)
    if name in metric_names():
        return _from_metric(metric_from_term(term, defaults))
    raise unknown_name("reward", name, [*reward_names(), *named])


def _from_object(given: Any, term: Term, defaults: Mapping[str, Any]) -> Reward:
    if isinstance(given, type) and issubclass(given, Reward | Metric):
        given = create(term, given, defaults)
    else:
        term.require_no_arguments()
    if isinstance(given, Reward):
        return given
    if isinstance(given, Metric):
        return _from_metric(given)
    require(callable(given), f"A reward is text, a function or a Reward, not {given!r}.")
    return from_trl(given) if follows_trl(given) else FunctionReward(given)


def _from_metric(metric: Metric) -> Reward:
    if not isinstance(metric, MeanMetric):
        return MetricReward(metric)
    sign = 1 if metric.higher_is_better else -1
    reward = BatchReward(
        lambda *sentences: sign * np.asarray(metric.values(*sentences)),
        needs_references=metric.needs_references,
    )
    reward.trained_on = metric.trained_on
    return reward
