"""The loop of every log-linear method: fit the weights to the pool, decode, and pool the lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtgym import require
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences
from mtgym.search import Beam, LogLinear, NBest, Translator, beam_search, load_features
from mtgym.training import BaseMethod, Batch, Context
from mtgym_baselines.mert.line_search import normalized
from mtgym_baselines.mert.objective import Objective
from mtgym_baselines.mert.pool import Floats, Pool, fingerprint

FINISHED = 0


class Entry(NamedTuple):
    """A hypothesis in a beam."""

    owner: int
    """Its source's row in the batch."""
    stage: int
    """`FINISHED` for the n-best list, or the step whose beam held it."""
    ids: list[int]


class Fit(NamedTuple):
    weights: Floats
    loss_before: float
    loss: float


@dataclass(kw_only=True)
class LogLinearTuning(BaseMethod):
    """Tunes feature weights on dev, and leaves the decoder as it is. A subclass writes `fit`.

    A step is one round. The checkpoint always holds the weights that have decoded dev best.
    """

    family: ClassVar[str] = "log-linear"
    reads_references = True
    batch_size: ClassVar[int] = 1  # unused, but callers may draw `update`'s batches by it

    beam: int = 8
    """Width of the beam search, and so the number of translations in each n-best list."""
    feature_split: Literal["warmup", "train"] = "warmup"
    """The split on which the word-translation and n-gram features are estimated. warmup is every
    tenth source of train. Use train only if the initial model was trained on all of it."""
    decoder: tuple[str, ...] = ()
    """Another run, with the same tokenizer, whose log-probability is added as a feature. Repeat the
    flag for more."""
    feature: tuple[str, ...] = ()
    """A feature function of your own, as FILE.py:FUNCTION. Repeat the flag for more."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("beam")
        is_text = isinstance(self.decoder, str) or isinstance(self.feature, str)
        require(not is_text, "decoder and feature each take a tuple of names.")

    @property
    def decoding_features(self) -> tuple[str, ...]:
        return self.feature

    def decoded_checkpoint(self, context: Context) -> Checkpoint:
        return replace(
            context.checkpoint, log_linear=self._best, beam=self.beam, own_features=self._features
        )

    def fit(
        self, pool: Pool, objective: Objective, weights: Floats, rng: np.random.Generator
    ) -> Fit:
        """The next weights, with the method's loss on this pool before and after."""
        raise NotImplementedError

    def search(self, scorer: LogLinear, sources: Sequences, caps: Tensor) -> list[Entry]:
        """What a round adds to the pool. Each list comes best first."""
        return entries_of(beam_search(scorer, sources, caps, self.beam), FINISHED)

    def complete(
        self, context: Context, sources: Sequences, caps: Tensor, entries: list[Entry]
    ) -> list[list[int]]:
        """The translation that each entry is judged by."""
        return [entry.ids for entry in entries]

    def setup(self, context: Context) -> None:
        checkpoint, task = context.checkpoint, context.dataset.task
        require(task.has_split("dev"), f"Tuning is on dev, and {task.name} has no dev split.")
        self._features = load_features(self.feature)
        if checkpoint.log_linear is not None:  # a resumed run
            self._best = checkpoint.log_linear
        else:
            require(
                not (context.settings.shaping or context.settings.wrapper),
                "Tuning scores finished lists, which --shaping and --wrapper cannot reach. "
                "Leave them out, and put what should count into --reward.",
            )
            self._best = LogLinear.estimate(
                context.decoder,
                Dataset(task, split=self.feature_split, tokenizer=context.tokenizer),
                decoders=[Checkpoint.load(run, pair=task.pair).decoder for run in self.decoder],
                own_features=self._features,
            ).describe()
        self._scorer = LogLinear.from_description(context.decoder, self._best, self._features)
        self._dev, self._objective = task.split("dev"), Objective(context.reward)
        translator = Translator(self.decoded_checkpoint(context))
        self._batches = list(translator.batches(self._dev.sources, self.beam))
        require(bool(self._batches), f"Every source of {self._dev.origin} is blank.")
        _, sources, caps = self._batches[0]
        Beam(self._scorer, sources, caps, self.beam)  # refuses a bad width before the run starts
        self.weights = np.array(list(self._scorer.weights.values()))
        self.best_value = -math.inf
        self.pooled: tuple[Any, ...] = ()

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        if self.pooled:
            pool = Pool(*self.pooled)
            weights, before, after = self.fit(pool, self._objective, self.weights, context.rng)
            context.log(loss_before=before, loss=after)
            if not weights.any() or np.allclose(normalized(weights), normalized(self.weights)):
                context.stopped = True  # decoding again would find the same lists
                return
            self.weights, pools = weights, [pool]
        else:
            pools = self._blank_sources(context)
        scorer = self._scorer.with_weights(normalized(self.weights))
        added, best_keys = self._decode(
            context, scorer, {k for p in pools for k in p.keys.tolist()}
        )
        pool = Pool.merge([*pools, *added])
        self.pooled, context.stopped = pool.arrays(), not added

        # Weights that suit the pool may lead the search somewhere worse.
        decoded = pool.statistics[np.isin(pool.keys, best_keys)].sum(axis=0)
        value = float(self._objective.value(decoded))
        if value > self.best_value:
            self.best_value, self._best = value, scorer.describe()
        context.log(reward=value, pool_size=len(pool), new_hypotheses=sum(map(len, added)))
        context.log(**{f"weight/{name}": weight for name, weight in scorer.weights.items()})

    def _decode(
        self, context: Context, scorer: LogLinear, known: set[int]
    ) -> tuple[list[Pool], list[int]]:
        """The entries that the pool lacks, and the key of each sentence's translation."""
        added = []
        best_keys = {i: fingerprint(i, FINISHED, []) for i in range(len(self._dev))}
        for positions, sources, caps in self._batches:
            entries = self.search(scorer, sources, caps)
            keys = [fingerprint(positions[each.owner], each.stage, each.ids) for each in entries]
            for key, entry in zip(reversed(keys), reversed(entries), strict=True):
                if entry.stage == FINISHED:
                    best_keys[positions[entry.owner]] = key
            new = {key: each for key, each in zip(keys, entries, strict=True) if key not in known}
            context.charge(len(entries) - len(new), rewarded=True, repeated=True)
            if not new:
                continue
            owners, stages, ids = zip(*new.values(), strict=True)
            features = scorer.totals(
                sources,
                Sequences.from_lists(ids, context.device),
                torch.tensor(owners, device=context.device),
            )
            translations = self.complete(context, sources, caps, list(new.values()))
            sentences = [positions[owner] for owner in owners]
            added.append(
                Pool.pack(
                    np.array(stages) * len(self._dev) + sentences,
                    np.array(list(new)),
                    features.cpu().double().numpy(),
                    self._statistics(sentences, list(map(context.tokenizer.decode, translations))),
                )
            )
        return added, list(best_keys.values())

    def _blank_sources(self, context: Context) -> list[Pool]:
        """Pool an empty translation for each blank source, since it counts in the corpus score."""
        searched = {position for positions, _, _ in self._batches for position in positions}
        blank = [i for i in range(len(self._dev)) if i not in searched]
        if not blank:
            return []
        keys = np.array([fingerprint(i, FINISHED, []) for i in blank])
        features = np.zeros((len(blank), len(self.weights)))
        return [Pool(np.array(blank), keys, features, self._statistics(blank, [""] * len(blank)))]

    def _statistics(self, sentences: list[int], texts: list[str]) -> Floats:
        dev = self._dev
        return self._objective.statistics(
            [dev.sources[i] for i in sentences], texts, [dev.references[i] for i in sentences]
        )


def entries_of(beam: NBest, stage: int) -> list[Entry]:
    width, filled = beam.scores.shape[1], beam.scores.isfinite().flatten().tolist()
    rows = enumerate(beam.sequences.tolist())
    return [Entry(row // width, stage, ids) for row, ids in rows if filled[row]]
