"""Rewards to and from the convention of TRL's `GRPOTrainer`. It needs no TRL itself."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mtgym.errors import require
from mtgym.metrics.checked_calls import RewardError
from mtgym.rewards.base import Reward, needs_references
from mtgym.rewards.user_rewards import BatchReward


class TrlFunction:
    """A reward as TRL calls it. Each call is one batch, after which the reward's history moves."""

    def __init__(self, reward: Reward, name: str, source: str, reference: str) -> None:
        self.reward, self.__name__, self._columns = reward, name, (source, reference)

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float]:
        (source, reference), columns = self._columns, columns | {"prompt": prompts}
        require(
            reference in columns or not needs_references(self.reward),
            f"The reward needs references, and the data set has no column {reference!r}. "
            "Name yours with to_trl(..., reference=COLUMN).",
        )
        absent = [None] * len(completions)
        sources, references = columns.get(source, absent), columns.get(reference, absent)
        try:
            scores = self.reward.feedback(
                [each and _text(each) for each in sources],
                [_text(each).strip() for each in completions],
                [(each,) if isinstance(each, str) else tuple(each or ()) for each in references],
            ).scores
        except RewardError as error:
            if source in columns:
                raise
            raise RewardError(
                f"{error} The data set has no column {source!r}. "
                "Name yours with to_trl(..., source=COLUMN)."
            ) from error
        self.reward.settle()
        return scores.tolist()


def _text(content: Any) -> str:
    """In a conversation, the last message."""
    return content if isinstance(content, str) else content[-1]["content"]


def from_trl(
    function: Callable[..., Any],
    *,
    prompt: str = "{source}",
    chat: bool = False,
    source: str = "source",
    reference: str = "reference",
) -> Reward:
    """Make a reward from a reward function written for TRL's `GRPOTrainer`.

    Args:
        function: Takes `(prompts, completions, **columns)`, and returns a number for each
            completion. None counts as 0.
        prompt: The template of each prompt, in which `{source}` is replaced by the source.
        chat: Pass prompts and completions as lists of messages, and not as strings.
        source: The name of the column that holds the sources.
        reference: The name of the column that holds each first reference. A further column,
            `references`, holds them all.
    """
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def said(role: str, text: str) -> Any:
        return [{"role": role, "content": text}] if chat else text

    def score(sources: list[str], hypotheses: list[str], references: list[list[str]]) -> Any:
        offered = {
            "prompts": [said("user", prompt.replace("{source}", each)) for each in sources],
            "completions": [said("assistant", each) for each in hypotheses],
            source: sources,
        }
        if all(references):
            offered |= {"references": references, reference: [each[0] for each in references]}
        values = function(**{k: v for k, v in offered.items() if takes_any or k in parameters})
        if inspect.iscoroutine(values):
            import asyncio  # slow to import

            values = asyncio.run(values)
        return [0.0 if each is None else each for each in values]

    needed = [parameters[name] for name in (reference, "references") if name in parameters]
    return BatchReward(score, needs_references=any(each.default is each.empty for each in needed))


def follows_trl(function: Callable[..., Any]) -> bool:
    """Whether it takes `completions`, as every reward function of TRL's does."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # a built-in
        return False
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return "completions" in parameters and (takes_any or "prompts" in parameters)
