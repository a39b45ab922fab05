"""`mtgym/Translation-v0`, as a single and as a vector environment."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from mtgym.data import Task, Tokenizer
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.meter import Meter
from mtgym.envs.rules import BoolArray, IntArray
from mtgym.envs.shells import SingleShell, VectorShell
from mtgym.envs.translation_rules import EpisodeState, Observation, TranslationRules
from mtgym.rewards.reward_names import RewardLike
from mtgym.rewards.shaping_names import ShapingLike


class TranslationEnv(SingleShell):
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
            own cap if it has one, or else that of `Dataset.cap`.
        tokenizer: Defines the actions: `words`, `subwords`, a `Tokenizer`, or a tokenizer of
            `transformers`.
        bleu_tokenize: sacreBLEU's tokenizer for rewards and scores, if not the target language's.
        render_mode: `ansi` for text, or `rgb_array` for an image.
        meter: Counts episodes and reward calls. By default the environment has its own.
        show_references: False keeps the references out of `info` and of rendered frames.
        text_info: False gives an `info` of numbers alone, with the same keys at every step.
    """

    _rules_class = TranslationRules
    _rules: TranslationRules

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
        text_info: bool = True,
    ) -> None:
        super().__init__(
            task,
            pair=pair,
            split=split,
            reward=reward,
            shaping=shaping,
            max_length=max_length,
            tokenizer=tokenizer,
            bleu_tokenize=bleu_tokenize,
            render_mode=render_mode,
            meter=meter,
            show_references=show_references,
            text_info=text_info,
        )

    def action_masks(self) -> BoolArray:
        """Return (V,) True for each action that is worth taking.

        Only padding and the start token are False. They write nothing, but use up a step.
        """
        return self._rules.action_mask.copy()

    def save_state(self) -> EpisodeState:
        """Return a snapshot of the episode, which can be restored any number of times."""
        return self._rules.save()

    def restore_state(self, state: EpisodeState) -> Observation:
        """Go back to a snapshot from `save_state`, and return its observation."""
        self._rules.restore(state)
        return self._observe()


class TranslationVectorEnv(VectorShell):
    """Runs B translation episodes at once, as a native Gymnasium vector environment.

    Row i behaves as a `TranslationEnv` seeded with `seed + i`. The rows share one reward, with its
    noise and its history.

    With autoreset disabled, a finished row idles until it is reset: it ignores its action, pays 0,
    is not `terminated` again and costs no reward call.

    Args:
        num_envs: B, the number of rows.
        task: As for the single environment, or a `Dataset`, which also settles `pair`, `split`,
            `max_length`, `tokenizer` and `bleu_tokenize`.
        autoreset_mode: When a finished row starts its next episode: a Gymnasium `AutoresetMode`, or
            its value `NextStep`, `SameStep` or `Disabled`.
        **options: The single environment's other arguments, and `manage_reward`. By default a
            seeded reset calls the reward's `reset`, and the start of any episode its `settle`. With
            `manage_reward=False` the caller does both, and so can have several batches scored
            against the same history.
    """

    _rules_class = TranslationRules
    _rules: TranslationRules

    def action_masks(self) -> BoolArray:
        """Return (B, V) True for every action but padding and the start token."""
        return np.tile(self._rules.action_mask, (self.num_envs, 1))

    def expecting(
        self, indices: IntArray, actions: IntArray, lengths: IntArray
    ) -> AbstractContextManager[None]:
        """Return a context manager that scores R known episodes before they are played.

        The reward gets them all in one call, so it can compare the episodes of a source. Inside the
        block, each is paid its score when it ends.

        Args:
            indices: (R,) each episode's sentence.
            actions: (R, T) its padded actions.
            lengths: (R,) its number of actions.
        """
        return self._rules.expecting(indices, actions, lengths)

    def save_state(self) -> EpisodeState:
        """Return a snapshot of all rows. `state.select(rows)` reorders or repeats them."""
        return self._rules.save()

    def restore_state(self, state: EpisodeState) -> Observation:
        """Go back to a snapshot that has B rows, and return its observations."""
        self._rules.restore(state)
        self._was_reset = True
        return self._rules.observe()
