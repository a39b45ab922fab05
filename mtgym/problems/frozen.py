"""What both problems share: a frozen model, and sentences that it has not read."""

from abc import abstractmethod
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mtgym.data import Corpus, Task, load_task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.rules import IntArray, Rules
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.models import Checkpoint, Transformer
from mtgym.models.history import History, of_decoder
from mtgym.problems.stepper import Stepper
from mtgym.training.played_split import dataset_of
from mtgym.training.runs.leaks import require_unread

BOUND = 10.0
"""Observations are clipped to this size. Most are near 1, since stock agents scale nothing."""

_TRAINING_SPLITS = ("train", "warmup")


class FrozenRules(Rules):
    """Rules in which a frozen model writes, and the agent sees a flat vector of features."""

    model_class: ClassVar[type[Transformer]]
    shipped: ClassVar[Mapping[tuple[str, str | None], str]]
    """The default model for each task and pair."""
    recipe: ClassVar[str]
    """The flags of `mle` that train a suitable model."""

    def __init__(
        self,
        rows: int,
        task: str | Path | Task | None = None,
        pair: str | None = None,
        split: str = "train",
        init: str | Path | Checkpoint | None = None,
        bleu_tokenize: str | None = None,
        **shared: Any,
    ) -> None:
        classes = type(self), FrozenRules, Rules
        known = {name for each in classes for name in signature(each).parameters}
        known -= {"rows", "dataset", "shared"}
        for name in shared.keys() - known:
            raise unknown_name("option", name, known)
        checkpoint, task = self._open(task, pair, init)
        dataset = dataset_of(
            checkpoint,
            task,
            split,
            max_length=checkpoint.max_length if task.name == checkpoint.task else None,
            bleu_tokenize=bleu_tokenize or checkpoint.bleu_tokenize,
        )
        super().__init__(dataset, rows, **shared)
        self._drawable, history = dataset.drawable, of_decoder(checkpoint.history)
        if dataset.split in _TRAINING_SPLITS:
            self._drawable = self.unread(self._drawable, history)
            require(len(self._drawable) > 0, f"No sentence of {split} is kept for agents.")
        else:
            self.require_unread(self._drawable, history)
        self.width = max(dataset.source_width, dataset.cap(dataset.source_width)) + 1
        self.stepper = Stepper(self.model, rows, self.width)

    @property
    def drawable(self) -> IntArray:
        return self._drawable

    @abstractmethod
    def unread(self, indices: IntArray, history: History) -> IntArray:
        """Return those of a training split's sentences that the model has not learned from."""

    @abstractmethod
    def meanings(self, row: int) -> list[str]:
        """Return a name for what each action would do in this row."""

    def require_unread(self, indices: IntArray, history: History) -> None:
        """Refuse a model that was trained on these sentences, and so is too sure of them."""
        dataset = self.dataset
        corpus = Corpus(*self.sentences(indices), dataset.corpus.origin)
        try:
            require_unread(history, dataset.task, {dataset.split: corpus})
        except MtgymError as error:
            raise MtgymError(
                f"The frozen model was trained on sentences of {corpus.origin}, and is too sure "
                f"of them for an agent to learn or be scored there. {self._remedy}"
            ) from error

    def set_spaces(self, actions: int, features: int) -> None:
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(-BOUND, BOUND, (features,), np.float32)
        self.features = np.zeros((len(self.index), features), np.float32)

    def begin(self, rows: IntArray, indices: IntArray) -> None:
        self.stepper.clear(rows)

    def written(self, rows: IntArray) -> list[str]:
        return [self.stepper.text(row) for row in rows.tolist()]

    def observe(self) -> NDArray[np.float32]:
        return self.features.clip(-BOUND, BOUND)

    def _open(
        self, task: str | Path | Task | None, pair: str | None, init: str | Path | Checkpoint | None
    ) -> tuple[Checkpoint, Task]:
        if init is None:
            task = load_task(task or DEFAULT_TASK, pair)
            init = self.shipped.get((task.name, task.pair))
            if init is None:
                raise MtgymError(
                    f"No frozen model ships for {task.name} {task.pair}. {self._remedy}"
                )
        checkpoint = init if isinstance(init, Checkpoint) else Checkpoint.load(init)
        model = checkpoint.decoder
        if type(model) is not self.model_class or model.device.type != "cpu":
            raise MtgymError(
                f"The frozen model must be of the kind {self.model_class.kind} and on the CPU, "
                f"not {model.kind} on {model.device}. {self._remedy}"
            )
        task = load_task(task or checkpoint.task, pair or checkpoint.pair)
        require(
            task.pair == checkpoint.pair or None in (task.pair, checkpoint.pair),
            f"The frozen model translates {checkpoint.pair}, not {task.pair}. {self._remedy}",
        )
        self.model = cast(Transformer, model).eval()
        return checkpoint, task

    @property
    def _remedy(self) -> str:
        return f"Run `mtgym train mle --task TASK {self.recipe} --out RUN`, and pass init=RUN."
