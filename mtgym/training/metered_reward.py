"""The run's reward as a method may call it: every hypothesis that it scores is counted."""

from collections.abc import Sequence
from typing import Any, cast

from mtgym.envs.meter import Meter
from mtgym.rewards import Reward

_REWARD_CALLS = {"score": 1, "feedback": 1, "preview": 1}
_METRIC_CALLS = {"statistics": 0, "corpus_score": 0}
"""Each call that scores, and the place of the hypotheses among its arguments."""


def metered(reward: Reward, meter: Meter) -> Reward:
    """A stand-in that passes for the reward, and shares its state."""
    return cast(Reward, _Metered(reward, meter, _REWARD_CALLS))


class _Metered:
    def __init__(self, target: Any, meter: Meter, calls: dict[str, int]) -> None:
        vars(self).update(_target=target, _meter=meter, _calls=calls)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Methods that tune on corpus statistics recognise a `MetricReward` by its type."""
        return type(self._target)

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self).get("_target"), name)
        if name == "metric":
            return _Metered(value, self._meter, _METRIC_CALLS)
        if name not in self._calls:
            return value

        def counted(*arguments: Sequence[Any], **named: Any) -> Any:
            place = self._calls[name]
            count = len(arguments[place] if place < len(arguments) else named["hypotheses"])
            self._meter.add(count, count)
            return value(*arguments, **named)

        return counted

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)
