"""Getting translations from each kind of policy that a script may return."""

import reprlib
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mtgym.envs import TranslationEnv
from mtgym.envs.policy_evaluation import play_split
from mtgym.errors import MtgymError, require
from mtgym.models import Checkpoint, Decoder
from mtgym.search import Translator

_EXPECTED = (
    "A script returns a policy: a function from an observation to an action, an object with act() "
    "or predict(), a function from a list of sources to a list of translations, or a checkpoint."
)


def as_translator(policy: Any, like: Checkpoint) -> Translator | None:
    """The policy as a model that any decoding can search, if it is one."""
    if isinstance(policy, Translator):
        policy = policy.checkpoint
    if isinstance(policy, Decoder):
        policy = replace(like, decoder=policy)
    if not isinstance(policy, Checkpoint):
        return None
    return Translator(replace(policy, task=like.task, pair=like.pair, max_length=like.max_length))


def own_translations(
    policy: Any, sources: list[str], make_env: Callable[[], TranslationEnv]
) -> list[str]:
    """Ask a function of sources for them all at once, and play any other policy word by word."""
    if hasattr(policy, "predict") or hasattr(policy, "act"):
        return _played(policy, make_env())
    require(callable(policy), f"{_EXPECTED} Got {reprlib.repr(policy)}.")
    try:
        found = policy(list(sources))
    except Exception as on_sources:  # so it is a function of an observation, or it is broken
        try:
            return _played(policy, make_env())
        except Exception as on_observation:
            raise MtgymError(
                f"The script's policy fails on a list of sources ({on_sources!r}) and on an "
                f"observation ({on_observation!r})."
            ) from on_observation
    require(
        not isinstance(found, Mapping | Set),
        f"The script's policy returned a {type(found).__name__}. Return a list with the "
        "translation of each source, in their order.",
    )
    if not isinstance(found, str):
        with suppress(TypeError):
            found = list(found)
    if isinstance(found, list) and all(isinstance(each, str) for each in found):
        count = f"{len(found):,} translations for {len(sources):,} sources"
        require(len(found) == len(sources), f"The script's policy returned {count}.")
        return list(map(str, found))
    require(not isinstance(found, str), f"{_EXPECTED} Given a list, this one returns a string.")
    return _played(policy, make_env())


def _played(policy: Any, env: TranslationEnv) -> list[str]:
    return [info["hypothesis"] for info in play_split(policy, env, len(env.unwrapped.dataset))]  # type: ignore[attr-defined]
