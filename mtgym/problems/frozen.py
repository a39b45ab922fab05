"""What both problems share: a frozen model, and sentences that it has not read."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mtgym.data import Corpus, Dataset, Task, load_task
from mtgym.data.corpus import SAMPLE_SIZE
from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.rules import BoolArray, IntArray, Rules
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.models import Checkpoint, Transformer
from mtgym.models.history import TrainedOn, of_decoder
from mtgym.problems.stepper import Stepper

BOUND = 10.0
"""Observations are clipped to this size. Most are near 1, since stock agents scale nothing."""

_TOLERATED_SHARE = 0.05  # short sentences recur by chance in any corpus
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
        require(rows >= 1, f"num_envs must be at least 1, got {rows}.")
        checkpoint, task = self._open(task, pair, init)
        dataset = Dataset(
            task,
            split=split,
            tokenizer=checkpoint.decoder.tokenizer,
            max_length=checkpoint.max_length if task.name == checkpoint.task else None,
            length_ratio=checkpoint.length_ratio,
            bleu_tokenize=bleu_tokenize or checkpoint.bleu_tokenize,
        )
        super().__init__(dataset, rows, **shared)
        self._drawable = dataset.drawable
        if task.name != "tiny":  # an oracle, whose splits are all the same
            self._avoid(self.already_read(of_decoder(checkpoint.history)))
        self.width = max(dataset.source_width, dataset.cap(dataset.source_width)) + 1
        self.stepper = Stepper(self.model, rows, self.width)

    @property
    def drawable(self) -> IntArray:
        return self._drawable

    @property
    def is_for_learning(self) -> bool:
        return self.dataset.split in _TRAINING_SPLITS

    def set_spaces(self, actions: int, features: int) -> None:
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(-BOUND, BOUND, (features,), np.float32)
        self.features = np.zeros((len(self.index), features), np.float32)

    def begin(self, rows: IntArray, indices: IntArray) -> None:
        too_long = indices[self.dataset.source_lengths[indices] > self.dataset.source_width]
        if len(too_long):
            raise MtgymError(
                f"{self.dataset.corpus.origin}, index {too_long[0]}: dropped from training, "
                f"because its source is longer than {MAX_TRAINING_TOKENS} tokens."
            )
        self.stepper.clear(rows)

    def written(self, rows: IntArray) -> list[str]:
        return [self.stepper.text(row) for row in rows.tolist()]

    def observe(self) -> NDArray[np.float32]:
        return self.features.clip(-BOUND, BOUND)

    def already_read(self, history: tuple[TrainedOn, ...]) -> BoolArray:
        """Return (N,) True for each sentence of the split that the model may have learned from."""
        corpus = self.dataset.corpus
        read = np.zeros(len(corpus), np.bool_)
        for entry in history:
            if trained_on := _corpus_of(entry, self.dataset.task):
                sources = set(trained_on.sources)
                read |= [source in sources for source in corpus.sources]
            elif _share_in_sample(entry, corpus) > _TOLERATED_SHARE:
                read[:] = True  # a sample does not tell which
        return read

    def _avoid(self, read: BoolArray) -> None:
        """Draw only unread sentences. A split that is for scoring must be unread as a whole."""
        if self.is_for_learning:
            self._drawable = self._drawable[~read[self._drawable]]
        require(
            len(self._drawable) > 0 and (self.is_for_learning or read.mean() <= _TOLERATED_SHARE),
            f"The frozen model was trained on sentences of {self.dataset.corpus.origin}, and is "
            f"too sure of them for an agent to learn or be scored there. {self._remedy}",
        )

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
        if not isinstance(model, self.model_class) or model.device.type != "cpu":
            raise MtgymError(
                f"The frozen model must be of the kind {self.model_class.kind} and on the CPU, "
                f"not {model.kind} on {model.device}. {self._remedy}"
            )
        task = load_task(task or checkpoint.task, pair or checkpoint.pair)
        require(
            task.pair == checkpoint.pair or None in (task.pair, checkpoint.pair),
            f"The frozen model translates {checkpoint.pair}, not {task.pair}. {self._remedy}",
        )
        self.model = model.eval()
        return checkpoint, task

    @property
    def _remedy(self) -> str:
        return f"Run `mtgym train mle --task TASK {self.recipe} --out RUN`, and pass init=RUN."


def _corpus_of(entry: TrainedOn, task: Task) -> Corpus | None:
    """The split that an entry names, if it is at hand and unchanged."""
    if entry.task == DEFAULT_TASK:
        task = load_task(entry.task, entry.pair)
    if entry.split is None or not task.has_split(entry.split):
        return None
    corpus = task.split(entry.split)
    return (
        corpus
        if (entry.sample == corpus.sample if entry.sample else entry.task == task.name)
        else None
    )


def _share_in_sample(entry: TrainedOn, corpus: Corpus) -> float:
    """Estimate the share of a corpus in a split, of which a sample holds the smallest hashes."""
    require(
        entry.sample is not None,
        "The frozen model has no record of the sentences that it was trained on. Train it anew.",
    )
    sample = set(entry.sample or ())
    reach = max(sample) if len(sample) == SAMPLE_SIZE else np.inf
    compared = [each for each in corpus.pair_hashes if each <= reach]
    return len(sample.intersection(compared)) / max(len(compared), 1)
