"""From what a user writes for `reward=` to a reward object."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mtgym.errors import MtgymError, require, unknown_name
from mtgym.expressions import Term, parse, typed_options
from mtgym.metrics import Bleu, Chrf, Gleu, Metric, Ter
from mtgym.plugins import load_object
from mtgym.rewards.base import MetricReward, Reward, WeightedSum
from mtgym.rewards.corpus_bleu import CorpusBleuReward
from mtgym.rewards.imperfect import Noisy, Stars, Withheld
from mtgym.rewards.penalties import Length, LengthError, Repetition
from mtgym.rewards.user_rewards import CheckedReward, FunctionReward, SentenceFunction

RewardLike = str | Reward | SentenceFunction

_METRICS: dict[str, Callable[..., Metric]] = {
    "bleu": Bleu,
    "chrf": Chrf,
    "chrf++": partial(Chrf, word_order=2),
    "gleu": Gleu,
    "ter": Ter,
}
_PLAIN: dict[str, Callable[..., Reward]] = {
    "corpus-bleu": CorpusBleuReward,
    "length": Length,
    "length-error": LengthError,
    "repetition": Repetition,
}
_AROUND: dict[str, Callable[..., Reward]] = {"noisy": Noisy, "stars": Stars, "withheld": Withheld}
REWARD_NAMES = (*_METRICS, *_PLAIN, *_AROUND)


def make_reward(reward: RewardLike, /, **named: Reward | SentenceFunction) -> Reward:
    """Read text such as `noisy(bleu) - 0.1*repetition`, in which `named` adds names."""
    if isinstance(reward, str):
        return reward_from_terms(parse(reward, "reward", [*REWARD_NAMES, *named]), named)
    return reward_from_object(reward)


def reward_from_terms(terms: list[Term], named: Mapping[str, Any]) -> Reward:
    if len(terms) == 1 and terms[0].weight == 1:
        return _from_term(terms[0], named)
    labelled: dict[str, tuple[float, Reward]] = {}
    for position, term in enumerate(terms, 1):
        label = f"{term.label}#{position}" if term.label in labelled else term.label
        labelled[label] = term.weight, _from_term(term, named)
    return WeightedSum(labelled)


def reward_from_object(given: Any) -> Reward:
    if isinstance(given, type) and issubclass(given, Reward):
        given = instantiate(given)
    if isinstance(given, Reward):
        return given
    require(callable(given), f"A reward is text, a function or a Reward, not {given!r}.")
    return FunctionReward(given)


def instantiate(kind: type) -> Any:
    try:
        return kind()
    except Exception as error:
        raise MtgymError(f"Cannot create {kind.__name__}(): {error!r}") from error


def _from_term(term: Term, named: Mapping[str, Any]) -> Reward:
    name = term.name
    if term.file:
        reward = reward_from_object(load_object(term.file))
        # Methods that tune on corpus statistics recognise a MetricReward by its type.
        return reward if isinstance(reward, MetricReward) else CheckedReward(reward)
    if not name:
        return reward_from_terms(term.inner, named)
    if name in named:
        require(not term.inner and not term.options, f"{name} takes no arguments.")
        return reward_from_object(named[name])
    if name not in REWARD_NAMES:
        raise unknown_name("reward", name, [*REWARD_NAMES, *named])
    if name in _AROUND:
        require(bool(term.inner), f"{name} needs a reward to work on, as in {name}(bleu).")
        inner = reward_from_terms(term.inner, named)
        return _AROUND[name](inner, **typed_options(term, _AROUND[name]))
    require(not term.inner, f"{name} takes only options, written OPTION=VALUE.")
    if name in _PLAIN:
        return _PLAIN[name](**typed_options(term, _PLAIN[name]))
    return MetricReward(_METRICS[name](**typed_options(term, _METRICS[name])))
