"""From what a user writes for `shaping=` to a shaping object."""

import inspect
from collections.abc import Mapping
from typing import Any

from mtgym.errors import require, unknown_name
from mtgym.expressions import Term, create, parse, typed_options
from mtgym.plugins import load_object
from mtgym.rewards.base import Reward
from mtgym.rewards.reward_names import reward_from_terms, reward_names
from mtgym.rewards.shaping import BonusShaping, PotentialShaping, Shaping, ShapingSum
from mtgym.rewards.user_rewards import SentenceFunction

ShapingLike = str | Shaping | Reward | SentenceFunction | None

_NAMES = ("potential", "bonus")


def make_shaping(
    shaping: ShapingLike, reward: Reward, defaults: Mapping[str, Any] | None = None
) -> Shaping | None:
    """Create a shaping from text such as `potential` or `0.5*potential(chrf)`.

    The text is a weighted sum of `potential`, `potential(REWARD)`, `bonus(FILE.py:FUNCTION)` and
    `FILE.py:NAME`.

    Args:
        shaping: Such text, a `Shaping`, or a potential: a `Reward` or a function
            `(source, prefix, references) -> float`. None returns None.
        reward: The reward with which a bare `potential` scores prefixes.
        defaults: Options for the rewards that the text names, as in `make_reward`.
    """
    if shaping is None:
        return None
    if isinstance(shaping, str):
        return _from_terms(
            parse(shaping, "shaping", [*_NAMES, *reward_names()]), reward, defaults or {}
        )
    return _from_object(shaping)


def _from_terms(terms: list[Term], reward: Reward, defaults: Mapping[str, Any]) -> Shaping:
    if len(terms) == 1 and terms[0].weight == 1:
        return _from_term(terms[0], reward, defaults)
    return ShapingSum([(term.weight, _from_term(term, reward, defaults)) for term in terms])


def _from_term(term: Term, reward: Reward, defaults: Mapping[str, Any]) -> Shaping:
    if term.file:
        return _from_object(load_object(term.file))
    if not term.name:
        return _from_terms(term.inner, reward, defaults)
    if term.name == "potential":
        scorer = reward_from_terms(term.inner, {}, defaults) if term.inner else reward
        return PotentialShaping(scorer, **typed_options(term, PotentialShaping))
    require(
        term.name not in reward_names(),
        f"{term.name} is a reward. To shape by its prefix score, write potential({term.label}).",
    )
    if term.name != "bonus":
        raise unknown_name("shaping", term.name, _NAMES)
    files = [each.file for each in term.inner if each.file and each.weight == 1]
    require(
        len(files) == len(term.inner) == 1 and not term.options,
        "A bonus is written bonus(FILE.py:FUNCTION), with any weight in front of it.",
    )
    return BonusShaping(load_object(files[0]))


def _from_object(given: Any) -> Shaping:
    """Return a shaping as it is, and make a potential of a function or a reward."""
    if isinstance(given, type) and issubclass(given, Shaping):
        given = create(Term(1.0, ""), given, {})
    if isinstance(given, Shaping):
        return given
    require(
        callable(given) or isinstance(given, Reward),
        f"A shaping is text, a potential function or a Shaping, not {given!r}.",
    )
    if inspect.isfunction(given):
        parameters = inspect.signature(given, follow_wrapped=False).parameters.values()
        require(
            [each.kind for each in parameters] != [inspect.Parameter.POSITIONAL_OR_KEYWORD],
            f"{given.__name__} takes one argument, and a potential takes (source, prefix, "
            "references). For a function of a step, write bonus(FILE.py:FUNCTION).",
        )
    return PotentialShaping(given)
