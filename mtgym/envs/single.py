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
    """The environment `mtgym/Translation-v0`: translate one sentence, one token per step.

    An action is the id of the next target token. The end token or the length cap ends the episode,
    and that last step pays the reward for the whole translation. Without shaping, all other steps
    pay 0.

    An observation is a dict of integer arrays: `source` (S,) and `prefix` (T,) hold the padded ids
    of the source and of the actions so far, and `source_length` and `prefix_length` are (1,).

    Args:
        task: A name such as `tatoeba`, `multi30k` or `tiny`, a folder of parallel text, or a
            `Task`.
        pair: The translation direction, as in `de-en`.
        split: The split that sentences are drawn from.
        reward: Text such as `bleu - 0.1*repetition`, a `Reward`, or a function
            `(source, hypothesis, references) -> float`.
        shaping: Text, a `Shaping`, or a potential function. `potential` spreads the same total over
            the steps.
        max_length: The most actions in an episode, the end token included. By default the task's
            own cap if it has one, or else twice the source's tokens plus 10.
        tokenizer: Defines the actions: `words`, `subwords`, a `Tokenizer`, or a tokenizer of
            `transformers`.
        bleu_tokenize: sacreBLEU's tokenizer for rewards and scores, if not the target language's.
        render_mode: `ansi` for text, or `rgb_array` for an image.
        meter: Counts episodes and reward calls. By default the environment has its own.
        show_references: False keeps the references out of `info` and of rendered frames.
    """

    metadata = METADATA
    """The render modes and the frame rate."""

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
        """The count of episodes and reward calls."""
        self.render_mode = checked_render_mode(render_mode)
        """`ansi`, `rgb_array` or None."""
        self.dataset = Dataset(
            task,
            pair=pair,
            split=split,
            tokenizer=tokenizer,
            max_length=max_length,
            bleu_tokenize=bleu_tokenize,
        )
        """The split that sentences are drawn from."""
        self.tokenizer = self.dataset.tokenizer
        """Converts between text and actions."""
        self._episodes = EpisodeRules(
            self.dataset, 1, reward, shaping, self.meter, show_references=show_references
        )
        self.action_space = self._episodes.action_space
        """`Discrete(V)`, with an action for each target token."""
        self.observation_space = self._episodes.observation_space
        """A `Dict` of `source`, `source_length`, `prefix` and `prefix_length`."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode, and return its first observation and `info`.

        `info` holds the sentence's `index` and its `source` text.

        Args:
            seed: Seeds the draws of sentences, and resets and seeds the reward.
            options: `{"index": i}` chooses the sentence. By default one is drawn uniformly.
        """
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
        """Write one token, and return `(observation, reward, terminated, truncated, info)`.

        `truncated` is always False: reaching the length cap terminates the episode and pays its
        reward. `info` is empty until the last step. It then holds `index`, `hypothesis`,
        `references`, the unshaped reward as `score`, and each of its components as `score/NAME`.
        """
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
        """Return the source and the text so far, as a string or an image by `render_mode`.

        The references appear once the episode has ended. Without a render mode, returns None.
        """
        return self._episodes.render(self.render_mode)[0] if self.render_mode else None

    def action_masks(self) -> BoolArray:
        """Return (V,) True for each action that is worth taking.

        Only padding and the start token are False. They write nothing, but use up a step.
        """
        return self._episodes.action_mask.copy()

    def save_state(self) -> EpisodeState:
        """Return a snapshot of the episode, which can be restored any number of times."""
        return self._episodes.save()

    def restore_state(self, state: EpisodeState) -> Observation:
        """Go back to a snapshot from `save_state`, and return its observation."""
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
