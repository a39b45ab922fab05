"""`mtgym/Translation-v0`, one sentence at a time."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from mtgym.data import Dataset, Task, Tokenizer
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.meter import Meter
from mtgym.envs.rules import BoolArray, EpisodeRules, EpisodeState, Observation
from mtgym.errors import require, unknown_name
from mtgym.rewards.reward_names import RewardLike
from mtgym.rewards.shaping_names import ShapingLike

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}


class TranslationEnv(gymnasium.Env[Observation, int | np.integer]):
    """An action writes the next token. The end token or the length cap ends the episode.

    Args:
        task: `tatoeba`, `multi30k`, `tiny`, or a folder of parallel text.
        pair: The direction, as in `de-en`.
        reward: Text such as `bleu - 0.1*repetition`, a `Reward`, or a function
            `(source, hypothesis, references) -> float`.
        shaping: Text, a `Shaping`, or a potential function. `potential` spreads the same total
            over the steps.
        max_length: The cap in tokens. By default, twice the source's tokens plus 10.
        tokenizer: Sets the actions: `words`, `subwords`, a `Tokenizer` or one of transformers.
        bleu_tokenize: sacreBLEU's tokenizer for rewards and scores, if not the target language's.
        meter: Counts episodes and reward calls. By default the environment has its own.
        show_references: False keeps them out of `info` and of rendered frames.
    """

    metadata = METADATA

    def __init__(
        self,
        task: str | Path | Task = DEFAULT_TASK,
        *,
        pair: str | None = None,
        split: str = "train",
        reward: RewardLike = "bleu",
        shaping: ShapingLike = None,
        max_length: int | None = None,
        tokenizer: str | Tokenizer | None = None,
        bleu_tokenize: str | None = None,
        render_mode: str | None = None,
        meter: Meter | None = None,
        show_references: bool = True,
    ) -> None:
        self.meter = meter or Meter()
        self.render_mode = checked_render_mode(render_mode)
        self.dataset = Dataset(
            task,
            pair=pair,
            split=split,
            tokenizer=tokenizer,
            max_length=max_length,
            bleu_tokenize=bleu_tokenize,
        )
        self.tokenizer = self.dataset.tokenizer
        self._episodes = EpisodeRules(
            self.dataset, 1, reward, shaping, self.meter, show_references=show_references
        )
        self.action_space = self._episodes.action_space
        self.observation_space = self._episodes.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on the sentence `options["index"]`, or on one drawn uniformly."""
        super().reset(seed=seed)
        self._episodes.seed(seed)
        index = checked_options(options, "index").get("index")
        if index is None:
            index = self._episodes.draw(self.np_random)
        require(np.ndim(index) == 0, f"Expected one index, got {index}.")
        self._episodes.start(np.array([0]), np.array([index]))
        return self._observe(), {"index": int(index), "source": self.dataset.corpus.sources[index]}

    def step(
        self, action: int | np.integer
    ) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._episodes.state.finished[0]:
            raise ResetNeeded("No episode is under way. Call reset() first.")
        require(np.size(action) == 1, f"Expected one action, got {action}.")
        outcome = self._episodes.advance(np.asarray(action).reshape(1))
        info = {
            key: values[0].item() if isinstance(values, np.ndarray) else values[0]
            for key, values in outcome.endings.items()
        }
        return self._observe(), float(outcome.rewards[0]), len(outcome.ended) > 0, False, info

    def render(self) -> Any:
        return self._episodes.render(self.render_mode)[0] if self.render_mode else None

    def action_masks(self) -> BoolArray:
        """(V,) False for padding and the start token, which write nothing but use up a step."""
        return self._episodes.action_mask.copy()

    def save_state(self) -> EpisodeState:
        """A snapshot for tree search. It can be restored any number of times."""
        return self._episodes.save()

    def restore_state(self, state: EpisodeState) -> Observation:
        self._episodes.restore(state)
        return self._observe()

    def _observe(self) -> Observation:
        return {key: batch[0] for key, batch in self._episodes.observe().items()}


def checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode is not None and render_mode not in METADATA["render_modes"]:
        raise unknown_name("render mode", render_mode, METADATA["render_modes"])
    return render_mode


def checked_options(options: dict[str, Any] | None, *known: str) -> dict[str, Any]:
    for key in options or {}:
        if key not in known:
            raise unknown_name("reset option", key, known)
    return options or {}
