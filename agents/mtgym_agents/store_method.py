"""What the agents that learn from a store of episodes share, online and from a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from mtgym import MtgymError
from mtgym.training import Batch, Context, EpisodeStore, Groups, Method, usual_batch


@dataclass(kw_only=True)
class StoreMethod(Method):
    """A method that stores its rewarded translations and trains on them repeatedly.

    Each update takes one optimiser step on a new batch of sources and one on stored sources. With
    `--log` it takes one step on each batch of the log's sources, and calls no reward.
    """

    family: ClassVar[str] = "off-policy"
    learns_offline: ClassVar[bool] = True

    batch_size: int = usual_batch(64)
    samples: int = 3
    """New translations to get rewards for, each time a source is visited. expert-iteration, dpo and
    cpo skip those already stored, and take more as the store grows. It is not used with --log."""
    temperature: float = 0.8
    """New translations are sampled from softmax(logits / temperature). With 0, dpo and cpo find
    them by beam search."""
    group_size: int = 6
    """The most stored translations of one source that an optimiser step trains on."""
    replayed: int = 96
    """Stored sources to train on in a second optimiser step, after each step on a new batch. 0
    skips that step, as does --log."""
    store_size: int = 1_000_000
    """Capacity of the store of rewarded translations, in episodes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("samples", "group_size", "store_size")
        self.require_non_negative("temperature", "replayed")
        if self.store_size < (least := self.accumulate * self.batch_size * self.samples):
            raise MtgymError(f"store_size must hold an update's {least:,} episodes.")

    def setup(self, context: Context) -> None:
        if not context.feedback:
            self.store = EpisodeStore(self.store_size)

    def memory(self, context: Context) -> EpisodeStore:
        """Return the run's log if it has one, or else the method's own store."""
        return context.feedback or self.store

    def explore(self, context: Context, batch: Batch) -> list[int]:
        """Add episodes to the store, and return the sources that got some."""
        self.store.add(context.rollout(batch, samples=self.samples, temperature=self.temperature))
        return list(dict.fromkeys(batch.indices.tolist()))

    def recall(self, context: Context, batch: Batch) -> Groups:
        """The translations of these sources that a step trains on."""
        return self.memory(context).sample(batch, self.group_size, context.rng)

    def group_loss(self, context: Context, groups: Groups) -> Tensor:
        """The scalar to minimise on some sources' remembered translations."""
        raise MtgymError(f"{type(self).__name__} must define group_loss().")

    def update(self, context: Context, batches: Sequence[Batch]) -> None:
        if context.feedback:
            logged = [self.recall(context, batch) for batch in batches]
            context.charge(sum(int(groups.keep.sum()) for groups in logged))
            self._learn(context, logged)
            return
        new = [self.recall(context, context.batch(self.explore(context, each))) for each in batches]
        self._learn(context, new)
        if self.replayed:
            count = -(-self.replayed * len(batches[0]) // self.batch_size)  # this rank's share
            old = [context.batch(context.rng.choice(self.store.sources, count)) for _ in batches]
            self._learn(context, [self.recall(context, batch) for batch in old])

    def _learn(self, context: Context, groups: list[Groups]) -> None:
        context.optimize(lambda each: self.group_loss(context, each), groups)
