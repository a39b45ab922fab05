"""Decodings that choose among samples: by minimum Bayes risk, or by a reward."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, ClassVar

import numpy as np
import torch

from mtgym.errors import require, require_within
from mtgym.expressions import Term, spell
from mtgym.metrics import Segmentation
from mtgym.scoring import segmentation_for
from mtgym.search.decoding import Decoding
from mtgym.search.log_linear.tuned import log_prob_weight
from mtgym.search.stepwise import sample

_MOST_SAMPLES = 1024  # MBR scores every pair of them


class _AmongSamples(Decoding):
    """Draws K samples, which depend on `seed` and the source alone, and lets a judge choose."""

    name: ClassVar[str]

    def __init__(
        self,
        judge: Any,
        written: Term,
        *,
        samples: int = 16,
        temperature: float = 1.0,
        seed: int = 0,
    ) -> None:
        require_within("samples", samples, 1, _MOST_SAMPLES)
        require(temperature >= 1e-6, f"temperature must be at least 1e-6, got {temperature}.")
        require(seed >= 0, f"seed must not be negative, got {seed}.")
        self._judge, self._written = judge, written
        self.samples, self.temperature, self.seed = samples, temperature, seed

    @abstractmethod
    def _choose(self, source: str, drawn: list[str], segmentation: Segmentation) -> str: ...

    def __call__(self, translator: Any, sources: list[str]) -> list[str]:
        segmentation = segmentation_for(translator.checkpoint.pair, None, translator.checkpoint)
        translations = [""] * len(sources)
        for position, drawn in self.draw(translator, sources):
            translations[position] = self._choose(sources[position], drawn, segmentation)
        return translations

    def draw(self, translator: Any, sources: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each source's position, and its samples."""
        scorer, count = translator.scorer, self.samples
        temperature = self.temperature * log_prob_weight(scorer)
        for positions, batch, caps in translator.batches(sources, count):
            shape = int(caps.max()), count  # step by step, so that a larger cap only adds draws
            uniforms = [
                np.random.default_rng([self.seed, *ids]).random(shape, np.float32).T
                for ids in batch.tolist()
            ]
            drawn = sample(
                scorer,
                batch,
                caps,
                samples=count,
                temperature=temperature,
                uniforms=torch.from_numpy(np.concatenate(uniforms)).to(caps.device),
            )
            texts = list(map(translator.text_of, drawn.sequences.tolist()))
            for row, position in enumerate(positions):
                yield position, texts[row * count : (row + 1) * count]

    def __str__(self) -> str:
        first, *others = self._written.inner
        return spell(
            self.name,
            str(first) if first.weight == 1 and not others else self._written.argument,
            samples=self.samples,
            temperature=None if self.temperature == 1 else self.temperature,
            seed=self.seed or None,
        )


class MinimumBayesRisk(_AmongSamples):
    """The sample y with the best Σₖ metric(y, reference = yₖ) (Eikema and Aziz, 2020)."""

    name = "mbr"

    def _choose(self, source: str, drawn: list[str], segmentation: Segmentation) -> str:
        metric = self._judge = self._judge.adapted(segmentation)
        counts = dict(Counter(drawn).most_common())  # a tie goes to the more frequent
        references = [text for text in counts if text.strip()]  # a blank is no reference
        if len(counts) == 1 or not references:
            return drawn[0]
        pairs = list(product(counts, references))
        rows = metric.statistics(
            [hypothesis for hypothesis, _ in pairs],
            [(reference,) for _, reference in pairs],
            sources=[source] * len(pairs),
        )
        utility = metric.sentence_score(rows).reshape(len(counts), len(references))
        expected = utility @ [counts[text] for text in references]
        return list(counts)[np.argmax(expected if metric.higher_is_better else -expected)]


class BestOfN(_AmongSamples):
    """The sample with the highest reward, and of equals the first."""

    name = "rerank"

    def _choose(self, source: str, drawn: list[str], segmentation: Segmentation) -> str:
        reward = self._judge
        reward.adapt_to(segmentation)
        reward.reset(self.seed)
        return drawn[
            reward.feedback([source] * len(drawn), drawn, [()] * len(drawn)).scores.argmax()
        ]
