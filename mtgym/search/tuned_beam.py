"""A beam whose length penalty is chosen on dev: the honest control for tuned weights."""

from typing import Any
from weakref import WeakKeyDictionary

from mtgym.data import load_task
from mtgym.metrics import Bleu
from mtgym.scoring import segmentation_for
from mtgym.search.decoding import BeamDecoding, Decoding, ranked_by_each

PENALTIES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, -0.5)


class TunedBeam(Decoding):
    """`beam(K, length_penalty=dev)`: the penalty with the highest BLEU on the model's own dev."""

    def __init__(self, width: int, /) -> None:
        self.width = BeamDecoding(width).width
        self._chosen: WeakKeyDictionary[Any, float] = WeakKeyDictionary()

    def __call__(self, translator: Any, sources: list[str]) -> list[str]:
        if translator not in self._chosen:
            self._chosen[translator] = self.best_penalty(translator) if self.width > 1 else 0.0
        beam = BeamDecoding(self.width, length_penalty=self._chosen[translator])
        return beam(translator, sources)

    def best_penalty(self, translator: Any) -> float:
        """The first of equals. The penalty only ranks the final beam, so one search serves all."""
        checkpoint = translator.checkpoint
        dev = load_task(checkpoint.task, checkpoint.pair).split("dev")
        dev.require_references("length_penalty=dev")
        bleu = Bleu().adapted(segmentation_for(checkpoint.pair, None, checkpoint))
        written = ranked_by_each(translator, dev.sources, self.width, PENALTIES)
        scores = [bleu.corpus_score(each, dev.references) for each in written]
        return PENALTIES[scores.index(max(scores))]

    def __str__(self) -> str:
        return "greedy" if self.width == 1 else f"beam({self.width}, length_penalty=dev)"
