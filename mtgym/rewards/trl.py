"""Rewards to and from the convention of TRL's `GRPOTrainer`. It needs no TRL itself."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np

from mtgym.errors import require
from mtgym.metrics.base import FloatArray, References, Texts
from mtgym.metrics.checked_calls import RewardError
from mtgym.rewards.base import Reward, needs_references
from mtgym.rewards.columns import accepted, columns_of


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
    chat: bool | None = None,
    source: str = "source",
    reference: str = "reference",
) -> Reward:
    """Make a reward from a reward function written for TRL's `GRPOTrainer`.

    Args:
        function: Takes `(prompts, completions, **columns)`, and returns a number for each
            completion. None is no verdict: such a completion is paid the mean of its source's
            others, which gives it no advantage.
        prompt: The template of each prompt, in which `{source}` is replaced by the source.
        chat: Pass prompts and completions as lists of messages, and not as strings. By default
            they are strings, unless its first call fails on those.
        source: The name of the column that holds the sources.
        reference: The name of the column that holds each first reference. A further column,
            `references`, holds them all.
    """
    return _TrlReward(function, prompt, chat, source, reference)


class _TrlReward(Reward):
    def __init__(self, function: Any, prompt: str, chat: bool | None, *columns: str) -> None:
        self._function, self._prompt, self._chat = function, prompt, chat
        self._source, self._reference = columns
        named = inspect.signature(function).parameters
        needed = [named[name] for name in (self._reference, "references") if name in named]
        self.needs_references = any(each.default is each.empty for each in needed)
        self._usual = 0.0  # the mean of the latest verdicts

    def score(self, sources: Texts, hypotheses: Texts, references: References) -> FloatArray:
        """Pay a hypothesis without a verdict the mean of its source's others: no advantage."""
        verdicts = self._verdicts(sources, hypotheses, references)
        groups = defaultdict(list)
        for source, verdict in zip(sources, verdicts, strict=True):
            if verdict is not None:
                groups[source].append(float(verdict))
        if groups:
            self._usual = fmean(chain.from_iterable(groups.values()))
        return np.array(
            [
                fmean(groups.get(source, [self._usual])) if verdict is None else float(verdict)
                for source, verdict in zip(sources, verdicts, strict=True)
            ]
        )

    def reset(self, seed: int) -> None:
        self._usual = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"usual": self._usual}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._usual = state.get("usual", 0.0)

    def _verdicts(self, sources: Texts, hypotheses: Texts, references: References) -> list[Any]:
        columns = columns_of(sources) | {self._source: list(sources)}
        if all(references):
            columns["references"] = list(map(list, references))
            columns[self._reference] = [each[0] for each in references]
        if self._chat is None and hypotheses:  # TRL leaves it to the data set, so a call must tell
            readable = [each or "." for each in hypotheses]  # `""[0]` fails in either format
            try:
                verdicts, self._chat = self._call(columns, readable, chat=False), False
            except (TypeError, AttributeError):
                verdicts, self._chat = self._call(columns, readable, chat=True), True
            if all(hypotheses):
                return verdicts
        return self._call(columns, hypotheses, chat=bool(self._chat))

    def _call(self, columns: dict[str, Any], hypotheses: Texts, *, chat: bool) -> list[Any]:
        def said(role: str, texts: Texts) -> list[Any]:
            return [[{"role": role, "content": text}] if chat else text for text in texts]

        prompts = said("user", [self._prompt.replace("{source}", x) for x in columns[self._source]])
        offered = columns | {"prompts": prompts, "completions": said("assistant", hypotheses)}
        taken = accepted(self._function, offered)
        values = self._function(**{name: offered[name] for name in taken})
        if inspect.iscoroutine(values):
            import asyncio  # slow to import

            values = asyncio.run(values)
        return list(values)


def follows_trl(function: Callable[..., Any]) -> bool:
    """Whether it takes `completions`, as every reward function of TRL's does."""
    with suppress(TypeError, ValueError):  # a built-in has no signature
        if "completions" in inspect.signature(function).parameters:
            return bool(accepted(function, ["prompts"]))
    return False
