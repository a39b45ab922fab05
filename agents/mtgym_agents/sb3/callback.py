"""Corpus BLEU during a Stable-Baselines3 run."""

from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

from mtgym import MtgymError
from mtgym.envs import TranslationEnv, evaluate_policy
from mtgym.metrics import Scores
from mtgym.search import Translator
from mtgym.training import evaluate
from mtgym_agents.sb3.export import to_checkpoint


class BleuCallback(BaseCallback):
    """A callback that measures corpus BLEU, chrF and TER during a Stable-Baselines3 run.

    It translates a split greedily at the start of training, at regular intervals and at the end.
    The scores go to `history`, and to the algorithm's logger under `eval/`.

    Args:
        every: Timesteps between evaluations, summed over the parallel environments.
        split: The split of the training environment's task to translate.
        best: A file, which must not exist yet, in which to save the checkpoint with the highest
            BLEU (the later one on a tie). It needs one of the decoder policies. `None` saves
            nothing.
    """

    def __init__(self, every: int, *, split: str = "dev", best: str | Path | None = None) -> None:
        if every < 1:
            raise MtgymError(f"every must be at least 1, got {every}.")
        super().__init__()
        self.history: list[tuple[int, Scores]] = []
        """The timestep and the scores of each evaluation."""
        self._every, self._split = every, split
        self._best = None if best is None else Path(best).expanduser()
        if self._best and self._best.exists():
            raise MtgymError(f"{best} exists already. Choose a new file for the best checkpoint.")

    def _on_training_start(self) -> None:
        self._evaluate()

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self.history[-1][0] // self._every:
            self._evaluate()
        return True

    def _on_training_end(self) -> None:
        self._evaluate()

    def _evaluate(self) -> None:
        scores = self._score()
        if self._best and all(scores.bleu >= earlier.bleu for _, earlier in self.history):
            to_checkpoint(self.model).save(self._best)
        self.history.append((self.num_timesteps, scores))
        for name in ("bleu", "chrf", "ter", "length_ratio"):
            self.logger.record(f"eval/{name}", getattr(scores, name))
        self.logger.dump(self.num_timesteps)

    def _score(self) -> Scores:
        dataset = self.training_env.get_attr("dataset", 0)[0]
        if hasattr(self.model.policy, "checkpoint"):  # in batches, with the decoder's cache
            translator = Translator(to_checkpoint(self.model))
            return evaluate(translator, task=dataset.task, split=self._split).scores
        env = TranslationEnv(
            dataset.task,
            split=self._split,
            tokenizer=dataset.tokenizer,
            max_length=dataset.max_length,
            bleu_tokenize=dataset.bleu_tokenize,
        )
        return evaluate_policy(self.model, env).scores
